# @package _global_
data_name: mimii_change
data:
  _target_: mimii_change
  audio: ???  # the MIMII DG directory
  labels: ???  # a manifest of pairs, with paths relative to data.audio
  encoding: utf-8
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 0.25
    validation: 0.1
    seed: 0
    allow_leakage: false  # true: accept a split column that puts one recording in two splits
