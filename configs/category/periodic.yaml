# @package task
target_names: [periodic]
