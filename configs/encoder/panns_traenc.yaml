# @package _global_
encoder:
  _target_: pretrained_panns_encoder
  weights: download  # or a file; or random, which is for smoke tests and is recorded in the run
  fine_tune: false  # when frozen, CNN14's embeddings are computed once and cached
  width: 64
  layers: 3
  heads: 4
  feed_forward: ${model.feed_forward}
  dropout: ${model.dropout}
  join: time

features: null  # CNN14 computes its input features

model:
  frontend:
    _target_: pretrained_panns_frontend
    weights: ${encoder.weights}
    fine_tune: ${encoder.fine_tune}
