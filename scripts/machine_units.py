"""Shared by the calibration and its evaluation: the recordings of each physical machine."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onocap.audio.io import read_audio
from onocap.data.filename_metadata import has_anomaly_label
from onocap.tables import read_table, resolve_audio_path

MAX_EVENTS = 100


class Unit(NamedTuple):
    machine: str  # the type
    corpus: str
    normal: list[Path]
    anomalous: list[Path]


def read_units(manifest: Path) -> list[Unit]:
    """Return the units that have at least two normal recordings."""
    units: dict[tuple[str, ...], Unit] = {}
    for row in read_table(manifest, ["audio", "machine", "unit", "label"]):
        key = tuple(map(row.get_text, ("machine", "corpus", "unit")))
        unit = units.setdefault(key, Unit(key[0], key[1], [], []))
        files = unit.anomalous if has_anomaly_label(row.get_text("label")) else unit.normal
        files.append(resolve_audio_path(manifest.parent, row.get_text("audio")))
    return [unit for unit in units.values() if len(unit.normal) > 1]


def read_events(manifest: Path, split: str) -> list[np.ndarray]:
    rows = [
        row for row in read_table(manifest, ["audio", "split"]) if row.get_text("split") == split
    ]
    rows = rows[:: len(rows) // MAX_EVENTS + 1]
    return [read_audio(resolve_audio_path(manifest.parent, row.get_text("audio"))) for row in rows]


def group_by_type(units: Iterable[Unit]) -> dict[str, list[Unit]]:
    groups = defaultdict(list)
    for unit in units:
        groups[unit.machine].append(unit)
    return groups
