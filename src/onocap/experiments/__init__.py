"""The Hydra app, and the commands built on it: evaluation, sweeps and the papers' tables."""
