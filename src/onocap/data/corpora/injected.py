"""`data=injected`: known changes mixed into real recordings of normal machines."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import numpy as np
from pydantic import Field

from onocap.data.corpora.manifest import parse_split_name
from onocap.data.corpora.simulated import SAMPLERS, ClipSeconds, CorpusSize, SamplerName
from onocap.data.filename_metadata import (
    has_anomaly_label,
    has_unknown_condition,
    parse_esc50_source,
    parse_unit,
)
from onocap.data.grouping import collect_sources, group_by_source
from onocap.data.items import SPLITS, Corpus, FileClip, Item, find_unreadable_clips
from onocap.data.migrations import find_corpus_files
from onocap.data.splits import Split, complete_split, select_test_items
from onocap.data.synthesis.dsp import sample_log_uniform
from onocap.data.synthesis.machines import RecordedMachine
from onocap.data.synthesis.scenes import generate_pairs
from onocap.errors import InputError, raise_if_errors
from onocap.tables import read_table, resolve_audio_path

log = logging.getLogger(__name__)

Unit = Sequence[FileClip]  # recordings of one physical machine under the same conditions
IndexEntry = tuple[FileClip, dict[str, str]]  # a file and its row of the index


def load(
    target_names: Sequence[str],
    split: Split,
    size: CorpusSize,
    recordings: str,
    events: str | None = None,
    seconds: ClipSeconds = 10.0,
    encoding: str = "utf-8",
    variety: SamplerName = "plain",
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.25,
) -> Corpus:
    counts = split.compute_counts(size)
    validation_share = 0.4 * test_share if counts["validation"] else 0
    file_split = replace(split, test=test_share, validation=validation_share)
    all_units = _read_units(Path(recordings), encoding, split)
    units = _split_units(all_units, file_split, test_only=split.training_sources is not None)
    event_corpus = Corpus("", _split_events(Path(events), encoding, file_split) if events else [])
    items: list[Item] = []
    for name in filter(units.get, SPLITS):
        augment = name == "train" and variety == "plain"  # the wide sampler augments every split
        sample = partial(_sample_machine, units[name], seconds, augment)
        sampler = SAMPLERS[variety]([cast(FileClip, i.clips[0]) for i in event_corpus.split(name)])
        items += generate_pairs(name, counts[name], split.seed, target_names, sample, sampler)
    event_sources = {name: event_corpus.get_sources(name) for name in SPLITS}
    return Corpus("changes injected into real recordings, rule-labelled", items, event_sources)


def _sample_machine(
    units: Sequence[Unit], seconds: float, augment: bool, rng: np.random.Generator
) -> RecordedMachine:
    weights = np.sqrt([len(unit) for unit in units])  # so that one large unit does not dominate
    unit = units[rng.choice(len(units), p=weights / weights.sum())]
    first, second = rng.choice(len(unit), 2, replace=False)
    speed = sample_log_uniform(rng, 0.75, 1.33) if augment and rng.random() < 0.7 else 1.0
    return RecordedMachine((unit[first], unit[second]), seconds, speed, augment)


def _read_units(path: Path, encoding: str, split: Split) -> list[Unit]:
    units = defaultdict(list)
    for clip, row in read_audio_index(path, encoding, split.version, normal_only=True):
        if (split.training_sources or frozenset()).isdisjoint(clip.sources):
            names = row.get("corpus"), row.get("machine"), row.get("unit") or parse_unit(clip.path)
            units[" ".join(filter(None, names))].append(clip)
    if single := [name for name, clips in units.items() if len(clips) == 1]:
        log.warning("Skipped %d units with only one recording: %s", len(single), "; ".join(single))
    return [clips for clips in units.values() if len(clips) > 1]


def _split_units(units: Sequence[Unit], split: Split, test_only: bool) -> dict[str, list[Unit]]:
    """Assign recordings in groups of two or three, since a pair needs two of one unit.

    Held-out groups are not merged, which gives the bootstrap independent groups to resample.
    """
    rng = np.random.default_rng(split.seed)
    groups = [
        (unit_index, [unit[index] for index in indices])
        for unit_index, unit in enumerate(units)
        for indices in np.array_split(rng.permutation(len(unit)), len(unit) // 2)
    ]
    if test_only:
        if not groups:
            raise InputError("data.recordings has no unit with two recordings unseen in training")
        return {"test": [clips for _, clips in groups]}
    if len(groups) < 2:
        raise InputError(
            "data.recordings needs two normal recordings of a unit to train on, and two more "
            "(of the same unit or another) to test on"
        )
    held_out: dict[str, list[Unit]] = defaultdict(list)
    train: dict[int, list[FileClip]] = defaultdict(list)
    names = split.assign_groups([1] * len(groups))
    for (unit_index, clips), name in zip(groups, names, strict=True):
        if name == "train":
            train[unit_index] += clips
        else:
            held_out[name].append(clips)
    return {**held_out, "train": list(train.values())}


def _split_events(path: Path, encoding: str, split: Split) -> list[Item]:
    items, format_1_items = [], []
    for clip, row in read_audio_index(path, encoding, split.version, normal_only=False):
        name = parse_split_name(row.get("split", ""), location=f"{path}, {row['audio']}")
        sources = collect_sources([clip], [row.get("source", "")])
        items.append(Item(str(clip.path), (clip,), {}, name, sources))
        format_1_source = row.get("source") or parse_esc50_source(clip.path) or clip.key
        format_1_items.append(replace(items[-1], sources=(format_1_source,)))
    if split.training_sources is not None:
        return _select_unseen_events(path, items, split.training_sources)
    names = _assign_event_splits(format_1_items if split.version == 1 else items, split)
    return [replace(item, split=name) for item, name in zip(items, names, strict=True)]


def _assign_event_splits(items: Sequence[Item], split: Split) -> list[str]:
    """Hold out the whole group of a held-out event, and then any missing split."""
    groups = group_by_source(items)
    held_out = {g: i.split for i, g in zip(items, groups, strict=True) if i.split != "train"}
    items = [replace(i, split=held_out.get(g, "train")) for i, g in zip(items, groups, strict=True)]
    if len(set(groups)) > 1 and any(item.split == "train" for item in items):
        items = complete_split(items, split)
    return [item.split for item in items]


def _select_unseen_events(path: Path, items: list[Item], seen: frozenset[str]) -> list[Item]:
    try:
        return select_test_items(items, seen)
    except InputError:
        log.warning("%s: the run has seen every event, so only synthetic sounds are added", path)
        return []


def read_audio_index(
    path: Path, encoding: str, version: int, normal_only: bool
) -> list[IndexEntry]:
    """Return the distinct, non-silent files of a directory or a table, by `Split.version`."""
    root = path if path.is_dir() else path.parent
    if path.is_dir():
        files = find_corpus_files(path, version)
        rows = [("", {"audio": str(file.relative_to(path))}) for file in files]
    else:
        table = read_table(path, ["audio"], encoding)
        rows = [(f"line {row.line}: ", {c: row.get_text(c) for c in row.values}) for row in table]
    entries = [(line, FileClip(resolve_audio_path(root, row["audio"])), row) for line, row in rows]
    if normal_only:
        entries = [entry for entry in entries if not _is_anomalous(*entry[1:], root)]
    if normal_only and version > 1:
        unknown = {
            c for _, c, row in entries if has_unknown_condition(c.path, row.get("label", ""))
        }
        entries = [entry for entry in entries if entry[1] not in unknown]
        if unknown:
            message = (
                "%s: skipped %d DCASE evaluation or supplemental files, not known to be normal"
            )
            log.warning(message, path, len(unknown))
    errors = find_unreadable_clips(clip for _, clip, _ in entries)
    raise_if_errors(str(path), [line + errors[clip] for line, clip, _ in entries if clip in errors])
    distinct = {c.info.samples_key if version > 1 else c.key: (c, row) for _, c, row in entries}
    usable = [(clip, row) for clip, row in distinct.values() if clip.info.samples_key]
    if len(usable) < len(entries):
        log.warning("%s: skipped %d silent or duplicate files", path, len(entries) - len(usable))
    if not usable:
        raise InputError(f"{path}: contains no usable audio")
    return usable


def _is_anomalous(clip: FileClip, row: dict[str, str], root: Path) -> bool:
    is_inside = clip.path.is_relative_to(root)
    relative_path = clip.path.relative_to(root) if is_inside else Path(*clip.path.parts[-2:])
    return has_anomaly_label(f"{row.get('label', '')} {relative_path}")
