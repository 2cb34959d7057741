tensorboard:
  _target_: tensorboard_logger
  save_dir: ${output_dir}
  name: tensorboard
  default_hp_metric: false
