mlflow:  # pip install mlflow
  _target_: mlflow_logger
  experiment_name: onocap
  tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,sqlite:///mlflow.db}
