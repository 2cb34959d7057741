# Unlike adamw, it adds weight_decay to the gradient as an L2 penalty.
defaults:
  - adamw
  - _self_

_target_: adam
