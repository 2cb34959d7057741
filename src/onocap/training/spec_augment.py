"""The time and frequency masks of SpecAugment (Park et al. 2019), without time warping."""

from typing import Annotated

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from onocap.audio.batch import ClipBatch, apply_mask
from onocap.config_validation import Fraction

MaskCount = Annotated[int, Field(ge=0, le=100)]


class SpecAugment(BaseModel, extra="forbid", frozen=True, strict=True):
    """The clips of a pair share their masks, since different masks would be a change of sound."""

    time_masks: MaskCount = 0
    max_time_fraction: Fraction = 0.1
    frequency_masks: MaskCount = 0
    max_frequency_fraction: Fraction = 0.125

    @property
    def is_enabled(self) -> bool:
        return bool(self.time_masks or self.frequency_masks)

    def sample_masks(
        self, rng: np.random.Generator, frame_counts: np.ndarray, band_count: int
    ) -> Tensor:
        """Return ranges [N, masks, 2]: each item's time masks, then its frequency masks."""
        band_counts = np.full_like(frame_counts, band_count)
        times = _sample_ranges(rng, frame_counts, self.time_masks, self.max_time_fraction)
        bands = _sample_ranges(rng, band_counts, self.frequency_masks, self.max_frequency_fraction)
        return torch.from_numpy(np.concatenate([times, bands], axis=1))

    def apply_masks(self, clips: ClipBatch, masks: Tensor, fill_values: Tensor) -> ClipBatch:
        """Replace the masked features by `fill_values` [F]. This never synchronizes a GPU."""
        times, bands = masks.tensor_split([self.time_masks], dim=1)
        _, _, frame_count, band_count = clips.features.shape
        is_masked = (
            _fill_ranges(times, frame_count)[:, :, None] | _fill_ranges(bands, band_count)[:, None]
        )
        features = torch.where(is_masked[:, None], fill_values, clips.features)
        return ClipBatch(apply_mask(features, clips.mask), clips.lengths, clips.mask)


def _sample_ranges(
    rng: np.random.Generator, sizes: np.ndarray, count: int, max_fraction: float
) -> np.ndarray:
    max_widths = (max_fraction * sizes[:, None]).astype(int)
    widths = rng.integers(max_widths, size=(len(sizes), count), endpoint=True)
    starts = rng.integers(sizes[:, None] - widths, endpoint=True)
    return np.stack([starts, starts + widths], axis=2)


def _fill_ranges(ranges: Tensor, size: int) -> Tensor:
    """Return whether each of `size` positions is in any of `ranges` [B, masks, 2]."""
    positions = torch.arange(size, device=ranges.device)
    return ((ranges[..., :1] <= positions) & (positions < ranges[..., 1:])).any(dim=1)
