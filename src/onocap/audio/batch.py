"""Features of clips of unequal length, padded into one tensor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass
class ClipBatch:
    """B items of C clips each: two for a pair, one for an event."""

    features: Tensor  # [B, C, T, F]
    lengths: Tensor  # [B, C]; stays on the CPU, so that reading it never synchronizes a GPU
    mask: Tensor | None = None  # the cached result of `valid`

    @classmethod
    def pad(cls, items: Sequence[Sequence[np.ndarray]]) -> "ClipBatch":
        lengths = np.array([[len(clip) for clip in clips] for clips in items])
        first = items[0][0]
        features = np.zeros((*lengths.shape, lengths.max(), first.shape[1]), first.dtype)
        for row, clips in zip(features, items, strict=True):
            for padded, clip in zip(row, clips, strict=True):
                padded[: len(clip)] = clip
        return cls(torch.from_numpy(features).float(), torch.from_numpy(lengths))

    def to(self, device: torch.device) -> "ClipBatch":
        mask = None if self.mask is None else self.mask.to(device)
        return ClipBatch(self.features.to(device), self.lengths, mask)

    def valid(self) -> Tensor | None:
        """Return a mask [B, C, T] that is false for padding, or None if there is no padding."""
        frame_count = self.features.shape[2]
        if self.mask is None and int(self.lengths.min()) < frame_count:
            mask = torch.arange(frame_count) < self.lengths[..., None]
            self.mask = mask.to(self.features.device)
        return self.mask


def apply_mask(values: Tensor, valid: Tensor | None) -> Tensor:
    """Set the padding of `values` [..., T, F] to zero."""
    return values if valid is None else values * valid[..., None]
