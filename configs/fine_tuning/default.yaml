# @package _global_
# init_from= selects one file of this group. Each replaces defaults of training from scratch.
task:
  generated_size: 3000
schedule:
  learning_rate: 1.0e-3
  steps: 1000
