"""Loading of annotation items from a manifest or an audio directory."""

from collections.abc import Sequence
from pathlib import Path

from onocap.audio.io import find_audio_files
from onocap.data.corpora.manifest import LineError, ManifestEntry, raise_line_errors, read_entries
from onocap.data.items import ONOMATOPOEIA, FileClip, find_unreadable_clips
from onocap.errors import InputError, raise_if_errors
from onocap.labelling.database import AnnotationItem
from onocap.storage import compute_hash
from onocap.tables import Row, read_table
from onocap.text.templates import CATEGORIES

PAIR_COLUMNS, EVENT_COLUMNS = ("before", "after"), ("audio",)
_LABEL_COLUMNS = ("listener", ONOMATOPOEIA, *CATEGORIES)  # the export writes these from answers


def list_entries(path: Path, clip_columns: Sequence[str], encoding: str) -> list[ManifestEntry]:
    """Return a manifest's entries, or a directory's audio files with relative paths as ids."""
    if path.is_dir():
        if clip_columns == PAIR_COLUMNS:
            raise InputError(f"{path} is a directory: create a manifest with `onocap data pair`")
        if not (files := find_audio_files(path)):
            raise InputError(f"{path}: contains no audio files")
        clips = {file.relative_to(path).as_posix(): FileClip(file) for file in files}
        return [ManifestEntry(id, [Row(0, {})], (clip,)) for id, clip in clips.items()]
    errors: list[LineError] = []
    rows = read_table(path, clip_columns, encoding)
    entries = read_entries(rows, clip_columns, path.parent, errors)
    raise_line_errors(path, errors)
    return entries


def build_items(
    path: Path, entries: Sequence[ManifestEntry], clip_columns: Sequence[str]
) -> list[AnnotationItem]:
    """Decode every clip, so that a corrupt file fails at startup and not during annotation."""
    errors = find_unreadable_clips(clip for entry in entries for clip in entry.clips)
    raise_if_errors(str(path), list(errors.values()))
    items, excluded = [], ("id", *clip_columns, *_LABEL_COLUMNS)
    for entry in entries:
        key = compute_hash(entry.id, *(clip.key for clip in entry.clips))
        clips = dict(zip(clip_columns, (clip.path for clip in entry.clips), strict=True))
        cells = {name: cell for name, cell in entry.rows[0].values.items() if name not in excluded}
        items.append(AnnotationItem(key, entry.id, clips, cells))
    return items
