# @package _global_
data_name: lexicon
data:
  _target_: lexicon
  events: null  # a directory, or a CSV with the columns audio and class; null: only synthetic events
  variants: 6  # augmented copies of each recording
  synthetic_size: 10000  # synthetic events
  word_counts: null  # a table with the columns word and count, whose frequent spellings are favoured
  encoding: utf-8
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 0.1
    validation: 0.1
    seed: 0
