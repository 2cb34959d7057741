# @package _global_
encoder:
  _target_: pretrained_hub_encoder
  name: openai/whisper-base  # an audio model on the Hugging Face Hub, or its directory
  pretrained_layers: null  # use only its first N layers; null: all
  frame_ms: 160  # its hidden states are averaged over frames of this duration
  fine_tune: false  # when frozen, its embeddings are computed once and cached
  learning_rate_scale: 0.02  # when fine-tuned, its learning rate relative to schedule.learning_rate
  width: 64
  layers: 3
  heads: 4
  feed_forward: ${model.feed_forward}
  dropout: ${model.dropout}
  join: time

features: null  # the pretrained model computes its input features

model:
  frontend:
    _target_: pretrained_hub_frontend
    name: ${encoder.name}
    pretrained_layers: ${encoder.pretrained_layers}
    frame_ms: ${encoder.frame_ms}
    fine_tune: ${encoder.fine_tune}

schedule:
  rotate_clips: false  # a circular shift of samples would add a click
