# @package _global_
# Hyperparameter search for the best validation score. It never reads test scores.
defaults:
  - override /hydra/sweeper: optuna

metrics: fast
objective: loss  # or a metric key, with a matching hydra.sweeper.direction

hydra:
  mode: MULTIRUN
  callbacks:
    unseed:
      _target_: onocap.experiments.sweeps.UnseedStoredStudy
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0  # random instead if hydra.sweeper.storage is set
    params:
      schedule.learning_rate: tag(log, interval(1e-4, 5e-3))
      schedule.weight_decay: interval(0, 0.1)
