# @package _global_
defaults:
  - /task: events
  - /schedule: adam
  - _self_

task:
  words: all

features:
  _target_: event_statistics

model:
  _target_: word_classifier
  frontend: ${features}
  width: 384
  embedding_size: 96
  buckets: 8192  # hashed subword embeddings
  dropout: 0.3
  softmin_temperature: 0.25  # near 0: the most probable word; larger: a word close to many others

schedule:
  batch_size: 128
  learning_rate: 2.0e-3
  weight_decay: 0.05
  steps: 2000
