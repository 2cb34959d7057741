wandb:  # pip install wandb
  _target_: wandb_logger
  save_dir: ${output_dir}
  project: onocap
