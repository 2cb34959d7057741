"""Reading and writing user-supplied tables: spreadsheet CSV, TSV and JSON Lines."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from onocap.errors import InputError
from onocap.storage import write_json_lines, write_text

MAX_BYTES = 256 * 2**20
MAX_LINES = 2_000_000
MAX_CELLS = 20_000_000
MAX_LABEL_CHARACTERS = 5000  # of a caption or an onomatopoeia
MAX_TITLE_LINES = 20
# Tab wins ties, so commas and semicolons are not delimiters in a single-column file.
_DELIMITERS = "\t,;"
_JSON_SUFFIXES = (".jsonl", ".json")
# Text that a spreadsheet evaluates. Leading apostrophes match too, so escaping is reversible.
_FORMULA_PREFIX = re.compile(r"'*\s*[-=+@]")


@dataclass(frozen=True)
class Row:
    line: int
    values: dict[str, Any]

    def get_text(self, column: str) -> str:
        value = self.values.get(column)
        return "" if value is None else str(value).strip()


def resolve_audio_path(directory: Path, path_text: str) -> Path:
    """Resolve `path_text`, which may contain backslashes or `~`, relative to `directory`."""
    path = path_text.replace("\\", "/")
    return directory / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on "~a.wav")


def format_audio_path(directory: Path, path: Path) -> str:
    """Format `path` for a table in `directory`; the inverse of `resolve_audio_path`."""
    directory, path = directory.absolute(), path.absolute()
    if ".." in path.parts or not path.is_relative_to(directory):
        # The OS resolves symlinks before "..", so such a path must start at the real directory.
        directory, path = directory.resolve(), path.parent.resolve() / path.name
    is_same_drive = directory.anchor == path.anchor
    path_text = (Path(os.path.relpath(path, directory)) if is_same_drive else path).as_posix()
    needs_prefix = _FORMULA_PREFIX.match(path_text) or path_text[0] in "~ "
    return f"./{path_text}" if needs_prefix else path_text


def format_csv(rows: Iterable[Iterable[Any]], delimiter: str = ",") -> str:
    """Return CSV text. Formulas are escaped with an apostrophe, which `read_table` removes."""
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(map(_escape_formula, row) for row in rows)
    return file.getvalue()


def check_output_path(path: Path, force: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a directory; expected a file, such as {path / 'manifest.csv'}")
    if path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise InputError(f"{path}: expected a file name that ends in .csv, .tsv or .jsonl")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write JSON Lines, TSV or CSV according to the suffix, with the union of all columns."""
    if path.suffix.lower() in _JSON_SUFFIXES:
        write_json_lines(path, rows)
        return
    columns = list(dict.fromkeys(column for row in rows for column in row))
    for column in columns:
        if any(isinstance(row.get(column), list | dict) for row in rows):
            raise InputError(f"{path}: column {column} contains lists or objects; write .jsonl")
    cells = [[row.get(column) for column in columns] for row in rows]
    text = format_csv([columns, *cells], "\t" if path.suffix.lower() == ".tsv" else ",")
    if surrogate := re.search(".{0,60}[\ud800-\udfff]", text):
        raise InputError(f"{path}: {surrogate[0]!a} is not UTF-8; rename the file or write .jsonl")
    write_text(path, text)


def read_table(path: Path, required: Sequence[str], encoding: str = "utf-8") -> list[Row]:
    """Return the rows of `path`, with column names normalized to snake_case.

    The header is the first line that contains the `required` columns; "a|b" accepts either.
    """
    return parse_table(path, read_text(path, encoding), required)


def parse_table(path: Path, text: str, required: Sequence[str]) -> list[Row]:
    """Parse `text`, the content of `path`, as `read_table` does."""
    is_json = path.suffix.lower() in _JSON_SUFFIXES or text.lstrip().startswith("{")
    rows = list((_parse_json_rows if is_json else _parse_csv_rows)(path, text, required))
    if not rows:
        raise InputError(f"{path} has no rows")
    return rows


