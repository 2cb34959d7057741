"""Assigning a manifest's `split` column by the protocol of Tsubaki et al. or Miyazaki et al."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onocap.data.corpora import manifest
from onocap.data.corpora.manifest import LineError, ManifestEntry
from onocap.data.corpora.manifest_columns import ColumnMapping
from onocap.data.curation import vocabulary_constraints
from onocap.data.curation.manifest_table import ManifestTable, read_manifest_table
from onocap.data.curation.solver import ItemGroup, select_held_out_groups
from onocap.data.curation.vocabulary_constraints import VocabularyViolation, WordKey
from onocap.data.grouping import group_by_source
from onocap.data.items import SPLITS, Item, inspect_clips
from onocap.data.splits import Split
from onocap.errors import InputError
from onocap.tables import check_output_path, format_audio_path, resolve_audio_path, write_table

log = logging.getLogger(__name__)

TSUBAKI2023_SPLIT = Split(test=0.25, validation=0)  # the default for pairs
MIYAZAKI2018_SPLIT = Split(test=100, validation=500)  # the default for events


@dataclass(frozen=True)
class SplitOptions:
    test: float | None = None
    validation: float | None = None
    group_column: str | None = None  # items with equal values are in the same split
    stratify_column: str | None = None  # defaults to `machine`, if present
    ignore_words: bool = False
    lexicon: tuple[str, ...] = ()
    seed: int = 0
    time_limit: float = 60
    audio_directory: Path | None = None  # if set, relative audio paths are not rebased
    encoding: str = "utf-8"
    columns: ColumnMapping = field(default_factory=dict)
    force: bool = False

    def compute_counts(self, table: ManifestTable) -> dict[str, int]:
        default = TSUBAKI2023_SPLIT if table.has_pairs else MIYAZAKI2018_SPLIT
        test = default.test if self.test is None else self.test
        validation = default.validation if self.validation is None else self.validation
        try:
            return Split(test, validation).compute_counts(len(table.entries))
        except ValueError:
            sizes = f"--test {test:g} and --validation {validation:g}"
            raise InputError(f"{sizes} must leave items to train on") from None


@dataclass(frozen=True)
class SplitResult:
    items: dict[str, int]  # by split
    requested_counts: dict[str, int]
    balance: dict[str, dict[str, int]]  # item counts by stratum, then by split
    vocabulary_violations: list[VocabularyViolation]
    only_in_train: dict[str, int]  # word counts by category
    is_optimal: bool


def split_manifest(path: Path, output_path: Path, options: SplitOptions) -> SplitResult:
    """Copy a manifest with a new split, and rebase its relative audio paths."""
    check_output_path(output_path, options.force)
    errors: list[LineError] = []
    table = read_manifest_table(
        path, options.audio_directory, options.encoding, options.columns, errors
    )
    group_values = _read_column(table, options.group_column, errors)
    strata = _read_column(table, options.stratify_column, errors)
    manifest.raise_line_errors(path, errors)
    if options.stratify_column is None:
        strata = [entry.rows[0].get_text("machine") for entry in table.entries]
    _log_warnings(table, output_path)
    if options.ignore_words:
        word_counts: list[Counter[WordKey]] = [Counter() for _ in strata]
    else:
        word_counts = table.count_entry_words(options.lexicon)
    is_by_id = options.group_column == "id"
    group_ids = group_values if is_by_id else _group_entries(table.entries, group_values)
    requested_counts = options.compute_counts(table)
    splits, is_optimal = _assign_splits(group_ids, strata, word_counts, requested_counts, options)
    is_moved = path.parent.resolve() != output_path.parent.resolve()
    new_directory = output_path.parent if is_moved and options.audio_directory is None else None
    rows = _build_rows(table, splits, path.parent, new_directory)
    write_table(output_path, list(rows))
    totals = vocabulary_constraints.sum_counts_by_split(word_counts, splits)
    train_only_counts = vocabulary_constraints.count_train_only_words(totals)
    sizes = Counter(zip(strata, splits, strict=True))
    names = [name for name in SPLITS if name in splits or requested_counts[name]]
    return SplitResult(
        items={name: splits.count(name) for name in names},
        requested_counts={name: requested_counts[name] for name in names},
        balance={s: {name: sizes[s, name] for name in names} for s in dict.fromkeys(strata) if s},
        vocabulary_violations=vocabulary_constraints.find_violations(totals),
        only_in_train={c: train_only_counts[c] for c in table.target_names if any(word_counts)},
        is_optimal=is_optimal,
    )


def _read_column(table: ManifestTable, column: str | None, errors: list[LineError]) -> list[str]:
    if column is None:
        return [""] * len(table.entries)
    if column == "id":
        return [entry.id for entry in table.entries]
    if not any(column in row.values for row in table.rows):
        columns = ", ".join(table.original.columns)
        raise InputError(f"no column {column}; the columns are {columns:.200}")
    return [manifest.read_shared_cell(entry.rows, column, errors) for entry in table.entries]


def _log_warnings(table: ManifestTable, output_path: Path) -> None:
    if any(row.get_text("split") for row in table.rows):
        log.warning("The manifest's existing split is replaced in %s.", output_path)
    if count := sum(not all(map(entry.get_labels, table.target_names)) for entry in table.entries):
        log.warning("%d items are missing a label. Split again after labelling them.", count)
    if count := sum(not clip.path.is_file() for entry in table.entries for clip in entry.clips):
        log.warning("%d audio files are missing, so their duplicates cannot be detected.", count)


def _group_entries(entries: Sequence[ManifestEntry], group_values: Sequence[str]) -> list[str]:
    """Return a group id per entry. A common clip, source or group value links two entries."""
    inspect_clips(clip for entry in entries for clip in entry.clips)
    items = [
        Item(entry.id, (), {}, sources=entry.get_sources() + ((f"by {value}",) if value else ()))
        for entry, value in zip(entries, group_values, strict=True)
    ]
    return group_by_source(items)


def _assign_splits(
    group_ids: Sequence[str],
    strata: Sequence[str],
    word_counts: Sequence[Counter[WordKey]],
    requested_counts: dict[str, int],
    options: SplitOptions,
) -> tuple[list[str], bool]:
    """Return a split per entry, and whether it was proved optimal. Test is selected first."""
    unassigned: dict[str, ItemGroup] = defaultdict(lambda: ItemGroup(Counter(), Counter()))
    for group_id, stratum, counts in zip(group_ids, strata, word_counts, strict=True):
        unassigned[group_id].stratum_counts[stratum] += 1
        unassigned[group_id].word_counts.update(counts)
    if len(group_ids) == 1:
        raise InputError("cannot split a manifest of 1 item; expected at least 2")
    if len(unassigned) == 1:
        raise InputError(
            f"cannot split: shared audio, `source` or --by links all {len(group_ids)} items into "
            "one group. Pass --by id to ignore these links"
        )
    rng = np.random.default_rng(options.seed)
    held_out_splits = [split for split in ("test", "validation") if requested_counts[split]]
    split_by_group, all_optimal = {}, True
    held_out_words: Counter[WordKey] = Counter()
    for split in held_out_splits:
        if len(unassigned) < 2:
            break
        timeout = options.time_limit / len(held_out_splits)
        groups, count = list(unassigned.values()), requested_counts[split]
        mask, is_optimal = select_held_out_groups(groups, count, rng, timeout, held_out_words)
        all_optimal &= is_optimal
        for group_id in [key for key, selected in zip(unassigned, mask, strict=True) if selected]:
            split_by_group[group_id] = split
            held_out_words.update(unassigned.pop(group_id).word_counts)
    return [split_by_group.get(group_id, "train") for group_id in group_ids], all_optimal


def _build_rows(
    table: ManifestTable, splits: Sequence[str], directory: Path, new_directory: Path | None
) -> Iterator[dict[str, Any]]:
    """Yield rows with `splits`, rebasing relative audio paths onto `new_directory` if it is set."""
    assignments = zip(table.entries, splits, strict=True)
    split_by_line = {row.line: split for entry, split in assignments for row in entry.rows}
    columns_by_field = table.original.columns_by_field
    (split_column,) = columns_by_field.get("split", ["split"])
    audio_columns = [column for name in table.audio_columns for column in columns_by_field[name]]
    for row in table.original.original_rows:
        values = row.values | {split_column: split_by_line[row.line]}
        for column in audio_columns:
            cell = row.get_text(column)
            if new_directory and cell and not resolve_audio_path(Path(), cell).is_absolute():
                audio_path = resolve_audio_path(directory, cell)
                values[column] = format_audio_path(new_directory, audio_path)
        yield values
