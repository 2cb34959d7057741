"""The cache directory, atomic file writes, JSON I/O and hashing."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from onocap.errors import InputError


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name` of `ONOCAP_CACHE` or of the user's cache."""
    directory = Path(os.environ.get("ONOCAP_CACHE") or user_cache_path("onocap")) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())  # a network file system may report ENOSPC only here
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files of killed writers of `path`. Call this under a write lock."""
    for temporary_path in path.parent.glob(f".*.{path.name}"):
        temporary_path.unlink()


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        # Surrogates from a non-UTF-8 file name become escapes that JSON decodes losslessly.
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is corrupt: invalid JSON ({error})") from None


def compute_hash(*parts: object) -> str:
    """Return a 24-digit hash of `repr(parts)`. Hashes are stored, so it must never change."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def compute_file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def compute_source_hash() -> str:
    """Hash the source, for run metadata and table run reuse. Data keys use explicit versions."""
    return compute_hash(*map(compute_file_hash, sorted(Path(__file__).parent.rglob("*.py"))))
