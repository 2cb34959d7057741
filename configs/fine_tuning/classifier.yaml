# @package _global_
# A change classifier, on captions that follow templates.
defaults:
  - default
schedule:
  learning_rate: 2.0e-4
  steps: 400
