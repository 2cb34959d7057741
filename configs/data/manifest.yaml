# @package _global_
data_name: manifest
data:
  _target_: manifest
  path: ???  # CSV or JSON Lines; a missing split is held out from train
  audio: null  # base directory of relative audio paths; null: the manifest's directory
  encoding: utf-8
  columns:  # the manifest's column for each field; null disables the field
    id: id
    before: before
    after: after
    audio: audio
    split: split
    source: source
    stationary: stationary
    periodic: periodic
    non_periodic: non_periodic
    caption: caption
    onomatopoeia: onomatopoeia
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 0.25
    validation: 0.1
    seed: 0
    allow_leakage: false  # true: accept a split column that puts one recording in two splits
