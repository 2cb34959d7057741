"""The Hydra app behind `python train.py`, `onocap train` and `onocap.train`."""

__lazy_modules__ = [
    "onocap.experiments.parent_config",
    "onocap.experiments.runs",
    "onocap.reports.terminal",
]

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from onocap.errors import InputError, configure_logging
from onocap.experiments.config import parse_run_config
from onocap.experiments.instantiation import import_plugins
from onocap.experiments.launch import launch_jobs
from onocap.experiments.parent_config import compose_for_parent
from onocap.experiments.runs import run_experiment
from onocap.experiments.stored_config import merge_resume_config
from onocap.experiments.sweeps import SweepRejected, SweepSummary, summarize_sweep
from onocap.experiments.unread_keys import reject_unread_keys
from onocap.reports.terminal import print_run
from onocap.runs.directory import RunDirectory, find_runs


@dataclass(frozen=True)
class TrainResult:
    """A finished run or sweep. It is path-like, so `load_model` and `compare` accept it."""

    directory: Path
    # The content of `metrics.json`, as in `metrics["test"]["cider"]`. Empty for a sweep.
    metrics: dict[str, Any] = field(repr=False)
    runs: tuple["TrainResult", ...] = ()  # the jobs of a sweep

    def __fspath__(self) -> str:
        return str(self.directory)


def train(*overrides: str, plugins: Sequence[str] = ()) -> TrainResult:
    """Run `onocap train` with these arguments, such as `"encoder=traenc"` or `"-m", "seed=0,1"`.

    `plugins` are the modules of `--plugin`. Invalid input raises `InputError`.
    """
    if not all(isinstance(override, str) for override in overrides):
        raise InputError('each override must be a str, as in train("encoder=traenc", "seed=1")')
    directory = main(overrides, plugins)
    if directory is None:
        raise InputError(f"the arguments {' '.join(overrides)} start no run")
    run = RunDirectory(directory)
    jobs = [] if run.contains_run() else find_runs(directory)
    results = tuple(TrainResult(job.path, job.read_metrics() or {}) for job in jobs)
    return TrainResult(directory, run.read_metrics() or {}, results)


def main(arguments: Sequence[str], plugins: Sequence[str] = ()) -> Path | None:
    """Run Hydra's overrides and flags, and return the directory of the run or the sweep.

    A stored config may name what `plugins` define.
    """
    import_plugins(plugins)
    directories = []

    def run_task(config: DictConfig) -> float | None:
        objective = run_job(config, plugins)
        directories.append(Path(config.output_dir).expanduser())
        return objective

    try:
        launch_jobs(run_task, arguments)
    except SweepRejected as error:
        raise InputError(str(error)) from None
    finally:
        while SweepSummary.started_directories:
            directories.append(SweepSummary.started_directories.pop())
            summarize_sweep(directories[-1])
    return directories[-1].absolute() if directories else None


def run_job(config: DictConfig, plugins: Sequence[str]) -> float | None:
    """Execute one run, and return the validation score that a sweeper optimizes."""
    configure_logging()
    hydra_config = HydraConfig.get()
    overrides, is_sweep = hydra_config.overrides.task, hydra_config.mode == RunMode.MULTIRUN
    if is_sweep:
        if config.resume:
            raise InputError("resume= continues a single run, and cannot be combined with -m")
        config.output_dir = hydra_config.runtime.output_dir
    corpus = None
    if config.resume:
        config = merge_resume_config(config, overrides, plugins)
    elif config.get("init_from"):
        config, corpus = compose_for_parent(config, str(hydra_config.job.config_name), overrides)
    settings = parse_run_config(config)  # reports most mistakes before the slow import of torch
    if not settings.resume:  # `merge_resume_config` has rejected every new key
        reject_unread_keys(config, overrides)
    may_be_requeued = is_sweep or "SLURM_RESTART_COUNT" in os.environ
    allow_resume = bool(settings.resume) or may_be_requeued
    result = run_experiment(config, overrides, allow_resume, corpus=corpus)
    if result is None:
        return None
    print_run(result)
    print(f"Run directory: {settings.output_dir}")
    if "optuna" not in str(hydra_config.runtime.choices["hydra/sweeper"]):
        return None
    scores = result.report["validation"]
    if settings.objective not in scores:
        valid_keys = ", ".join(scores) or "none, as there is no validation data"
        raise InputError(f"objective={settings.objective}: validation scores are {valid_keys}")
    return scores[settings.objective]
