# @package _global_
data_name: injected
data:
  _target_: injected
  recordings: ???  # a directory, or a CSV with the column audio
  events: null  # the same for sound events; null: only synthetic sounds are added
  encoding: utf-8
  size: ${task.generated_size}  # total pair count over all splits
  seconds: 10.0  # maximum clip duration
  variety: plain  # or wide: a wider range of change magnitudes, on augmented machine sounds
  test_share: 0.25  # test fraction of the recordings; the validation fraction is 0.4 times this
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 375
    validation: 200
    seed: 0
task:
  time_invariant_captions: true  # no caption says when a sound occurs
