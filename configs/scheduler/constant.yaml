# After schedule.warmup: constant.
_target_: linear_scheduler
decay: false
