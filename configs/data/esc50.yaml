# @package _global_
data_name: esc50
data:
  _target_: esc50
  audio: ???  # a directory of clips; labels without a clip are skipped
  labels: ???  # ESC_50_Onomatopoeia.csv
  encoding: utf-8
  words: ${oc.select:task.words,typical}  # label selection for training: all, typical or one_listener
  min_confidence: 1
  split:  # a value below 1 is a fraction; any other is a count, capped at a fifth of the corpus
    test: 0.19
    validation: 0.1
    seed: 0
