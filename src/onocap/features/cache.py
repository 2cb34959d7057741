"""The feature cache: memory-mapped stores, each with the features of many clips."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from onocap.audio.io import Clip
from onocap.features.base import FrontEnd
from onocap.features.cache_pruning import acquire_lease, get_max_bytes, prune_stores
from onocap.features.extraction import extract_all
from onocap.storage import (
    compute_hash,
    get_cache_directory,
    read_json,
    remove_temporary_files,
    write_atomically,
    write_json,
)

# A store serves any subset of at least this fraction of its clips. A smaller subset gets a copy,
# because a whole store is verified, and uploaded to the GPU.
MIN_USED_FRACTION = 0.5


class FeatureCache:
    """`frames` concatenates the features of at least `clips`; `spans` gives their rows by key.

    Only clips that are in no store of this front end are extracted.
    """

    def __init__(self, clips: Iterable[Clip], frontend: FrontEnd) -> None:
        by_key, max_bytes = {clip.key: clip for clip in clips}, get_max_bytes()
        directory, clips_hash = get_cache_directory("features"), compute_hash(sorted(by_key))
        path = directory / f"{frontend.compute_fingerprint()}-{clips_hash}.f16"
        # One of several parallel runs computes. The prefix bounds the number of lock files.
        with FileLock(directory / f"{compute_hash(path.name)[:2]}.lock"):
            store, replaced_names = _Store.open(path), list[str]()
            if store is None or not store.is_intact:
                store, replaced_names = _find_or_write_store(path, by_key, frontend)
        with suppress(PermissionError):  # another user's file
            store.path.touch()
        prune_stores(directory, max_bytes, replaced_names)
        self.path, self.feature_size, self.spans = store.path, store.feature_size, store.spans
        self._lease = store.lease

    def get_features(self, clips: Iterable[Clip]) -> list[np.ndarray]:
        """Return each clip's float16 features [T, F], as views of the file."""
        return [self.frames[slice(*self.spans[clip.key])] for clip in clips]

    @cached_property
    def frames(self) -> np.ndarray:
        return _map_frames(self.path, self.feature_size)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the memory map, which another process opens for itself under this one's lease."""
        return {k: value for k, value in vars(self).items() if k not in ("frames", "_lease")}


@dataclass
class _Store:
    """A file of features, with its index. It is not pruned while this object exists."""

    path: Path
    lease: FileLock
    feature_size: int
    spans: dict[str, list[int]]
    checksum: int

    @classmethod
    def open(cls, path: Path) -> Self | None:
        lease = acquire_lease(path)
        try:
            index = read_json(path.with_suffix(".json"))
            return cls(path, lease, index["width"], dict(index["spans"]), index["checksum"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @classmethod
    def write(cls, path: Path, features_by_key: Iterable[tuple[str, np.ndarray]]) -> Self:
        lease, spans, end = acquire_lease(path), {}, 0
        remove_temporary_files(path)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            for key, features in features_by_key:
                file.write(features.tobytes())
                spans[key] = [end, end := end + len(features)]
        checksum = _compute_checksum(path, size := features.shape[1], spans)
        write_json(path.with_suffix(".json"), {"width": size, "spans": spans, "checksum": checksum})
        return cls(path, lease, size, spans, checksum)

    @cached_property
    def is_intact(self) -> bool:
        try:
            return self.checksum == _compute_checksum(self.path, self.feature_size, self.spans)
        except OSError:
            return False

    def read_features(self, keys: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
        frames = _map_frames(self.path, self.feature_size)
        return ((key, frames[slice(*self.spans[key])]) for key in keys)


def _find_or_write_store(
    path: Path, by_key: Mapping[str, Clip], frontend: FrontEnd
) -> tuple[_Store, list[str]]:
    """Return a store that contains all clips, and the names of the stores that it replaces."""
    fingerprint, missing = path.stem.partition("-")[0], dict(by_key)
    stores = list(filter(None, map(_Store.open, path.parent.glob(f"{fingerprint}-*.f16"))))
    stores.sort(key=lambda store: (-len(by_key.keys() & store.spans.keys()), len(store.spans)))
    sources: list[Iterable[tuple[str, np.ndarray]]] = []
    replaced_names = []
    for store in stores:
        keys = [key for key in store.spans if key in missing]
        if not (keys and store.is_intact):
            continue
        if len(keys) == len(by_key) and len(keys) >= MIN_USED_FRACTION * len(store.spans):
            return store, []
        for key in keys:
            del missing[key]
        # Copy all of the most similar store, if the new one can then serve both sets of clips.
        union_size = len(by_key.keys() | store.spans.keys())
        if not sources and min(len(by_key), len(store.spans)) >= MIN_USED_FRACTION * union_size:
            keys, replaced_names = list(store.spans), [store.path.stem]
        sources.append(store.read_features(keys))
    if missing:
        features = extract_all(list(missing.values()), frontend)
        progress = tqdm(features, "Features", len(missing), unit="clip", disable=None)
        sources.append(zip(missing, progress, strict=True))
    return _Store.write(path, chain(*sources)), replaced_names


def _map_frames(path: Path, feature_size: int) -> np.ndarray:
    return np.asarray(np.memmap(path, np.float16, mode="r")).reshape(-1, feature_size)


def _compute_checksum(path: Path, feature_size: int, spans: dict[str, list[int]]) -> int:
    checksum = zlib.crc32(repr((feature_size, spans)).encode())
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
