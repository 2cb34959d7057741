"""The SQLite database of one study: its settings, its items and an append-only answer log."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from onocap.errors import InputError, raise_if_errors
from onocap.storage import compute_hash
from onocap.tables import format_audio_path

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"onoc")

_SCHEMA = (
    "CREATE TABLE study (task TEXT NOT NULL, settings TEXT NOT NULL, inputs TEXT NOT NULL)",
    """CREATE TABLE items (
        position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, id TEXT NOT NULL UNIQUE,
        clips TEXT NOT NULL, columns TEXT NOT NULL, words TEXT NOT NULL)""",
    """CREATE TABLE answers (
        number INTEGER PRIMARY KEY, person TEXT NOT NULL, item TEXT NOT NULL,
        question TEXT NOT NULL, answer TEXT NOT NULL, time TEXT DEFAULT CURRENT_TIMESTAMP)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

Answer = dict[str, Any]


@dataclass(frozen=True)
class AnnotationItem:
    key: str  # hash of the id and the audio content; the opaque identifier that clients use
    id: str
    clips: Mapping[str, Path]  # by manifest column name
    columns: Mapping[str, Any]  # the remaining manifest cells, copied to the export
    words: Mapping[str, Any] = field(default_factory=dict)  # to vet or judge; task-specific


@dataclass(frozen=True)
class Study:
    """A task name with its settings and items."""

    task: str
    settings: Mapping[str, Any]
    items: Sequence[AnnotationItem]
    inputs: Sequence[Path]  # source paths, which an export must not overwrite


class Assignment(NamedTuple):
    """One question about one item, assigned to one annotator."""

    annotator: str
    item_key: str
    question: str


@dataclass(frozen=True)
class Database:
    """Paths are stored relative to the file, so that it can be moved with its audio."""

    path: Path

    @property
    def study_id(self) -> str:
        """Distinguishes studies that are served at the same URL."""
        return compute_hash(str(self.path.resolve()))

    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def save_study(self, study: Study) -> None:
        """Create or update the database. Raise InputError if an answered item has changed."""
        with self._transaction(create=True) as connection:
            if row := connection.execute("SELECT task FROM study").fetchone():
                self._check_update(connection, row[0], study)
            connection.execute("DELETE FROM study")
            connection.execute("DELETE FROM items")
            inputs = [self._make_relative(path) for path in study.inputs]
            row = study.task, _dump_json(study.settings), _dump_json(inputs)
            connection.execute("INSERT INTO study VALUES (?, ?, ?)", row)
            for item in study.items:
                clips = {column: self._make_relative(path) for column, path in item.clips.items()}
                row = item.key, item.id, *map(_dump_json, (clips, item.columns, item.words))
                connection.execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def read(self) -> tuple[Study, dict[Assignment, Answer]]:
        """Return the study and each assignment's latest answer, ordered by its first answer."""
        with self._transaction() as connection:
            task, settings, inputs = connection.execute("SELECT * FROM study").fetchone()
            items = []
            for _, key, id, *cells in connection.execute("SELECT * FROM items ORDER BY position"):
                stored_clips, columns, words = map(json.loads, cells)
                clips = {column: self._make_absolute(path) for column, path in stored_clips.items()}
                items.append(AnnotationItem(key, id, clips, columns, words))
            query = "SELECT person, item, question, answer FROM answers ORDER BY number"
            rows = connection.execute(query)
            answers = {Assignment(*fields): json.loads(answer) for *fields, answer in rows}
        paths = [self._make_absolute(path) for path in json.loads(inputs)]
        return Study(task, json.loads(settings), items, paths), answers

    def add_answer(self, assignment: Assignment, answer: Answer) -> None:
        """Append and commit `answer`. Earlier answers to `assignment` remain in the log."""
        statement = "INSERT INTO answers (person, item, question, answer) VALUES (?, ?, ?, ?)"
        with self._transaction() as connection:
            connection.execute(statement, (*assignment, _dump_json(answer)))

    def _check_update(self, connection: sqlite3.Connection, task: str, study: Study) -> None:
        if task != study.task:
            raise InputError(f"{self.path} belongs to `onocap label {task}`: use another --db")
        new_items = {item.id: item for item in study.items}
        errors = []
        query = "SELECT key, id, words FROM items WHERE key IN (SELECT item FROM answers)"
        for key, id, words in connection.execute(query):
            if id not in new_items:
                errors.append(f"{id} is missing from the input")
            elif new_items[id].key != key:
                errors.append(f"{id} has different audio")
            elif new_items[id].words != json.loads(words):
                errors.append(f"{id} has different words")
        raise_if_errors(
            f"{self.path} contains answers for items that have changed. Restore the items, "
            "resume the stored study with `onocap label serve`, or use another --db",
            errors,
        )

    @contextmanager
    def _transaction(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        if not create and not self.path.is_file():
            raise InputError(f"{self.path}: no such label database")
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
                connection.execute("BEGIN IMMEDIATE" if create else "BEGIN")
                if create and not connection.execute("SELECT * FROM sqlite_master").fetchone():
                    for statement in _SCHEMA:
                        connection.execute(statement)
                self._check_format(connection)
                yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: cannot be used as a label database ({error})") from None

    def _check_format(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise InputError(f"{self.path} is not an `onocap label` database")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            expected = f"expected at most {FORMAT_VERSION}: upgrade onocap"
            raise InputError(f"{self.path} has format version {version}, {expected}")

    def _make_relative(self, path: Path) -> str:
        return format_audio_path(self.path.resolve().parent, path)

    def _make_absolute(self, stored_path: str) -> Path:
        return Path(os.path.normpath(self.path.resolve().parent / stored_path))


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
