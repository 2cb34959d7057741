# @package _global_
# Narrower than the paper's network, which experiment=miyazaki2018 selects.
defaults:
  - /task: events
  - /schedule: adam
  - _self_

features:
  _target_: log_mel
  bands: 40
  window_ms: 40
  shift_ms: 20

model:
  _target_: blstm_ctc
  frontend: ${features}
  layers: 3
  cells: 128
  projection: 64  # per direction
  initial_scale: null  # uniform initialization bound of all layers; null: scaled to their width
  output_scale: null  # the same for the output layer alone
  max_frames: 350

schedule:
  batch_size: 32
  learning_rate: 2.0e-3
  steps: 2500

trainer:
  gradient_clip_val: 5
