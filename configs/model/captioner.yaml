# @package _global_
defaults:
  - /schedule: adam
  - _self_
  - /category: stationary
  - /encoder: spaattn

stem:  # defaults that depend on encoder.stem; an encoder without that setting gets those of linear
  default: conv
  conv:  # a category may shorten training for one encoder, as stationary.yaml does
    feed_forward: 256
    generated_size: ${oc.select:stem.${encoder._target_}.generated_size,24000}
    steps: ${oc.select:stem.${encoder._target_}.steps,7500}
    gradient_clip_val: 1
  linear: {feed_forward: 2048, generated_size: 5000, steps: 4000, gradient_clip_val: null}
  selected: ${oc.select:stem.${oc.select:encoder.stem,linear},${stem.linear}}

task:
  generated_size: ${stem.selected.generated_size}

features:
  _target_: log_mel
  bands: 64
  window_ms: 64
  shift_ms: 32

model:
  _target_: captioner
  frontend: ${features}
  encoder: ${encoder}
  layers: 3  # decoder layers; the decoder has the encoder's width
  heads: 4
  feed_forward: ${stem.selected.feed_forward}
  dropout: 0.1
  beams: 4  # 1 is greedy search
  # These are 0 by default. They are not set here, as other classes inherit this node.
  # length_penalty: beams are ranked by log-probability / length ** length_penalty
  # label_smoothing: the weight of a uniform distribution in the training target

schedule:
  rotate_clips: ${oc.select:task.time_invariant_captions,false}  # true for generated data
  steps: ${stem.selected.steps}

trainer:
  gradient_clip_val: ${stem.selected.gradient_clip_val}
