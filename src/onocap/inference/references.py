"""Selecting the normal recordings that a query is compared with."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple, Protocol

import numpy as np

from onocap.audio.io import SAMPLE_RATE, find_audio_files
from onocap.data.filename_metadata import has_anomaly_label, has_unknown_condition
from onocap.errors import InputError
from onocap.inference.recordings import Source, read_source_rate

MAX_REFERENCES = 32

type References = Source | tuple[Source, ...]  # a path may be a directory


class Pair(NamedTuple):
    id: str
    before: References
    after: Source


class Candidates(NamedTuple):
    sample_rates: dict[Source, int]
    warnings: list[str]

    def select_for_query(self, query_rate: int) -> tuple[tuple[Source, ...], int, list[str]]:
        """Return the references, the rate to compare at, and warnings.

        Content above one file's bandwidth is not a change, but a minority of low-rate references
        must not hide it.
        """
        rate = min(SAMPLE_RATE, query_rate, median_high(self.sample_rates.values()))
        excluded = [
            f"excluded {source}: its sample rate is {value} Hz, below the other references'"
            for source, value in self.sample_rates.items()
            if value < rate
        ]
        selected = tuple(source for source, value in self.sample_rates.items() if value >= rate)
        return selected, rate, self.warnings + excluded


class Reference(Protocol):
    @property
    def source(self) -> Source: ...
    @property
    def checksum(self) -> int: ...
    @property
    def is_empty(self) -> bool: ...


def find_candidates(before: References) -> Candidates:
    """List the readable references, except those in a directory that may not be normal."""
    sources, warnings = [], []
    for entry in before if isinstance(before, tuple) else [before]:
        if not (isinstance(entry, Path) and entry.is_dir()):
            sources.append((entry, read_source_rate(entry)))
            continue
        paths = find_audio_files(entry)
        paths = [path for path in paths if not has_anomaly_label(str(path.relative_to(entry)))]
        if unknown := set(filter(has_unknown_condition, paths)):
            warnings.append(f"skipped {len(unknown)} DCASE files in {entry} that may be anomalous")
        for path in paths:
            try:
                sources += [] if path in unknown else [(path, read_source_rate(path))]
            except InputError as error:
                warnings.append(f"skipped {error}")
    name = "the references" if isinstance(before, tuple) else before
    if not sources:
        raise InputError("; ".join([f"{name}: no normal recording to compare with", *warnings[:3]]))
    if (count := len(sources)) > MAX_REFERENCES:
        warnings.append(f"compared with {MAX_REFERENCES} of the {count} recordings in {name}")
        sources = [sources[part[0]] for part in np.array_split(np.arange(count), MAX_REFERENCES)]
    return Candidates(dict(sources), warnings)


def load_references[R: Reference](
    sources: Sequence[Source], load: Callable[[Source], R]
) -> tuple[list[R], list[str]]:
    """Return the distinct readable references, without empty ones unless all are, and warnings."""
    references: dict[int, R] = {}
    warnings = []
    for source in sources:
        try:
            reference = load(source)
        except InputError as error:
            if not references and source == sources[-1]:
                raise
            warnings.append(f"skipped {error}")
            continue
        if (first := references.setdefault(reference.checksum, reference)) is not reference:
            warnings.append(f"excluded {source}: it is a copy of {first.source}")
    if empty := [r for r in references.values() if r.is_empty and len(references) > 1]:
        warnings += [
            f"excluded {reference.source}: it is silent"
            for reference in empty[: len(references) - 1]
        ]
    non_empty = [reference for reference in references.values() if not reference.is_empty]
    return non_empty or list(references.values())[-1:], warnings


def find_query_copy(
    references: Sequence[Reference], query: Reference
) -> tuple[int | None, list[str]]:
    """Return the index of the reference to exclude as a copy of `query`, and a warning."""
    for index, reference in enumerate(references):
        if reference.checksum == query.checksum and len(references) > 1:
            message = f"excluded {reference.source} as a reference for its copy {query.source}"
            return index, [] if reference.source == query.source else [message]
    return None, []
