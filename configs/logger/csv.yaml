csv:
  _target_: csv_logger
  save_dir: ${output_dir}
  name: csv
