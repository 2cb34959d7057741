"""Applying a function to many items, in padded batches of similar length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from onocap.audio.batch import ClipBatch

MAX_BATCH_FRAMES = 20_000
MAX_BATCH_SIZE = 128

Features = Sequence[np.ndarray]  # of one item's clips


def map_batches[T](
    function: Callable[..., list[T]], items: Sequence[Features], device: torch.device, *args: Any
) -> list[T]:
    """Return the output of `function(clips, *args)` for each item, in the order of `items`."""
    lengths = [max(map(len, item)) for item in items]
    remaining = sorted(range(len(items)), key=lengths.__getitem__)
    outputs: dict[int, T] = {}
    while remaining:
        size = min(max(MAX_BATCH_FRAMES // lengths[remaining[-1]], 1), MAX_BATCH_SIZE)
        remaining, batch = remaining[:-size], remaining[-size:]
        clips = ClipBatch.pad([items[index] for index in batch]).to(device)
        outputs |= zip(batch, function(clips, *args), strict=True)
    return [outputs[index] for index in range(len(items))]
