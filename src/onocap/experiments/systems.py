"""Grouping runs into systems, and labelling each system by the settings that distinguish it.

A system is a prediction file, or the runs whose config and data differ only in `seed`.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onocap.errors import InputError
from onocap.experiments.config import RunConfig
from onocap.experiments.instantiation import iterate_nodes
from onocap.experiments.overrides import get_override_group, parse_overrides
from onocap.experiments.stored_config import read_stored_settings
from onocap.metrics import Item
from onocap.runs.directory import RunDirectory

# These do not define a system: they select the seed, the outputs or the launcher.
_IGNORED_GROUPS = {
    *("seed", "output_dir", "resume", "logger", "metrics", "scoring", "objective"),
    *("data_name", "sweep", "hydra"),
}
_SETTING_BY_GROUP = {"category": "task.target_names"}
_COLUMN_BY_KEY = {"data": "corpus", "data._target_": "corpus", "task.target_names": "category"}


@dataclass
class Predictions:
    """The test predictions of one run or file."""

    name: str  # the path of the run or file
    source: str  # the argument through which it was found, such as a sweep's directory
    sets: dict[str, list[Item]]  # `test`, and a run's controls
    settings: RunConfig | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


type System = list[Predictions]


def read_run_settings(run: RunDirectory) -> tuple[RunConfig, dict[str, Any]]:
    """Return the config and the metadata of a run that has predictions."""
    metadata = run.read_metadata()
    if not all(isinstance(metadata.get(key), dict) for key in ("data", "run")):
        raise InputError(f"{run.metadata} is missing or corrupt: it describes no trained model")
    return read_stored_settings(run), metadata


def group_by_system(runs: Sequence[Predictions]) -> tuple[list[System], list[str]]:
    """Return the systems, and a warning for each run that repeats a seed and is excluded."""
    by_identity: dict[Hashable, System] = defaultdict(list)
    for run in runs:
        fingerprint = run.metadata["data"].get("fingerprint") if run.settings else run.name
        by_identity[fingerprint, frozenset(_flatten_settings(run).items())].append(run)
    systems, warnings = [], []
    for candidates in by_identity.values():
        # Sweeps that repeat each other's seeds are separate systems, as after a change of the code.
        has_repeats = len(set(map(_get_seed, candidates))) < len(candidates)
        by_source: dict[str, dict[int | None, Predictions]] = defaultdict(dict)
        for run in candidates:
            first = by_source[run.source if has_repeats else ""].setdefault(_get_seed(run), run)
            if first is not run:
                warnings.append(f"{run.name} is excluded: it repeats the seed of {first.name}.")
        systems += [list(by_seed.values()) for by_seed in by_source.values()]
    return systems, warnings


def label_systems(systems: Sequence[System]) -> dict[str, list[str]]:
    """Return columns that identify each system: the overrides that vary, then other settings."""
    runs = [system[0] for system in systems]
    settings = list(map(_flatten_settings, runs))
    overrides = [parse_overrides(run.metadata.get("overrides", [])) for run in runs]
    columns: dict[str, list[str]] = {}
    if not all(settings):
        columns["system"] = [run.source for run in runs]
    for key in dict.fromkeys(key for values in overrides for key in values):
        values = [_get_override_value(key, *pair) for pair in zip(overrides, settings, strict=True)]
        if get_override_group(key) not in _IGNORED_GROUPS and len(set(values) - {""}) > 1:
            columns[_COLUMN_BY_KEY.get(key, key)] = values
    setting_keys = dict.fromkeys(key for values in settings for key in values)
    fallbacks = {
        _COLUMN_BY_KEY.get(key, key): [values.get(key, "") for values in settings]
        for key in sorted(setting_keys, key=lambda key: not key.endswith("._target_"))
    }
    fallbacks |= {"system": [run.source for run in runs], "run": [run.name for run in runs]}
    for name, values in fallbacks.items():
        if _count_distinct_rows(columns | {name: values}) > _count_distinct_rows(columns):
            columns[name] = values
    return columns or {"system": [Path(run.source).absolute().name for run in runs]}


def _get_seed(run: Predictions) -> int | None:
    return run.settings.seed if run.settings else None


def _flatten_settings(run: Predictions) -> dict[str, str]:
    settings = (
        run.settings.model_dump(by_alias=True, exclude=_IGNORED_GROUPS) if run.settings else {}
    )
    return {
        key: _format_value(value)
        for key, value in iterate_nodes(settings)
        if not isinstance(value, dict) and "[" not in key
    }


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return " + ".join(map(_format_value, value))
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _get_override_value(key: str, overrides: Mapping[str, str], settings: Mapping[str, str]) -> str:
    """Return what the run set for `key`, or the default that it used."""
    if not settings:
        return ""
    paths = [key, f"model.{key}", f"{key}._target_", f"model.{key}._target_"]
    actual = next(
        (settings[p] for p in [*paths, _SETTING_BY_GROUP.get(key, key)] if p in settings), None
    )
    if actual is None:
        return overrides.get(key, "default")
    if re.fullmatch(r"-?\d+\.\d+(e-\d+)?", actual):
        return f"{float(actual):.4g}"  # a sweeper samples 17 digits
    # `resume=` can change a number. The override names a path or a group more briefly.
    return actual if actual.isdigit() else overrides.get(key, actual)


def _count_distinct_rows(columns: Mapping[str, Sequence[str]]) -> int:
    return len(set(zip(*columns.values(), strict=True))) or 1