def read_text(path: Path, encoding: str) -> str:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} is not a file")
    size_error = InputError(
        f"{path} is larger than {MAX_BYTES >> 20} MiB or {MAX_LINES} lines, the limits for a table"
    )
    if path.stat().st_size > MAX_BYTES:
        raise size_error
    encoding_error = InputError(
        f"{path} is not {encoding} text. Save it as UTF-8 CSV, or set the `encoding` option: "
        "cp932 reads Shift-JIS from Japanese Excel, cp1252 Western Excel, utf-16 'Unicode text'"
    )
    try:
        with path.open(encoding=encoding) as file:
            text = file.read(MAX_BYTES + 1)  # a pipe has no size, and may be infinite
    except UnicodeError:
        raise encoding_error from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8 or cp932") from None
    if len(text) > MAX_BYTES or text.count("\n") > MAX_LINES:
        raise size_error
    if "\0" in text:
        raise encoding_error
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text.lstrip("\ufeff")


def _parse_json_rows(path: Path, text: str, required: Sequence[str]) -> Iterator[Row]:
    # Not splitlines(): JSON strings may contain unescaped line separators such as U+2028.
    for line, line_text in enumerate(text.split("\n"), start=1):
        if not line_text.strip():
            continue
        location = f"{path}, line {line}"
        try:
            record = json.loads(line_text, parse_constant=lambda _: None)  # NaN becomes null
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{location}: expected one JSON object per line ({reason})") from None
        if not isinstance(record, dict):
            raise InputError(f"{location}: expected one JSON object per line")
        yield create_row(location, line, record, required)


def create_row(location: str, line: int, record: dict[str, Any], required: Sequence[str]) -> Row:
    """Convert a JSON object. `location` prefixes the error for a missing `required` column."""
    columns = [normalize_column_name(key) for key in record]
    _check_columns(location, columns, required)
    values = dict(zip(columns, record.values(), strict=True))
    if isinstance(values.get("id"), int | float):
        values["id"] = str(values["id"])
    return Row(line, values)


def _parse_csv_rows(path: Path, text: str, required: Sequence[str]) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    start, delimiter = _find_header(lines, required)
    records = _parse_records(path, lines, start, delimiter)
    header_line, header = next(records, (start + 1, []))
    columns = [normalize_column_name(cell) for cell in header]
    _check_columns(f"{path}, line {header_line}", columns, required)
    if len(columns) * len(lines) > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_CELLS} cells, the limit for a table")
    for line, cells in records:
        if len(cells) > len(columns):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {len(columns)}. "
                f"Put double quotes around a cell that contains {delimiter!r}"
            )
        if cells != header:  # concatenated files repeat their header
            fields = enumerate(zip_longest(columns, cells, fillvalue=""), start=1)
            values = {name or f"unnamed_{i}": cell for i, (name, cell) in fields if name or cell}
            yield Row(line, values)


def _find_header(lines: Sequence[str], required: Sequence[str]) -> tuple[int, str]:
    """Return the earliest line index, and the delimiter, that match most `required` columns."""

    def score_candidate(candidate: tuple[int, str]) -> tuple[int, bool, int, int]:
        index, delimiter = candidate
        cells = lines[index][: csv.field_size_limit()].split(delimiter)
        names = (normalize_column_name(cell.strip().strip('"')) for cell in cells)
        columns = [name for name in names if name]
        is_valid = bool(columns) and not lines[index].startswith("sep=")
        return -len(_find_missing_columns(required, columns)), is_valid, -index, len(columns)

    indices = range(min(len(lines), MAX_TITLE_LINES + 1))
    return max(product(indices, _DELIMITERS), key=score_candidate)


def _parse_records(
    path: Path, lines: Sequence[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of non-blank records, without trailing blanks."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for record in reader:
            cells = [_unescape_formula(cell.strip()) for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        cause = "a cell is too long, or " if "limit" in str(error) else ""
        raise InputError(
            f"{path}, line {line}: {cause}a quote is not closed where its cell ends ({error}). "
            'Inside a quoted cell, write a quote as ""'
        ) from None


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA_PREFIX.match(cell) else cell


def normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_missing_columns(required: Sequence[str], columns: Sequence[str]) -> list[str]:
    return [names for names in required if set(names.split("|")).isdisjoint(columns)]


def _check_columns(location: str, columns: Sequence[str], required: Sequence[str]) -> None:
    if missing := _find_missing_columns(required, columns):
        expected, actual = ", ".join(missing).replace("|", " or "), ", ".join(columns)
        raise InputError(f"{location}: missing column {expected}; the columns are {actual:.200}")
    if duplicates := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise InputError(f"{location}: more than one column is named {', '.join(duplicates)}")
