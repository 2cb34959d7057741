# @package _global_
defaults:
  - /optimizer: adamw
  - /scheduler: linear
  - _self_

schedule:
  batch_size: 16  # per process
  learning_rate: 1.0e-3
  steps: 4000  # sets the number of epochs, unless trainer.max_epochs does
  warmup: 0.05  # fraction of all steps with linear learning rate warm-up
  decay: true  # for scheduler=linear: decay to zero over the second half of training
  weight_decay: 0.0
  rotate_clips: false  # apply a random circular time shift to each training clip
  spec_augment:  # both clips of a pair get the same masks
    time_masks: 0
    max_time_fraction: 0.1  # of the clip, per mask
    frequency_masks: 0
    max_frequency_fraction: 0.125  # of the bands, per mask
  keep: best  # checkpoint selection: best (lowest validation loss) or last
  patience: null  # early stopping: stop after this many epochs without a lower validation loss
  # Both are experimental: see docs/speed.md.
  cuda_graph: false  # on one GPU, replay a captioner's training step as a CUDA graph
  compile: false  # with cuda_graph, also fuse the step's kernels with torch.compile
