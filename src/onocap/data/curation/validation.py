"""Validating a manifest and its audio, and computing the statistics of Tsubaki et al.'s Table 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onocap.data.corpora.manifest import LineError, ManifestEntry, read_labels, read_splits
from onocap.data.corpora.manifest_columns import ColumnMapping
from onocap.data.curation import vocabulary_constraints
from onocap.data.curation.manifest_table import ManifestTable, read_manifest_table
from onocap.data.curation.vocabulary_constraints import VocabularyViolation, collect_vocabulary
from onocap.data.grouping import find_leaks
from onocap.data.items import CAPTION, SPLITS, FileClip, Item, inspect_clips
from onocap.errors import InputError
from onocap.text.caption_parser import NONE, parse_change_labels
from onocap.text.onomatopoeia import find_onomatopoeia, pronounce


@dataclass(frozen=True, order=True)
class Diagnostic:
    line: int
    problem: str  # manifest, missing, unreadable, silent, duplicate, leak, label, no_onomatopoeia
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


@dataclass(frozen=True)
class WordCounts:
    """A row of Table 1."""

    labels: int
    onomatopoeia: int
    other_words: int
    total: int


@dataclass(frozen=True)
class ManifestStatistics:
    items: dict[str, int]  # by split; "none" counts items without a valid split
    recordings: int  # distinct and readable
    seconds: float
    words: dict[str, WordCounts]  # by category
    vocabulary_violations: list[VocabularyViolation]
    unrecognized_columns: list[str]


def check_manifest(
    path: Path,
    audio_directory: Path | None = None,
    encoding: str = "utf-8",
    lexicon: tuple[str, ...] = (),
    columns: ColumnMapping | None = None,
) -> tuple[list[Diagnostic], ManifestStatistics]:
    """Return the diagnostics, sorted by line number, and the statistics."""
    format_errors: list[LineError] = []
    table = read_manifest_table(path, audio_directory, encoding, columns or {}, format_errors)
    splits = read_splits(table.entries, format_errors)
    label_errors = [] if table.target_names else [(table.rows[0].line, "no item has a label yet")]
    labels = {
        name: [text for entry in table.entries for text in read_labels(entry, name, label_errors)]
        for name in table.target_names
    }
    clip_infos = inspect_clips(clip for entry in table.entries for clip in entry.clips)
    diagnostics = [
        *(Diagnostic(line, "manifest", message) for line, message in format_errors),
        *(Diagnostic(line, "label", message) for line, message in label_errors),
        *_find_audio_errors(table.entries),
        *_find_duplicates(table.entries),
        *_find_leaks(table.entries, splits),
        *_find_caption_errors(table, lexicon),
    ]
    durations = {_get_audio_key(c): info.seconds for c, info in clip_infos.items() if info.seconds}
    split_sizes = Counter(name or "none" for name in splits)
    totals = vocabulary_constraints.sum_counts_by_split(table.count_entry_words(lexicon), splits)
    return sorted(set(diagnostics)), ManifestStatistics(
        items={name: split_sizes[name] for name in (*SPLITS, "none") if split_sizes[name]},
        recordings=len(durations),
        seconds=round(sum(durations.values()), 3),
        words={name: _count_label_words(labels[name], table.has_pairs, lexicon) for name in labels},
        vocabulary_violations=vocabulary_constraints.find_violations(totals),
        unrecognized_columns=table.original.find_unrecognized_columns(),
    )


def _find_audio_errors(entries: Sequence[ManifestEntry]) -> Iterator[Diagnostic]:
    for line, clip in ((entry.line, clip) for entry in entries for clip in entry.clips):
        if clip.info.error:
            yield Diagnostic(
                line, "unreadable" if clip.path.exists() else "missing", clip.info.error
            )
        elif not clip.info.samples_key:
            yield Diagnostic(line, "silent", f"{clip.path}: is silent")


def _get_audio_key(clip: FileClip) -> str:
    """Silent and unreadable files are keyed by path, so they are not also duplicates."""
    return clip.info.samples_key or str(clip.path.absolute())


def _find_duplicates(entries: Sequence[ManifestEntry]) -> Iterator[Diagnostic]:
    """Yield duplicate files and duplicate items. Reusing one path in several pairs is valid."""
    first_clips: dict[str, tuple[FileClip, int]] = {}
    first_entries: dict[tuple[str, ...], ManifestEntry] = {}
    for entry in entries:
        keys = tuple(map(_get_audio_key, entry.clips))
        messages = []
        if len(set(keys)) < len(keys):
            messages.append("before and after are the same recording")
        for clip, key in zip(entry.clips, keys, strict=True):
            first_clip, line = first_clips.setdefault(key, (clip, entry.line))
            if line != entry.line and first_clip.path.resolve() != clip.path.resolve():
                messages.append(f"{clip.path}: is a duplicate of {first_clip.path}, line {line}")
        first_entry = first_entries.setdefault(keys, entry)
        if keys and first_entry is not entry and not messages:
            messages.append(f"same audio as line {first_entry.line}; use one id to add a reference")
        yield from (Diagnostic(entry.line, "duplicate", message) for message in messages)


def _find_leaks(entries: Sequence[ManifestEntry], splits: Sequence[str]) -> Iterator[Diagnostic]:
    items = [
        Item(str(entry.line), entry.clips, {}, split, entry.get_sources())
        for entry, split in zip(entries, splits, strict=True)
    ]
    for leak in find_leaks(items):
        item, other = leak.item, leak.other
        locations = f"in {item.split} here, and in {other.split} on line {other.id}"
        yield Diagnostic(int(item.id), "leak", f"{leak.describe_source()} is {locations}")


def _find_caption_errors(table: ManifestTable, lexicon: tuple[str, ...]) -> Iterator[Diagnostic]:
    categories = table.target_names if table.has_pairs else ()
    captions = ((c, *label) for e in table.entries for c in categories for label in e.get_labels(c))
    for category, line, caption in captions:
        words = find_onomatopoeia(caption, lexicon)
        for word in words:
            try:
                pronounce(word)
            except InputError as error:
                yield Diagnostic(line, "label", f"{category}: {error}")
        if words or category == CAPTION:  # free text needs no onomatopoeia
            continue
        if {label.change for label in parse_change_labels(caption)} != {NONE}:
            message = f"{category} has no onomatopoeia in kana or in double quotes: {caption}"
            yield Diagnostic(line, "no_onomatopoeia", message)


def _count_label_words(labels: list[str], is_caption: bool, lexicon: tuple[str, ...]) -> WordCounts:
    words, others = collect_vocabulary(labels, lexicon) if is_caption else (set(labels), set())
    return WordCounts(len(labels), len(words), len(others), len(words) + len(others))
