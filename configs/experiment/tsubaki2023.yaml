# @package _global_
# The protocol of Tsubaki et al. 2023: Adam, batch 16, 100 epochs, 75/25, and the last epoch scored.
defaults:
  - override /model: captioner

task:
  generated_size: 1500
data:
  split: {test: 0.25, validation: 0}
stem:
  default: linear  # the literal reading: the paper describes no input layer
encoder:
  width: ${oc.select:paper_size.width,64}
model:
  feed_forward: ${oc.select:paper_size.feed_forward,2048}
  beams: 1
schedule:
  learning_rate: ${oc.select:paper_size.learning_rate,1.0e-3}
  batch_size: 16
  rotate_clips: false
  keep: last
trainer:
  max_epochs: 100
