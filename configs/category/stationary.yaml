# @package _global_
task:
  target_names: [stationary]

stem:
  spaattn: {generated_size: 7000, steps: 2000}  # it learns this category in far fewer steps
