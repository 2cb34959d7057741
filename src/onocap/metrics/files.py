"""Reading predictions and references: tables, DCASE task 6's CSV files, and COCO's JSON files."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from onocap.errors import InputError
from onocap.metrics.items import Item, normalize_category, parse_texts
from onocap.tables import create_row, parse_table, read_text

_CANDIDATE_COLUMNS = ("candidate", "caption_predicted", "prediction", "predicted_caption")
_REFERENCE_COLUMN = re.compile(
    r"(?:(?:first|second|third|fourth|fifth|alt|alternative|extra|other)_)?"
    r"(?:ref(?:erence)?s?|captions?)(?:_(?:reference|caption|text)s?)?"
    r"(?:[_.#(\[]*\d+[)\]]?(?:_text)?|_(?:[a-z]|one|two|three|four|five|alt))?(?:\.\d+)?"
)
# In order of precedence. Where COCO's `image_id` or `audio_id` exists, `id` numbers the captions.
_ID_COLUMNS = ("image_id", "audio_id", "id", "file_name", "filename", "fname", "youtube_id", "key")

type Key = tuple[str, str | None]  # an id and a category


class _Record(NamedTuple):
    location: str
    values: dict[str, Any]

    def get_field(self, column: str) -> str | None:
        value = self.values.get(column)
        if isinstance(value, float) and value.is_integer():  # pandas writes the id 1 as 1.0
            value = int(value)
        # NFC, because macOS lists file names with decomposed accents.
        return None if value is None else unicodedata.normalize("NFC", str(value)).strip() or None


def read_items(path: Path, encoding: str = "utf-8", references: Path | None = None) -> list[Item]:
    """Read a prediction file or a run directory, with its own references or with `references`."""
    if references is not None:
        return _join_files(path, references, encoding)
    items: dict[Key, Item] = {}
    for index, record in enumerate(_read_records(path, (*_CANDIDATE_COLUMNS, "caption"), encoding)):
        with _locate_errors(record):
            if record.values.keys().isdisjoint(_CANDIDATE_COLUMNS):
                raise InputError(
                    "missing column candidate or caption_predicted; "
                    "if `caption` is the prediction, name its references with --references FILE"
                )
            item_id = record.get_field("id") or record.get_field("file_name") or str(index + 1)
            item = _create_item(item_id, record, [record], _get_references(record))
            key = item.id, normalize_category(item.category)
            if previous := items.get(key):
                if previous.candidate != item.candidate:
                    raise InputError(f"id {item.id} is repeated with a different candidate")
                item = replace(previous, references=previous.references + item.references)
            items[key] = item
    return list(items.values())


def _join_files(path: Path, references_path: Path, encoding: str) -> list[Item]:
    predictions = _read_records(path, (*_CANDIDATE_COLUMNS, "caption"), encoding)
    references = _read_records(references_path, _ID_COLUMNS, encoding)
    id_columns = [_get_id_columns(records[0]) for records in (predictions, references)]
    common_columns = [column for column in id_columns[0] if column in id_columns[1]]
    has_categories = all(records[0].get_field("category") for records in (predictions, references))
    predictions_by_key, references_by_key = (
        _group_records(records, (common_columns or columns)[0], has_categories)
        for records, columns in zip((predictions, references), id_columns, strict=True)
    )
    for first, *repeats in predictions_by_key.values():
        if repeats:
            duplicate_id = first.get_field((common_columns or id_columns[0])[0])
            raise InputError(f"{repeats[0].location}: duplicate prediction for id {duplicate_id}")
    problems = [
        *_describe_unmatched(predictions_by_key, references_by_key, "reference", references_path),
        *_describe_unmatched(references_by_key, predictions_by_key, "prediction", path),
    ]
    if problems:
        raise InputError("; ".join(problems))
    items = []
    for key, [prediction] in predictions_by_key.items():
        texts = _merge_references(key[0], references_by_key[key])
        with _locate_errors(prediction):
            items.append(_create_item(key[0], prediction, references_by_key[key], texts))
    return items


def _get_id_columns(record: _Record) -> list[str]:
    columns = [column for column in _ID_COLUMNS if column in record.values]
    if not columns:
        raise InputError(f"{record.location}: missing column {' or '.join(_ID_COLUMNS)} to join by")
    return columns if columns[0] == "id" else [column for column in columns if column != "id"]


def _group_records(
    records: Sequence[_Record], id_column: str, has_categories: bool
) -> dict[Key, list[_Record]]:
    groups: dict[Key, list[_Record]] = {}
    for record in records:
        if (item_id := record.get_field(id_column)) is None:
            raise InputError(f"{record.location}: {id_column} is empty")
        category = normalize_category(record.get_field("category")) if has_categories else None
        groups.setdefault((item_id, category), []).append(record)
    return groups


def _describe_unmatched(
    expected: dict[Key, Any], actual: dict[Key, Any], noun: str, path: Path
) -> Iterator[str]:
    if names := ["/".join(filter(None, key)) for key in expected if key not in actual]:
        examples = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
        yield f"{path} has no {noun} for {len(names)} of {len(expected)} ids: {examples}"


def _merge_references(item_id: str, records: Sequence[_Record]) -> list[str]:
    """Return the references of one row, or of several rows with one reference each, as in COCO."""
    texts: list[str] = []
    for record in records:
        with _locate_errors(record):
            row_texts = _get_references(record)
            Item(item_id, "", tuple(row_texts))  # validates them, with this record's location
            if texts and len(texts) + len(row_texts) > len(records):
                raise InputError(f"duplicate id {item_id} in a file with several references a row")
            categories = {normalize_category(r.get_field("category")) for r in (record, records[0])}
            if len(categories) > 1:
                raise InputError(f"id {item_id} has several categories; the predictions have none")
            texts += row_texts
    return texts


def _create_item(
    item_id: str, prediction: _Record, references: Sequence[_Record], texts: Sequence[str]
) -> Item:
    columns = [name for name in (*_CANDIDATE_COLUMNS, "caption") if name in prediction.values]
    candidates = [prediction.values[columns[0]]]
    with suppress(InputError):  # a model may generate any text, such as an unclosed bracket
        candidates = parse_texts(candidates[0], columns[0])
    if len(candidates) != 1:
        raise InputError(f"{columns[0]} has {len(candidates)} captions; expected one")
    category, group = (
        prediction.get_field(name) or references[0].get_field(name)
        for name in ("category", "group")
    )
    return Item(item_id, candidates[0], tuple(texts), category, group)


def _get_references(record: _Record) -> list[str]:
    columns = list(filter(_REFERENCE_COLUMN.fullmatch, record.values))
    if any(column.startswith("ref") for column in columns) and "caption" in columns:
        columns.remove("caption")  # it could be a copy of the candidate
    if not columns:
        raise InputError(
            "missing column references or reference_1 or caption_1, and no --references FILE "
            f"has them; the columns are {', '.join(record.values):.200}"
        )
    # A table has blank cells where an item has fewer references.
    cells = {column: record.values[column] for column in columns if record.values[column]}
    return [text for column, cell in cells.items() for text in parse_texts(cell, column)]


def _read_records(path: Path, columns: Sequence[str], encoding: str) -> list[_Record]:
    """Read a table or a JSON document in which each record has one of `columns`."""
    path = path / "predictions.jsonl" if path.is_dir() else path
    text, required = read_text(path, encoding), ["|".join(columns)]
    if (objects := _parse_json_document(path, text)) is None:
        rows = parse_table(path, text, required)
        return [_Record(f"{path}, line {row.line}", row.values) for row in rows]
    if not objects:
        raise InputError(f"{path} has no rows")
    records = []
    for index, value in enumerate(objects, start=1):
        location = f"{path}, entry {index}"
        if not isinstance(value, dict):
            raise InputError(f"{location}: expected a JSON object, got {value!r:.40}")
        records.append(_Record(location, create_row(location, index, value, required).values))
    return records


def _parse_json_document(path: Path, text: str) -> list[Any] | None:
    """Return the records of an array, COCO annotations or an object by id; None for a table."""
    if not re.match(r'\s*(\{|\[\s*[]["{])', text):
        return None
    try:
        document = json.loads(text, parse_constant=lambda _: None)  # NaN becomes null
    except (ValueError, RecursionError) as error:
        if re.match(r"\s*\{.*\}\s*\n", text):  # JSON Lines
            return None
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if isinstance(document, list):
        return document
    if isinstance(annotations := document.get("annotations"), list):
        return _add_file_names(annotations, document.get("images"))
    if not {*_ID_COLUMNS, *_CANDIDATE_COLUMNS}.isdisjoint(map(str.lower, document)):
        return [document] if "\n" in text.strip() else None
    return [  # pycocoevalcap's {id: [caption, ...]}, in which a caption may be {"caption": ...}
        {"id": key, "caption": entry.get("caption") if isinstance(entry, dict) else entry}
        for key, entries in document.items()
        for entry in (entries if isinstance(entries, list) else [entries])
    ]


def _add_file_names(annotations: list[Any], images: Any) -> list[Any]:
    """Copy `file_name` from COCO's `images` to `annotations`, so that a table can join by it."""
    with suppress(KeyError, TypeError):
        names = {image["id"]: image["file_name"] for image in images}
        return [{"file_name": names[entry["image_id"]], **entry} for entry in annotations]
    return annotations


@contextmanager
def _locate_errors(record: _Record) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{record.location}: {error}") from None
