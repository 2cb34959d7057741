# @package task
target_names: [non_periodic]
