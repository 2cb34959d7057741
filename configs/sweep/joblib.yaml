# @package _global_
# Run a sweep's jobs in parallel on this machine. Joblib divides the cores among them.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: 2
