# @package _global_
encoder:
  _target_: traenc
  bands: ${features.bands}
  width: 64
  layers: 3
  heads: 4
  feed_forward: ${model.feed_forward}
  dropout: ${model.dropout}
  join: time  # the concatenation axis of [before : after : after - before]; or features
  stem: ${stem.default}  # conv: convolutional subsampling; linear: a projection of single frames

paper_size:  # experiment=tsubaki2023 uses these, which give the paper's 10.8M parameters
  width: 384
  feed_forward: 1024
  learning_rate: 2.0e-4
