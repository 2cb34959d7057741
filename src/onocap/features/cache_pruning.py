"""The size limit of the feature cache: least recently used stores are deleted, unless leased.

A lease is a file lock, so the operating system releases it when its process ends.
"""

import os
import re
import uuid
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from onocap.errors import InputError

LIMIT_VARIABLE = "ONOCAP_FEATURE_CACHE_GB"
DEFAULT_LIMIT_GB = 20
# A store's data or index, or a temporary file of either. Earlier releases used a single hash.
_STORE_FILE = re.compile(r"(\.\w{8}\.)?(?P<name>[0-9a-f]{24}(-[0-9a-f]{24})?)\.(f16|json)")


def get_max_bytes() -> float:
    value = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if float(value) >= 0:
            return float(value) * 1e9
    raise InputError(f"{LIMIT_VARIABLE}={value}: must be a number of gigabytes, at least 0")


def acquire_lease(path: Path) -> FileLock:
    """Protect the store at `path` from pruning, until the result is garbage collected."""
    lease = FileLock(path.with_suffix(f".{uuid.uuid4().hex}.lease"), thread_local=False)
    with _get_pruning_lock(path.parent):
        lease.acquire()
    return lease


def prune_stores(directory: Path, max_bytes: float, obsolete_names: Collection[str] = ()) -> None:
    """Delete the obsolete stores, and then the least recently used down to `max_bytes`."""
    with _get_pruning_lock(directory):
        leased_names = _find_leased_names(directory)
        stores: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
        for path in directory.iterdir():
            if match := _STORE_FILE.fullmatch(path.name):
                with suppress(FileNotFoundError):  # its writer renamed it
                    stores[match["name"]][path] = path.stat()
        total_bytes = sum(stat.st_size for files in stores.values() for stat in files.values())

        def get_priority(name: str) -> tuple[bool, int]:
            return name not in obsolete_names, max(s.st_mtime_ns for s in stores[name].values())

        for name in sorted(stores.keys() - leased_names, key=get_priority):
            if total_bytes <= max_bytes and name not in obsolete_names:
                break
            for path, stat in stores[name].items():
                with suppress(PermissionError):  # another user's file
                    path.unlink(missing_ok=True)
                    total_bytes -= stat.st_size


def _find_leased_names(directory: Path) -> set[str]:
    """Return the names of the stores in use, and delete the files of released leases."""
    names = set()
    for path in directory.glob("*.lease"):
        try:
            with FileLock(path, blocking=False):
                pass
            path.unlink(missing_ok=True)
        except (Timeout, PermissionError):
            names.add(path.name.partition(".")[0])
    return names


def _get_pruning_lock(directory: Path) -> FileLock:
    return FileLock(directory / "pruning.lock")
