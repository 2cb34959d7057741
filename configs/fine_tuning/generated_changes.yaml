# @package _global_
# A change classifier, on changes that are generated or injected into normal recordings.
defaults:
  - classifier
data:
  variety: field
schedule:
  batch_size: 32
