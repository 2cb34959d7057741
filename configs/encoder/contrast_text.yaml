# @package _global_
# A new text decoder on a pretrained change classifier. init_from=builtin selects it for free text.
encoder:
  _target_: classifier_encoder
  classifier: null  # the parent's config replaces this and features
  width: 64
  dropout: 0.5  # the probability that training hides the sound embedding
  noise: 1.0  # the standard deviation of the noise that training adds to the output

features: null

model:
  layers: 2
  feed_forward: 128

schedule:
  rotate_clips: false

trainer:
  gradient_clip_val: 1
