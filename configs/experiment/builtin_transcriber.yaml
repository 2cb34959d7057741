# @package _global_
# The recipe of the built-in transcriber. Its labels are model-labelled, and no listener's.
defaults:
  - override /model: word_classifier
  - override /data: lexicon

task:
  target_names: [onomatopoeia, english]
data:
  events: ???
  split: {test: 200, validation: 0}
schedule:
  keep: last
