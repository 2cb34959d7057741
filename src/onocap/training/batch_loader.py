"""Tensor batches, in an order that depends only on the seed and the epoch."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onocap.audio.batch import ClipBatch
from onocap.audio.io import Clip
from onocap.features.cache import FeatureCache
from onocap.models.base import IGNORE_INDEX
from onocap.training.spec_augment import SpecAugment

BATCHES_PER_BUCKET = 16  # this many batches are sorted by length together, to reduce padding
MAX_DEVICE_MEMORY_FRACTION = 0.25  # of the free memory; larger feature sets are streamed


class Example(NamedTuple):
    clips: Sequence[Clip]
    targets: list[list[int]]  # from `NeuralModel.encode_targets`


class Batch(NamedTuple):
    clips: ClipBatch
    targets: Tensor  # [B, K, L], padded with IGNORE_INDEX


def load_frames(cache: FeatureCache, device: torch.device) -> Tensor:
    """Return the cache's features on `device` if they fit there, and otherwise memory-mapped."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the map is read-only
        frames = torch.from_numpy(cache.frames)
    if device.type != "cuda":
        return frames
    fits = frames.nbytes < MAX_DEVICE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
    return frames.to(device) if fits else frames


@dataclass
class BatchLoader:
    """Gathers batches on the device that holds the frames. A step never synchronizes a GPU."""

    examples: Sequence[Example]
    cache: FeatureCache
    batch_size: int
    max_frames: int | None = None
    seed: int | None = None  # None gives a fixed order, for validation
    random_time_shift: bool = False  # rotate each clip circularly by a random number of frames
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    frames: Tensor | None = None  # from `load_frames`; loaders of one cache can share it
    spec_augment: SpecAugment | None = None
    fill_values: Tensor = field(default_factory=lambda: torch.zeros(()))  # of masked features

    def __post_init__(self) -> None:
        spans = np.array([[self.cache.spans[c.key] for c in e.clips] for e in self.examples])
        self.starts, self.full_lengths = spans[..., 0], spans[..., 1] - spans[..., 0]  # [N, C]
        self.lengths = self.full_lengths.clip(max=self.max_frames)
        rows = [row for example in self.examples for row in example.targets]
        self.tokens = torch.tensor([*chain.from_iterable(rows), IGNORE_INDEX])
        self.row_counts = np.array([len(example.targets) for example in self.examples])
        has_row = np.arange(self.row_counts.max()) < self.row_counts[:, None]  # [N, K]
        self.token_counts = np.zeros(has_row.shape, int)
        self.token_counts[has_row] = list(map(len, rows))
        self.token_starts = self.token_counts.cumsum().reshape(has_row.shape) - self.token_counts

    def __len__(self) -> int:
        return -(-len(self.examples) // (self.batch_size * self.world_size))

    def __iter__(self) -> Iterator[Batch]:
        frames = load_frames(self.cache, self.device) if self.frames is None else self.frames
        rng = np.random.default_rng([self.seed or 0, self.epoch])
        batches = self._plan_batches(rng)
        order = np.concatenate(batches)
        lengths = self.lengths[order]
        shifts = rng.integers(lengths) if self.random_time_shift else np.zeros_like(lengths)
        # One upload per epoch. Each step slices these tables.
        clip_table = torch.tensor(np.stack([self.starts[order], lengths, shifts])).to(frames.device)
        token_table = torch.tensor(np.stack([self.token_starts[order], self.token_counts[order]]))
        token_table, tokens = token_table.to(self.device), self.tokens.to(self.device)
        if self.spec_augment:
            masks = self.spec_augment.sample_masks(rng, lengths.min(axis=1), frames.shape[1])
            masks, fill_values = masks.to(self.device), self.fill_values.to(self.device)
        offsets = np.cumsum([0, *map(len, batches)]).tolist()
        limits = int(lengths.max()), self.token_counts.shape[1], int(self.token_counts.max())
        # Every process must take the same number of steps, so the last ones may repeat a batch.
        for position in range(self.rank, len(self) * self.world_size, self.world_size):
            index = position % len(batches)
            rows, indices = slice(offsets[index], offsets[index + 1]), batches[index]
            sizes = lengths[rows], self.row_counts[indices], self.token_counts[indices]
            frame_count, row_count, token_count = map(self._choose_padded_size, sizes, limits)
            clips = self._gather_clips(frames, clip_table[:, rows], lengths[rows], frame_count)
            if self.spec_augment:
                clips = self.spec_augment.apply_masks(clips, masks[rows], fill_values)
            yield Batch(
                clips, _gather_targets(tokens, token_table[:, rows, :row_count], token_count)
            )

    def _plan_batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        count, is_shuffled = len(self.examples), self.seed is not None
        order = rng.permutation(count) if is_shuffled else np.arange(count)
        batches = []
        for bucket in _split_indices(order, self.batch_size * BATCHES_PER_BUCKET):
            by_length = np.argsort(self.full_lengths[bucket].max(axis=1), kind="stable")
            batches += _split_indices(bucket[by_length], self.batch_size)
        return [batches[i] for i in rng.permutation(len(batches))] if is_shuffled else batches

    def _choose_padded_size(self, sizes: np.ndarray, limit: int) -> int:
        """On CUDA, use few distinct sizes, because each batch shape needs its own graph."""
        size = max(int(sizes.max()), 1)
        return size if self.device.type == "cpu" else round_up_size(size, max(limit, 1))

    def _gather_clips(
        self, frames: Tensor, table: Tensor, lengths: np.ndarray, frame_count: int
    ) -> ClipBatch:
        starts, device_lengths, shifts = table[..., None]
        time = torch.arange(frame_count, device=frames.device)
        indices = (time + shifts).remainder_(device_lengths).add_(starts)  # [B, C, T]
        features = frames.index_select(0, indices.flatten()).unflatten(0, indices.shape)
        mask = None
        if lengths.min() < frame_count:
            mask = time < device_lengths
            features, mask = features.mul_(mask[..., None]), self._transfer(mask)
        return ClipBatch(self._transfer(features).float(), torch.from_numpy(lengths), mask)

    def _transfer(self, tensor: Tensor) -> Tensor:
        if tensor.is_cpu and self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


def round_up_size(size: int, limit: int) -> int:
    """Round `size` up to `limit` times a power of 0.75, or to at least 32 within `limit`."""
    while (smaller := limit * 3 // 4) >= max(size, 32):
        limit = smaller
    return limit


def _gather_targets(tokens: Tensor, table: Tensor, token_count: int) -> Tensor:
    starts, counts = table[..., None]
    positions = torch.arange(token_count, device=tokens.device)
    return tokens[torch.where(positions < counts, starts + positions, -1)]  # the last is padding


def _split_indices(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(indices, range(size, len(indices), size))
