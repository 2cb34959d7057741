# @package _global_
# submitit's local executor, to test a sweep before submitting it to a Slurm cluster.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 240
  job:
    env_set:
      OMP_NUM_THREADS: "1"  # all jobs start concurrently
