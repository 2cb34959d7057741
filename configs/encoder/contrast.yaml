# @package _global_
# onocap's difference encoder, with its front end and a model that classifies the change.
encoder:
  _target_: difference_encoder
  width: 64

features: null

model:
  _target_: change_classifier
  frontend:
    _target_: spectral_statistics
  word_weight: 0.1  # weight of the onomatopoeia loss, relative to the classification loss
  margins: {}  # logit margin required for a detection, by category and change; see explain_best
  temperature: 1.0  # divides the logits after the margins
  secondary_margin: 0.0  # for all but the most probable category. Training ignores these three.
  layers: 1  # this and the next three configure the phoneme decoder
  feed_forward: 128
  dropout: 0.0
  beams: 2

schedule:
  rotate_clips: false
  learning_rate: 2.0e-3
  weight_decay: 0.05

trainer:
  gradient_clip_val: 2
