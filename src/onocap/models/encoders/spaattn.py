"""SpaAttn: a two-layer CNN computes attention maps that localize the difference of a pair."""

import torch
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch, apply_mask
from onocap.config_validation import BandCount, Size
from onocap.models.base import Heatmap
from onocap.models.encoders.base import ConcatAxis, PairEncoder, compute_difference
from onocap.models.encoders.stem import BAND_STRIDE, TIME_STRIDE, ConvStem, StemType
from onocap.models.transformer import Frames

CPU_CHUNK_PIXELS = 160_000  # time-frequency bins whose hidden channels fit a CPU's cache


class SpatialAttention(PairEncoder):
    """With `stem="conv"` it attends to feature maps, as in Park et al. 2019, not to log-mels."""

    def __init__(
        self,
        bands: BandCount = 64,
        width: Size = 64,
        channels: Size = 16,
        join: ConcatAxis = "time",
        stem: StemType = "linear",
    ) -> None:
        super().__init__(width, join)
        self.stem = ConvStem(bands) if stem == "conv" else None
        self.conv1 = nn.Conv2d(2 * (self.stem.channels if self.stem else 1), channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, 1, 3, padding=1)
        self.projection = nn.Linear(self.stem.output_size if self.stem else bands, width)

    def forward(self, clips: ClipBatch) -> Frames:
        pair, valid = self._compute_feature_maps(clips)
        attended = pair * self.compute_attention(pair, valid)[..., None]
        return self.join(self.projection(attended.flatten(3)), valid)

    def compute_attention(self, pair: Tensor, valid: Tensor | None) -> Tensor:
        """Return weights [B, 2, T, F] from 0 to 1, given feature maps [B, 2, T, F, C]."""
        difference = compute_difference(pair.flatten(3), valid)[0].view_as(pair[:, 0])
        # Channels last is the only layout in which such narrow convolutions are fast.
        images = torch.cat([pair, difference[:, None].expand_as(pair)], dim=4)
        images = images.flatten(0, 1).permute(0, 3, 1, 2)
        pixel_count = pair.shape[2] * pair.shape[3]
        chunk_size = max(CPU_CHUNK_PIXELS // pixel_count, 1) if pair.is_cpu else len(images)
        logits = []
        for start in range(0, len(images), chunk_size):
            chunk = slice(start, start + chunk_size)
            hidden = self.conv1(images[chunk]).relu_()
            hidden = apply_mask(hidden, None if valid is None else valid.flatten(0, 1)[chunk, None])
            logits.append(self.conv2(hidden))
        return torch.cat(logits).view(pair.shape[:4]).sigmoid()

    def get_heatmaps(self, clips: ClipBatch) -> list[Heatmap]:
        maps = self.compute_attention(*self._compute_feature_maps(clips))[0].cpu()
        if self.stem:  # back to the resolution of the log-mels
            maps = maps.repeat_interleave(TIME_STRIDE, 1).repeat_interleave(BAND_STRIDE, 2)
        band_count = clips.features.shape[3]
        return [
            Heatmap(f"attention, {side}", values[:length, :band_count].numpy())
            for side, values, length in zip(
                ("before", "after"), maps, clips.lengths[0], strict=True
            )
        ]

    def _compute_feature_maps(self, clips: ClipBatch) -> tuple[Tensor, Tensor | None]:
        if self.stem:
            return self.stem(clips.features, clips.valid())
        return clips.features[..., None], clips.valid()
