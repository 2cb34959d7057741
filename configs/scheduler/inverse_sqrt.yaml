# After schedule.warmup: proportional to 1 / sqrt(step), as in Vaswani et al. 2017.
_target_: inverse_sqrt_scheduler
