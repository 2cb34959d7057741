# @package _global_
# A text decoder on a change classifier: encoder=contrast_text.
defaults:
  - default
freeze_encoder: true
schedule:
  learning_rate: 2.0e-3
  keep: last
