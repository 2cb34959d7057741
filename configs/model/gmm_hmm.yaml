# @package _global_
defaults:
  - /task: events
  - _self_

features:
  _target_: mfcc
  coefficients: 13
  log_mel:
    _target_: log_mel
    bands: 40
    window_ms: 25
    shift_ms: 10

model:
  _target_: gmm_hmm
  frontend: ${features}
  states: 2  # per phoneme; a click is too short for the usual three
  mixtures: 8
  iterations: ${trainer.max_epochs}

trainer:
  max_epochs: 10
