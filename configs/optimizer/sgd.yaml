_target_: sgd
lr: ${schedule.learning_rate}
weight_decay: ${schedule.weight_decay}
momentum: 0.9
nesterov: false
