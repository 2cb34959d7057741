"""Decoding or synthesizing many clips and extracting their features, on all cores."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from itertools import batched, chain
from multiprocessing import parent_process
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from joblib.externals.loky.backend import get_context
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from onocap.audio.io import Clip, RecordedClip, Waveform
from onocap.errors import InputError
from onocap.features.base import FrontEnd

MAX_WORKERS = 16
MIN_CLIPS_FOR_PROCESSES = 3000  # a process takes seconds to start
MAX_BATCH_SAMPLES = 2_560_000  # 160 s: bounds the device memory of CNN14's activations


def extract_all(clips: Sequence[Clip], frontend: FrontEnd) -> Iterator[np.ndarray]:
    """Yield each clip's features in order.

    A front end with weights runs in batches on its device. One without weights costs less than
    the transfer of its input, so for a large corpus it runs in the worker processes.
    """
    worker_count = min(cpu_count(), MAX_WORKERS)
    # The jobs of a parallel sweep use threads, so that they do not each start a process per core.
    allows_processes = worker_count > 1 and parent_process() is None
    if allows_processes and len(clips) >= MIN_CLIPS_FOR_PROCESSES and not frontend.state_dict():
        return _extract_in_processes(clips, frontend, worker_count)
    batches = _batch_equal_lengths(_prefetch_waveforms(clips, frontend, worker_count))
    return chain.from_iterable(map(frontend.extract_batch, batches))


def _read_chunk(clips: Sequence[Clip], frontend: FrontEnd) -> list[Waveform]:
    return [_read_clip(clip, frontend) for clip in clips]


def _read_clip(clip: Clip, frontend: FrontEnd) -> Waveform:
    if frontend.min_dc_offset is not None and isinstance(clip, RecordedClip):
        return clip.read_without_dc(frontend.min_dc_offset)
    return clip.read()


class _ChunkFeatures(Dataset[Any]):
    """Its index is a chunk of clips, so that a worker receives only the clips that it extracts."""

    def __init__(self, frontend: FrontEnd) -> None:
        self.frontend = deepcopy(frontend).cpu()

    def __getitem__(self, clips: Sequence[Clip]) -> list[np.ndarray] | InputError:
        try:
            return [self.frontend.extract(_read_clip(clip, self.frontend)) for clip in clips]
        except InputError as error:
            return error  # `DataLoader` would replace its message with a traceback


def _extract_in_processes(
    clips: Sequence[Clip], frontend: FrontEnd, worker_count: int
) -> Iterator[np.ndarray]:
    """`joblib.Parallel` would restart a worker whenever the synthesizer's caches reach 300 MB."""
    loader = DataLoader(
        _ChunkFeatures(frontend),
        batch_size=None,
        sampler=batched(clips, 64),  # contiguous, because a scene renders both of its clips at once
        num_workers=worker_count,
        collate_fn=copy,  # the default converts arrays to tensors in shared memory
        worker_init_fn=_limit_threads,
        # Unlike spawn, loky does not run `__main__` again, and pickles a notebook's classes.
        multiprocessing_context=get_context("loky"),
        generator=torch.Generator(),  # leaves the global random state unchanged
    )
    for features in loader:
        if isinstance(features, InputError):
            raise features
        yield from features


def _limit_threads(worker_index: int) -> None:
    threadpool_limits(1)


def _prefetch_waveforms(
    clips: Sequence[Clip], frontend: FrontEnd, thread_count: int
) -> Iterator[Waveform]:
    with ThreadPoolExecutor(thread_count) as pool:
        for group in batched(clips, 8 * thread_count):
            chunks = pool.map(lambda chunk: _read_chunk(chunk, frontend), batched(group, 8))
            yield from chain.from_iterable(list(chunks))


def _batch_equal_lengths(waveforms: Iterator[Waveform]) -> Iterator[list[Waveform]]:
    batch: list[Waveform] = []
    for waveform in waveforms:
        is_full = (len(batch) + 1) * len(waveform) > MAX_BATCH_SAMPLES
        if batch and (is_full or len(waveform) != len(batch[0])):
            yield batch
            batch = []
        batch.append(waveform)
    yield batch
