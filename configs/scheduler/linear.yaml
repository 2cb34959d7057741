# After schedule.warmup: constant, then a linear decay to zero over the second half of training.
_target_: linear_scheduler
decay: ${schedule.decay}
