"""From a run's stored predictions to the content of its `metrics.json`."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from onocap.errors import InputError
from onocap.metrics import Item, Result, read_items, score_sets
from onocap.runs.directory import RunDirectory
from onocap.runs.results import CONTROLS, ScoredRun

log = logging.getLogger(__name__)

TEST_SETS = ("test", *CONTROLS)


def score_runs(
    runs: Sequence[RunDirectory], metrics: str | Sequence[str], **options: Any
) -> list[ScoredRun]:
    """Score all runs in one call of `score_sets`, so that each slow scorer starts only once."""
    log.info("Scoring")
    prediction_sets = {path: rows for run in runs for path, rows in _read_test_sets(run).items()}
    results = score_sets(prediction_sets, metrics, **options)
    return [_build_report(run, results) for run in runs]


def _read_test_sets(run: RunDirectory) -> dict[str, list[Item]]:
    sets = {str(path): read_items(path) for path in map(run.get_predictions_path, TEST_SETS)}
    row_counts = [len(rows) for rows in sets.values()]
    if len(set(row_counts)) > 1:
        remedy = f"delete {run.get_predictions_path()} to regenerate them"
        raise InputError(f"prediction files have different row counts {row_counts}; {remedy}")
    return sets


def _build_report(run: RunDirectory, results_by_path: Mapping[str, Result]) -> ScoredRun:
    results = {name: results_by_path[str(run.get_predictions_path(name))] for name in TEST_SETS}
    test, metadata = results["test"], run.read_metadata()
    validation, coverage = {}, {"test": test.coverage, "validation": {}}
    if (path := run.get_predictions_path("validation")).exists():
        result = score_sets({"validation": read_items(path)}, "fast")["validation"]
        validation, coverage["validation"] = dict(result.scores), result.coverage
    if (loss := metadata["run"].get("validation_loss")) is not None and validation:
        validation["loss"] = loss
    report = {
        "test": test.scores,
        "controls": {name: results[name].scores for name in CONTROLS},
        "validation": validation,
        "coverage": coverage,
        "intervals": {name: result.intervals for name, result in results.items()},
        "notes": test.notes,
        "not_applicable": test.not_applicable,
        "missing": {key: reason for r in results.values() for key, reason in r.missing.items()},
        "signature": test.signature,
        "data": metadata["data"],
        "run": metadata["run"],
    }
    if report["missing"]:
        report["complete_with"] = shlex.join(["onocap", "evaluate", str(run.path)])
    return ScoredRun(report, test)
