"""Readers for a listening test's candidate words: manifests, runs and earlier exports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from onocap.data.corpora.manifest import LineError, ManifestEntry, raise_line_errors, read_entries
from onocap.data.corpora.manifest_columns import read_mapped_table
from onocap.data.items import FileClip
from onocap.errors import InputError
from onocap.labelling.input_validation import normalize_annotator_name
from onocap.labelling.items import EVENT_COLUMNS
from onocap.runs.directory import RunDirectory
from onocap.tables import Row, read_table, resolve_audio_path
from onocap.text.onomatopoeia import to_katakana


def get_source_file(path: Path) -> Path:
    return RunDirectory(path).get_predictions_path() if path.is_dir() else path


def read_source_words(
    path: Path, entries: Sequence[ManifestEntry], encoding: str
) -> dict[str, str]:
    """Return the first non-empty word by item id, or "" for a model's empty prediction.

    A blank cell of any other table is a missing word, so its item is omitted.
    """
    words: dict[str, str] = {}
    for id, row, word in _iterate_words(path, entries, encoding, "candidate|kana|onomatopoeia"):
        if word or "candidate" in row.values or _is_transcribe_output(path, row):
            words[id] = words.get(id) or word
    return words


def read_self_labels(
    path: Path, entries: Sequence[ManifestEntry], encoding: str
) -> dict[str, dict[str, str]]:
    """Return listeners' earlier transcriptions as {item id: {listener: word}}."""
    words: dict[str, dict[str, str]] = defaultdict(dict)
    word_columns = "transcription|onomatopoeia"
    for id, row, word in _iterate_words(path, entries, encoding, word_columns, "listener"):
        if word and row.get_text("listener"):
            words[id].setdefault(normalize_annotator_name(row.get_text("listener")), word)
    return words


class _ItemMatcher:
    """Matches a source's rows to items by audio path, and otherwise by explicit id."""

    def __init__(self, entries: Sequence[ManifestEntry]) -> None:
        self.clips_by_id = {entry.id: entry.clips[0] for entry in entries if _has_id(entry)}
        self.ids_by_path = defaultdict(list)
        for entry in entries:
            self.ids_by_path[entry.clips[0].path.resolve()].append(entry.id)

    def match_ids(self, id: str, audio_path: Path | None) -> list[str]:
        """Raise InputError if `id` and `audio_path` refer to different sounds."""
        audio_ids = self.ids_by_path.get(audio_path.resolve(), []) if audio_path else []
        if id not in self.clips_by_id:
            if audio_path is None and not self.clips_by_id:
                raise InputError(
                    f"id {id} has no audio path, and SOUNDS has no id column. Add an id column to "
                    "SOUNDS, or an audio column to this file"
                )
            return audio_ids
        clip = self.clips_by_id[id]
        if audio_path is None or id in audio_ids or (not audio_ids and _is_copy(audio_path, clip)):
            return [id]
        raise InputError(
            f"conflict: id {id} is {audio_path} here, but {clip.path} in SOUNDS. Correct the ids, "
            "or remove either id column to match by audio only"
        )


def _iterate_words(
    source: Path, entries: Sequence[ManifestEntry], encoding: str, word_columns: str, *required: str
) -> Iterator[tuple[str, Row, str]]:
    """Yield (item id, row, katakana), from the first of `word_columns` that the row has."""
    path = get_source_file(source)
    # onocap always writes JSON Lines as UTF-8, regardless of `encoding`.
    encoding = "utf-8" if path.suffix == ".jsonl" else encoding
    matcher, audio_by_id = _ItemMatcher(entries), _read_run_audio_paths(path)
    errors: list[LineError] = []
    match_count = 0
    for row in read_table(path, ["id|audio", word_columns, *required], encoding):
        row_id = row.get_text("id")
        audio_path = audio_by_id.get(row_id) if row_id else None  # an id's later rows may omit it
        if path_text := row.get_text("audio"):
            # Paths from `transcribe` are relative to the working directory, not to the file.
            directory = Path() if _is_transcribe_output(path, row) else path.parent
            audio_path = audio_by_id[row_id] = resolve_audio_path(directory, path_text)
        value = next(row.values[name] for name in word_columns.split("|") if name in row.values)
        first_value = next(iter(value), "") if isinstance(value, list) else value
        try:
            for id in matcher.match_ids(row_id, audio_path):
                match_count += 1
                yield id, row, to_katakana(str(first_value or ""))
        except InputError as error:
            errors.append((row.line, str(error)))
    raise_line_errors(path, errors)
    if not match_count:
        raise InputError(f"{path} has no rows for these items: neither ids nor audio paths match")


def _read_run_audio_paths(predictions_path: Path) -> dict[str, Path]:
    """Return audio paths by id from a run's manifest, if it exists. Predictions have only ids."""
    run = RunDirectory(predictions_path.parent)
    if predictions_path != run.get_predictions_path() or not run.config.is_file():
        return {}
    config = run.read_config()
    data = config["data"] if config.get("data_name") == "manifest" else {}
    if not (manifest := Path(data.get("path") or "")).is_file():
        return {}
    columns, encoding = data.get("columns") or {}, data.get("encoding", "utf-8")
    rows = read_mapped_table(manifest, EVENT_COLUMNS, columns, encoding).build_rows()
    entries = read_entries(rows, EVENT_COLUMNS, Path(data.get("audio") or manifest.parent), [])
    return {entry.id: entry.clips[0].path for entry in entries if entry.clips}


def _has_id(entry: ManifestEntry) -> bool:
    """Return False if the id is only a row number. A directory's entries have no cells."""
    return "id" in entry.rows[0].values or not entry.rows[0].values


def _is_copy(path: Path, clip: FileClip) -> bool:
    """Compare the content, or the file name if either file has been moved."""
    if path.is_file() and clip.path.is_file():
        return FileClip(path).key == clip.key
    return path.name == clip.path.name


def _is_transcribe_output(path: Path, row: Row) -> bool:
    return "kana" in row.values and path.suffix.lower() not in (".csv", ".tsv")
