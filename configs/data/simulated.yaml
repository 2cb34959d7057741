# @package _global_
data_name: simulated
data:
  _target_: simulated
  size: ${task.generated_size}  # total item count over all splits
  seconds: 10.0  # duration of a machine clip
  variety: plain  # or wide: a wider range of change magnitudes, on augmented machine sounds
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 375
    validation: 200
    seed: 0
task:
  time_invariant_captions: true  # no caption says when a sound occurs
