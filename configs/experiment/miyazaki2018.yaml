# @package _global_
# Table I of Miyazaki et al. 2018, and its split of 9,120, 500 and 100.
defaults:
  - override /model: blstm_ctc

task:
  generated_size: 9720
data:
  split: {test: 100, validation: 500}
model:
  cells: 512
  projection: 256
  # "Initial scale 0.001" in every layer stops the gradient: see docs/papers.md.
  output_scale: 0.001
schedule:
  batch_size: 128
  learning_rate: 0.001
  warmup: 0
  decay: false
  keep: last
trainer:
  max_epochs: 20
  gradient_clip_val: 5
