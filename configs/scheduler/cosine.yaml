# After schedule.warmup: half a cosine period.
_target_: cosine_scheduler
final_ratio: 0.0  # of the last learning rate to the highest
