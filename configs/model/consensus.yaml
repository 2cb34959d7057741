# @package _global_
defaults:
  - /task: events
  - _self_

task:
  generated_size: 1500
  words: all

features:
  _target_: pretrained_clip_embedding
  name: openai/whisper-small  # an audio model on the Hugging Face Hub, or its directory
  layers: 5  # use only its first N layers; null: all

model:  # chosen by cross-validation over source recordings: see docs/results.md
  _target_: mbr_transcriber
  frontend: ${features}
  kernel_gamma: 3.0  # of the exponential kernel on the cosine similarity of embeddings
  ridge: 1.2
  neighbours: 20  # nearest training clips whose labels are the pseudo-references
  softmin_temperature: 0.2  # of the soft minimum over a clip's annotators
