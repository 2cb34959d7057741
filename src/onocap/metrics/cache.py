"""A persistent cache for the results of the Java programs and Sentence-BERT."""

import json
import logging
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from onocap.storage import compute_hash, get_cache_directory

log = logging.getLogger(__name__)

# Increment when a change to a caller of `compute_cached`, or to spice.js, changes its results.
CACHE_VERSION = 1


def compute_cached[Input: Hashable](
    settings: object, inputs: Iterable[Input], compute: Callable[[list[Input]], Sequence[Any]]
) -> dict[Input, Any]:
    """Return the result for each input. `compute` runs at most once, on the distinct misses."""
    keys = {value: compute_hash(CACHE_VERSION, settings, value) for value in inputs}
    results = {}
    with _ignore_cache_errors():
        results = _load_results(keys.values())
    if misses := [value for value, key in keys.items() if key not in results]:
        computed = dict(zip((keys[value] for value in misses), compute(misses), strict=True))
        with _ignore_cache_errors():
            _save_results({key: json.dumps(result) for key, result in computed.items()})
        results |= computed
    return {value: results[key] for value, key in keys.items()}


def _load_results(keys: Iterable[str]) -> dict[str, Any]:
    results = {}
    with _open_database() as database:
        for key in keys:
            rows = database.execute("SELECT value, checksum FROM results WHERE key = ?", [key])
            for value, checksum in rows:
                if checksum == compute_hash(key, value):  # SQLite does not detect a flipped bit
                    results[key] = json.loads(value)
    return results


def _save_results(serialized: dict[str, str]) -> None:
    with _open_database() as database:
        rows = [(key, value, compute_hash(key, value)) for key, value in serialized.items()]
        database.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    path = get_cache_directory("scores") / "results.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS results(key PRIMARY KEY, value, checksum)")
            yield database
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # corrupt, rather than locked or full
            path.unlink(missing_ok=True)
        raise


@contextmanager
def _ignore_cache_errors() -> Iterator[None]:
    """Log a warning, and continue, if the cache is corrupt, full or read-only."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        log.warning("Continuing without the score cache: %s", error)
