# @package _global_
# Our best transcriber. It trains on every annotator's label, and uses no validation data.
defaults:
  - override /model: consensus

data:
  split: {validation: 0}
