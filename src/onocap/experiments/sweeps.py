"""Hydra's callbacks at the start of a sweep, and the sweep's summary tables."""

__lazy_modules__ = [
    "onocap.experiments.comparison",
    "onocap.reports.tables",
    "onocap.reports.terminal",
    "onocap.runs.results",
]

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from onocap.errors import InputError
from onocap.experiments.comparison import compare
from onocap.experiments.overrides import get_override_key, parse_overrides
from onocap.experiments.stored_config import read_stored_settings
from onocap.reports.tables import Table, Value
from onocap.reports.terminal import format_data_label, print_results
from onocap.runs.directory import RunDirectory, find_runs
from onocap.runs.results import CONTROLS

log = logging.getLogger(__name__)


class SweepRejected(BaseException):
    """Stops a sweep from a callback, where Hydra would turn an `Exception` into a warning."""


class SweepSummary(Callback):
    # Hydra skips `on_multirun_end` when a job fails, so the app summarizes these itself.
    started_directories: ClassVar[list[Path]] = []

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        directory = Path(config.hydra.sweep.dir)
        markers = "multirun.yaml", "config.yaml", "0/config.yaml"  # Optuna writes no multirun.yaml
        if any((directory / name).exists() for name in markers):
            raise SweepRejected(f"{directory} already contains runs; choose another output_dir")
        self.started_directories.append(directory)


class UnseedStoredStudy(Callback):
    """With a fixed seed, each sweep that continues or shares a study would repeat its trials."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        key = "hydra.sweeper.sampler.seed"
        is_explicit = key in map(get_override_key, config.hydra.overrides.hydra)
        if config.hydra.sweeper.storage and OmegaConf.select(config, key) == 0 and not is_explicit:
            OmegaConf.update(config, key, None)


def summarize_sweep(directory: Path) -> None:
    """Print and write the means over seeds. `summary.csv` has one row per run."""
    runs = find_runs(directory)
    if not runs:
        return
    title, stem = f"Test scores of the sweep in {directory}", directory / "summary"
    _build_run_table(title, runs).write(stem)
    try:
        # This process started the runs, so the model that their config names is trusted.
        finished_runs = (run for run in runs if run.metrics.exists())
        sbert_model = next(
            (read_stored_settings(r).scoring.sbert_model for r in finished_runs), None
        )
        table = replace(compare(directory, sbert_model=sbert_model), title=title)
        table.write(stem, means_suffix="_means")
    except InputError as error:  # it must not replace the error of a failed run
        log.warning("Cannot summarize the seeds: %s", error)
    else:
        print_results(table)


def _build_run_table(title: str, runs: Sequence[RunDirectory]) -> Table:
    settings = [parse_overrides(run.read_metadata().get("overrides", [])) for run in runs]
    swept_keys = [k for k in max(settings, key=len) if len({s.get(k) for s in settings if s}) > 1]
    reports = [run.read_metrics() for run in runs]
    metrics = list(dict.fromkeys(key for report in reports if report for key in report["test"]))
    primary_metrics = [key for key in ("change_f1", "nearest_per") if key in metrics] or metrics[:1]
    controls = [(name, key) for key in primary_metrics for name in CONTROLS]
    coverages: list[dict[str, float]] = [
        report.get("coverage", {}).get("test", {}) if report else {} for report in reports
    ]
    partial_metrics = [key for key in metrics if any(key in coverage for coverage in coverages)]
    rows = []
    for run, overrides, report, coverage in zip(runs, settings, reports, coverages, strict=True):
        scores: list[Value] = [*[None] * (len(metrics) + len(controls)), "failed"]
        if report:
            scores = [report["test"].get(key) for key in metrics]
            scores += [report["controls"][name].get(key) for name, key in controls]
            scores.append(format_data_label(report))
        scores[len(metrics) : len(metrics)] = map(coverage.get, partial_metrics)
        rows.append([run.path.name, *(overrides.get(key, "") for key in swept_keys), *scores])
    header = ["run", *swept_keys, *metrics, *(f"{key} coverage" for key in partial_metrics)]
    header += [*(f"{key} {name}" for name, key in controls), "data"]
    return Table(title, header, rows)
