"""Mapping a manifest's own column names to the fields that onocap reads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onocap.config_validation import format_unknown_key
from onocap.data.items import CAPTION, EVENT_TARGET_NAMES
from onocap.errors import InputError
from onocap.tables import Row, normalize_column_name, read_table
from onocap.text.templates import CATEGORIES

type ColumnMapping = Mapping[str, str | None]  # field -> column name; None disables the field

STRUCTURE_FIELDS = ("id", "before", "after", "audio", "split", "source")
TARGET_FIELDS = (*CATEGORIES, CAPTION, *EVENT_TARGET_NAMES)
METADATA_COLUMNS = ("machine", "listener")  # written by `data pair` and `label export`


@dataclass(frozen=True)
class MappedTable:
    """A table, and the columns of each field that is present. Only a target has several."""

    original_rows: Sequence[Row]
    columns: Sequence[str]
    columns_by_field: Mapping[str, Sequence[str]]

    def build_rows(self) -> list[Row]:
        """Return the rows, keyed by field. Columns with other names are kept."""
        return [Row(row.line, self._map_values(row.values)) for row in self.original_rows]

    def find_unrecognized_columns(self) -> list[str]:
        known = {*METADATA_COLUMNS, *(c for group in self.columns_by_field.values() for c in group)}
        return [column for column in self.columns if column not in known]

    def _map_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        mapped = {c: v for c, v in values.items() if c not in STRUCTURE_FIELDS + TARGET_FIELDS}
        for field, columns in self.columns_by_field.items():
            cells = [values[column] for column in columns if column in values]
            if len(cells) > 1:  # a JSON cell may itself list references
                mapped[field] = [x for c in cells for x in (c if isinstance(c, list) else [c])]
            elif cells:
                mapped[field] = cells[0]
        return mapped


def read_mapped_table(
    path: Path,
    required: Sequence[str],
    mapping: ColumnMapping,
    encoding: str,
    target_names: Sequence[str] = (),
    merge_numbered: bool = True,
) -> MappedTable:
    """Read a table that has the `required` fields ("a|b" accepts either) and all mapped columns.

    With `merge_numbered`, the columns NAME_1, NAME_2 and so on are references of the target NAME.
    """
    names = _resolve_names(mapping, [*STRUCTURE_FIELDS, *TARGET_FIELDS, *target_names])
    alternatives = ["|".join(names[f] for f in text.split("|") if f in names) for text in required]
    if "" in alternatives:
        raise InputError(f"the column mapping disables {required[alternatives.index('')]}")
    rows = read_table(path, alternatives, encoding)
    columns = list(dict.fromkeys(column for row in rows for column in row.values))
    columns_by_field = {}
    for field, name in names.items():
        pattern = re.escape(name)
        if merge_numbered and field not in STRUCTURE_FIELDS:  # "." is pandas' suffix for duplicates
            pattern += r"([_.]\d+)?" if name[-1].isdigit() else r"([_.]?\d+)?"
        other_names = set(names.values()) - {name}
        if matches := [c for c in columns if re.fullmatch(pattern, c) and c not in other_names]:
            columns_by_field[field] = matches
    expected = [*target_names, *(field for field, name in names.items() if name != field)]
    if missing := [names.get(f, f) for f in dict.fromkeys(expected) if f not in columns_by_field]:
        message = f"missing column {', '.join(missing)}; the columns are {', '.join(columns):.200}"
        if CAPTION in columns_by_field and set(missing) <= set(CATEGORIES):
            message += ". To train on the caption columns, set category=caption"
        raise InputError(f"{path}: {message}")
    return MappedTable(rows, columns, columns_by_field)


def parse_column_mapping(texts: Iterable[str]) -> dict[str, str | None]:
    """Parse FIELD:COLUMN entries that are separated by commas, with optional braces."""
    mapping: dict[str, str | None] = {}
    for entry in (entry for text in texts for entry in text.strip("{} ").split(",")):
        if not (match := re.fullmatch(r"\s*(\w+)\s*[:=]\s*(\S.*?)\s*", entry)):
            raise InputError(f"--columns: expected FIELD:COLUMN, got {entry!r}")
        mapping[match[1]] = None if match[2] == "null" else match[2].strip("'\"")
    return mapping


def _resolve_names(mapping: ColumnMapping, fields: Sequence[str]) -> dict[str, str]:
    """Return each enabled field's column name."""
    if unknown := [field for field in mapping if field not in fields]:
        raise InputError(format_unknown_key(f"columns.{unknown[0]}", list(dict.fromkeys(fields))))
    names = {field: normalize_column_name(mapping.get(field, field) or "") for field in fields}
    return {field: name for field, name in names.items() if name}
