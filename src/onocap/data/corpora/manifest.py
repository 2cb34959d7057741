"""`data=manifest` and `data=mimii_change`: the user's pairs or events, listed in a table."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from onocap.data.corpora.manifest_columns import read_mapped_table
from onocap.data.grouping import collect_sources
from onocap.data.items import (
    EVENT_TARGET_NAMES,
    ONOMATOPOEIA,
    SPLITS,
    Corpus,
    FileClip,
    Item,
    find_unreadable_clips,
)
from onocap.data.splits import Split, complete_split
from onocap.errors import InputError, raise_if_errors
from onocap.tables import MAX_LABEL_CHARACTERS, Row, resolve_audio_path
from onocap.text.rules import CURRENT_VERSION, TEXT_RULES, RulesVersion

log = logging.getLogger(__name__)

LineError = tuple[int, str]  # a line number and an error message


@dataclass(frozen=True)
class ManifestEntry:
    """The rows of one id and their audio files, which may not exist."""

    id: str
    rows: Sequence[Row]
    clips: tuple[FileClip, ...]

    @property
    def line(self) -> int:
        return self.rows[0].line

    def get_labels(
        self, target_name: str, version: RulesVersion = CURRENT_VERSION
    ) -> list[tuple[int, str]]:
        """Return each unparsed label with its line number. Version 1 does not convert to NFC."""
        values = [(row.line, row.values.get(target_name)) for row in self.rows]
        labels = [
            (line, " ".join(str(text).split()))
            for line, value in values
            for text in (value if isinstance(value, list) else [value])  # JSON may list references
            if text is not None and str(text).strip()
        ]
        if version == 1:
            return labels
        return [(line, unicodedata.normalize("NFC", text)) for line, text in labels]

    def get_sources(self) -> tuple[str, ...]:
        return collect_sources(self.clips, (row.get_text("source") for row in self.rows))


def load(
    target_names: Sequence[str],
    split: Split,
    path: str,
    audio: str | None = None,
    encoding: str = "utf-8",
    columns: dict[str, str | None] | None = None,
) -> Corpus:
    """Audio paths are relative to the directory `audio`, which defaults to the manifest's.

    `columns` maps fields such as `before` to the manifest's own column names.
    """
    manifest = Path(path)
    audio_fields = ["audio"] if set(EVENT_TARGET_NAMES) & set(target_names) else ["before", "after"]
    table = read_mapped_table(
        manifest, audio_fields, columns or {}, encoding, target_names, split.version > 1
    )
    if unrecognized := table.find_unrecognized_columns():
        log.info("%s: ignoring the columns %.200s", manifest.name, ", ".join(unrecognized))
    errors: list[LineError] = []
    entries = read_entries(table.build_rows(), audio_fields, Path(audio or manifest.parent), errors)
    items = _build_items(entries, target_names, errors, split.version)
    raise_line_errors(manifest, errors)
    return Corpus(f"manifest {manifest.name}", complete_split(items, split, _get_file_keys))


def _get_file_keys(item: Item) -> tuple[str, ...]:
    return tuple(clip.key for clip in item.clips)


def load_mimii_change(
    target_names: Sequence[str], split: Split, audio: str, labels: str, encoding: str = "utf-8"
) -> Corpus:
    items = load(target_names, split, labels, audio, encoding).items
    return Corpus(f"MIMII-Change, captions of {Path(labels).name}", items)


def _build_items(
    entries: Sequence[ManifestEntry],
    target_names: Sequence[str],
    errors: list[LineError],
    version: RulesVersion,
) -> list[Item]:
    references = [
        {t: read_labels(entry, t, errors, version) for t in target_names} for entry in entries
    ]
    splits = read_splits(entries, errors)
    clip_errors = find_unreadable_clips(clip for entry in entries for clip in entry.clips)
    errors += [(e.line, clip_errors[c]) for e in entries for c in e.clips if c in clip_errors]
    return [
        Item(entry.id, entry.clips, labels, name, entry.get_sources(), rules_version=version)
        for entry, labels, name in zip(entries, references, splits, strict=True)
    ]


def read_entries(
    rows: Sequence[Row], audio_columns: Sequence[str], directory: Path, errors: list[LineError]
) -> list[ManifestEntry]:
    by_id = defaultdict(list)
    for row_number, row in enumerate(rows, 1):
        by_id[row.get_text("id") if "id" in row.values else str(row_number)].append(row)
    errors += [(row.line, "id is empty") for row in by_id.pop("", [])]
    entries = []
    get_clip = cache(FileClip)  # one instance per path, as it caches the file's hashes
    for id, entry_rows in by_id.items():
        paths = [read_shared_cell(entry_rows, column, errors) for column in audio_columns]
        clips = tuple(get_clip(resolve_audio_path(directory, p)) for p in paths if p)
        entries.append(ManifestEntry(id, entry_rows, clips))
    return entries


def read_splits(entries: Sequence[ManifestEntry], errors: list[LineError]) -> list[str]:
    """Return each entry's split: "train" if the manifest has none, and "" if it is invalid."""
    if not any(row.get_text("split") for entry in entries for row in entry.rows):
        return ["train"] * len(entries)
    names = []
    for entry in entries:
        raw_value = read_shared_cell(entry.rows, "split", errors)
        try:
            names.append(raw_value and parse_split_name(raw_value))
        except InputError as error:
            errors.append((entry.line, str(error)))
            names.append("")
    return names


def raise_line_errors(path: Path, errors: Sequence[LineError]) -> None:
    raise_if_errors(str(path), [f"line {line}: {message}" for line, message in sorted(errors)])


def parse_split_name(raw_value: str, location: str = "") -> str:
    name = raw_value.lower() or "train"
    if name not in SPLITS:
        message = f"unknown split {raw_value!r}; use {', '.join(SPLITS)}"
        raise InputError(f"{location}: {message}" if location else message)
    return name


def read_shared_cell(rows: Sequence[Row], column: str, errors: list[LineError]) -> str:
    """Return the value that all rows of one id must share. Later rows may omit it."""
    first = rows[0].get_text(column)
    if not first:
        errors.append((rows[0].line, f"{column} is empty"))
    for row in rows[1:]:
        value = row.get_text(column)
        if value and value != first and not (column == "split" and value.lower() == first.lower()):
            errors.append((row.line, f"{column} differs from line {rows[0].line} of the same id"))
    return first


def read_labels(
    entry: ManifestEntry,
    target_name: str,
    errors: list[LineError],
    version: RulesVersion = CURRENT_VERSION,
) -> tuple[str, ...]:
    if not (raw_labels := entry.get_labels(target_name, version)):
        errors.append((entry.line, f"{target_name} is empty"))
    labels = []
    for line, text in raw_labels:
        try:
            labels.append(_normalize_label(text, target_name, version))
        except InputError as error:
            errors.append((line, str(error)))
    return tuple(labels)


def _normalize_label(text: str, target_name: str, version: RulesVersion) -> str:
    label = " ".join(TEXT_RULES[version].pronounce(text)) if target_name == ONOMATOPOEIA else text
    if len(label) > MAX_LABEL_CHARACTERS:  # scoring would reject it only after training
        raise InputError(f"{target_name} has over {MAX_LABEL_CHARACTERS} characters")
    if not any(map(str.isalnum, label)):
        raise InputError(f"{target_name} contains no word: {text!r}")
    return label
