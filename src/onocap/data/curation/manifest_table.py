"""Reading a manifest of pairs or events whose labels and audio files may be missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onocap.data.corpora.manifest import LineError, ManifestEntry, read_entries
from onocap.data.corpora.manifest_columns import ColumnMapping, MappedTable, read_mapped_table
from onocap.data.curation.vocabulary_constraints import WordKey, count_words
from onocap.data.items import CAPTION, EVENT_TARGET_NAMES
from onocap.tables import Row
from onocap.text.templates import CATEGORIES

PAIR_COLUMNS = ("before", "after")


@dataclass(frozen=True)
class ManifestTable:
    original: MappedTable
    rows: Sequence[Row]  # keyed by field
    audio_columns: Sequence[str]
    entries: Sequence[ManifestEntry]
    target_names: Sequence[str]  # only targets with at least one label

    @property
    def has_pairs(self) -> bool:
        return self.audio_columns == PAIR_COLUMNS

    def count_entry_words(self, lexicon: tuple[str, ...]) -> list[Counter[WordKey]]:
        """Return caption word counts per entry. They are empty for events."""
        categories = self.target_names if self.has_pairs else ()
        return [
            count_words({c: [text for _, text in entry.get_labels(c)] for c in categories}, lexicon)
            for entry in self.entries
        ]


def read_manifest_table(
    path: Path,
    audio_directory: Path | None,
    encoding: str,
    mapping: ColumnMapping,
    errors: list[LineError],
) -> ManifestTable:
    """Read `path`, appending to `errors`. `audio_directory` defaults to the parent of `path`."""
    table = read_mapped_table(path, ["before|audio", "after|audio"], mapping, encoding)
    rows, has_pairs = table.build_rows(), set(PAIR_COLUMNS) <= table.columns_by_field.keys()
    audio_columns = PAIR_COLUMNS if has_pairs else ("audio",)
    entries = read_entries(rows, audio_columns, audio_directory or path.parent, errors)
    candidates = (*CATEGORIES, CAPTION) if has_pairs else EVENT_TARGET_NAMES
    target_names = [name for name in candidates if any(entry.get_labels(name) for entry in entries)]
    return ManifestTable(table, rows, audio_columns, entries, target_names)
