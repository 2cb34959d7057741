# @package _global_
data_name: rwcp
data:
  _target_: rwcp
  audio: ???  # a parent directory of nospeech/drysrc
  labels: ???  # the directory of .ono and .acc files, or a manifest of events
  encoding: utf-8
  words: ${oc.select:task.words,typical}  # label selection for training: all, typical or one_listener
  min_confidence: 1
  min_acceptance: 0
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 100
    validation: 500
    seed: 0
    allow_leakage: false  # true: accept a split column that puts one recording in two splits
