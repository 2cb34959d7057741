# @package _global_
# The recipe of the built-in model: one model for all categories, trained for a few epochs on many
# pairs.
defaults:
  - override /model: captioner
  - override /encoder: contrast
  - override /category: all

task:
  generated_size: 41000
data:
  variety: field
  split: {test: 500, validation: 500}
model:  # as scripts/calibrate_model.py fitted them for the built-in model
  margins:
    stationary: {appeared: 0.64, louder: 1.14, higher: 0.64, faster: 0.64, changed: 0.64}
    periodic: {appeared: 1.64, louder: 5.64, higher: 0.64, faster: 0.64, changed: 0.64}
    non_periodic: {appeared: 2.14, louder: 0.64, higher: 0.64, faster: 0.64, changed: 1.14}
  temperature: 1.0
  secondary_margin: 1.5
schedule:
  batch_size: 64
  steps: 5000
  keep: last
