# @package task
target_names: [stationary, periodic, non_periodic]
