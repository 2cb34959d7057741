"""`onocap compare` and `onocap.compare`: one table for sweeps, runs and prediction files."""

import logging
import os
import shlex
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onocap.errors import InputError
from onocap.experiments.systems import (
    Predictions,
    System,
    group_by_system,
    label_systems,
    read_run_settings,
)
from onocap.metrics import Result, read_items, resolve_metrics, score_sets
from onocap.metrics.significance import validate_pairing
from onocap.reports.results import Cell, ResultsTable
from onocap.runs.directory import RunDirectory, find_runs
from onocap.runs.results import CONTROLS, ScoredRun

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def compare(
    *paths: PathLike,
    out: PathLike | None = None,
    group_seeds: bool = True,
    metrics: str | Sequence[str] | None = None,
    tokenizer: str | None = None,
    sbert_model: str | None = None,
    sound_words: Iterable[str] | None = None,
    references: PathLike | None = None,
    encoding: str = "utf-8",
) -> ResultsTable:
    """Score sweep directories, runs and prediction files alike, and test their differences.

    Runs that differ only in their seed form one row, and a scoring option that is None takes the
    runs' own value. With `group_seeds=False`, each path is a row, and all must have the same items.
    `out` is a directory for `comparison.{csv,md,tex}`. `references` are those of the files.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError('compare takes paths as separate arguments, as in compare("a", "b")')
    if out is not None and Path(out).is_file():
        raise InputError(f"{out} is a file; the output must be a directory")
    sources = [os.fspath(path) for path in paths]
    runs, notes = _read_predictions(sources, group_seeds, encoding, references)
    validate_pairing({run.name: run.sets["test"] for run in runs if not run.settings})
    systems, warnings = group_by_system(runs)
    for note in (notes := notes + warnings):
        log.warning("%s", note)
    options = {"metrics": metrics, "tokenizer": tokenizer, "sbert_model": sbert_model}
    options = _resolve_scoring_options(runs, options | {"sound_words": sound_words})
    table = _build_table(systems, _score_systems(systems, options))
    table = replace(table, notes=notes, always_test_all_pairs=not group_seeds)
    if out is not None:
        table.write(Path(out).expanduser() / "comparison")
        log.info("Tables are in %s", out)
    return table


def is_sweep_directory(path: Path) -> bool:
    run = RunDirectory(path)
    return not (run.contains_run() or run.get_predictions_path().exists()) and bool(find_runs(path))


def _read_predictions(
    sources: Sequence[str], group_seeds: bool, encoding: str, references: PathLike | None
) -> tuple[list[Predictions], list[str]]:
    """Return the predictions, and a note for each unfinished run of a sweep."""
    predictions: dict[Hashable, Predictions] = {}
    notes = []
    for source in sources:
        path = Path(source).expanduser()
        is_sweep = group_seeds and is_sweep_directory(path)
        if not (is_sweep or (group_seeds and RunDirectory(path).config.exists())):
            items = read_items(path, encoding, None if references is None else Path(references))
            predictions[source] = Predictions(source, source, {"test": items})
            continue
        for run in find_runs(path) if is_sweep else [RunDirectory(path)]:
            if not run.get_predictions_path().exists():
                notes.append(f"{run.path} is excluded: it failed or is unfinished.")
                continue
            sets = {
                name: read_items(run.get_predictions_path(name)) for name in ("test", *CONTROLS)
            }
            entry = Predictions(str(run.path), source, sets, *read_run_settings(run))
            predictions.setdefault(run.path.resolve(), entry)
    if not predictions:
        raise InputError(f"no finished run in {', '.join(sources)}")
    return list(predictions.values()), notes


def _resolve_scoring_options(
    runs: Sequence[Predictions], explicit: Mapping[str, Any]
) -> dict[str, Any]:
    """Default to the settings on which all runs agree, so that scores equal their metrics.json."""
    stored = [{"metrics": s.metrics, **s.scoring_options} for run in runs if (s := run.settings)]
    options: dict[str, Any] = {"metrics": "fast" if stored else "all"}
    for key in "metrics", "tokenizer", "sound_words":
        if stored and all(values.get(key) == stored[0].get(key) for values in stored):
            options[key] = stored[0].get(key)
    options |= {key: value for key, value in explicit.items() if value is not None}
    name = next((values["sbert_model"] for values in stored if "sbert_model" in values), None)
    if (
        name
        and "sbert_model" not in options
        and "sbert" in resolve_metrics(options["metrics"], None)
    ):
        raise InputError(
            "the runs' scoring.sbert_model names a model, which can contain code. "
            f"If you trust it, add --sbert-model {shlex.quote(name)}"
        )
    return {key: value for key, value in options.items() if value is not None}


def _score_systems(systems: Sequence[System], options: Mapping[str, Any]) -> list[Cell]:
    """Score each distinct set of predictions once: all seeds have the same constant control."""
    names_by_items: dict[Hashable, str] = {}
    sets = {}
    for run in (run for system in systems for run in system):
        for set_name, items in run.sets.items():
            name = run.name if set_name == "test" else f"{run.name} ({set_name})"
            sets[names_by_items.setdefault(tuple(items), name)] = items
    results = score_sets(sets, **options)
    cells = [Cell() for _ in systems]
    for cell, system in zip(cells, systems, strict=True):
        for run in system:
            by_set = {name: results[names_by_items[tuple(rows)]] for name, rows in run.sets.items()}
            test = by_set.pop("test")
            report = {
                "controls": {name: result.scores for name, result in by_set.items()},
                "data": run.metadata.get("data", {"description": "prediction files"}),
                "run": run.metadata.get("run", {}),
            }
            cell.runs.append(ScoredRun(report, test))
            cell.failures += [f"no {key}: {reason}" for key, reason in test.missing.items()]
    return cells


def _build_table(systems: Sequence[System], cells: Sequence[Cell]) -> ResultsTable:
    """Only systems with the same test items are compared. The leading columns identify these."""
    numbers: dict[Hashable, int] = {}
    test_sets = [
        numbers.setdefault(_identify_test_set(cell.runs[0].test), len(numbers) + 1)
        for cell in cells
    ]
    columns = label_systems(systems)
    group_columns = {
        name: values
        for name, values in columns.items()
        if len(set(zip(test_sets, values, strict=True))) == len(numbers) > 1
    }
    if len(numbers) > max(len(set(zip(*group_columns.values(), strict=True))), 1):
        group_columns = {"test_set": list(map(str, test_sets))} | group_columns
    columns = group_columns | columns
    keys = list(zip(*columns.values(), strict=True))
    order = sorted(range(len(cells)), key=test_sets.__getitem__)
    metrics = dict.fromkeys(key for cell in cells for run in cell.runs for key in run.test.scores)
    grid = {keys[index]: cells[index] for index in order}
    return ResultsTable("Test scores", list(columns), list(metrics), grid, len(group_columns))


def _identify_test_set(result: Result) -> Hashable:
    return frozenset((item.id, *sorted(item.references)) for item in result.items)
