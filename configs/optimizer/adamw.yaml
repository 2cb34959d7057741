# With weight_decay 0, this is Adam. +optimizer.NAME=VALUE sets any other argument of torch's class.
_target_: adamw
lr: ${schedule.learning_rate}
weight_decay: ${schedule.weight_decay}  # decoupled
betas: [0.9, 0.999]
eps: 1.0e-8
fused: true
