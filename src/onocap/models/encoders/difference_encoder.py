"""`encoder=contrast`: compares two clips' spectral statistics by band and by modulation rate."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from onocap.audio.io import SAMPLE_RATE
from onocap.component import Component
from onocap.config_validation import Size
from onocap.features import spectral_statistics
from onocap.features.spectral_statistics import FIELD_SHAPES, WINDOW_SECONDS, SpectralStatistics

GLOBAL_FEATURE_COUNT = 5


class DifferenceEncoder(Component):
    """Maps pairs of statistics [N, 2, F] to embeddings [N, 2, D] of each pair and of its reverse.

    It reads only level differences, so it is invariant to a gain that is common to both clips.
    """

    def __init__(self, width: Size = 64) -> None:
        super().__init__()
        (fine_bands, spectrum_size), (bands, level_size), (_, transient_size) = FIELD_SHAPES[:3]
        coarse_bands, rates, modulation_size = FIELD_SHAPES[3]
        self.size, half_width = 3 * width, width // 2
        self.spectrum_features, self.band_features = BandFeatures(fine_bands), BandFeatures(bands)
        self.spectrum_encoder = nn.Sequential(
            PositionalProjection(3 * spectrum_size + 3, half_width, fine_bands),
            ResidualConvBlock(half_width, 5),
            PatchMerging(half_width, fine_bands // bands),
        )
        band_size = 3 * (level_size + transient_size) + 6 + width
        self.band_projection = PositionalProjection(band_size, width, bands)
        self.modulation_encoder = nn.Sequential(
            PositionalProjection(3 * modulation_size, half_width, coarse_bands, rates), nn.ReLU()
        )
        self.rate_projection = PositionalProjection(2 * half_width, width, rates)
        self.global_projection = nn.Linear(GLOBAL_FEATURE_COUNT, width)
        self.band_blocks = nn.Sequential(*(ResidualConvBlock(width, 3, d) for d in (1, 2, 4)))
        self.rate_blocks = nn.Sequential(*(ResidualConvBlock(width, 3, d) for d in (1, 3)))
        self.output_mlp = nn.Sequential(
            nn.Linear(6 * width + GLOBAL_FEATURE_COUNT, self.size),
            nn.GELU(),
            nn.Linear(self.size, self.size),
        )

    def forward(self, pairs: Tensor) -> Tensor:
        before = SpectralStatistics.unflatten(pairs.flatten(0, 1))
        after = SpectralStatistics.unflatten(pairs.flip(1).flatten(0, 1))
        gain = after.level - before.level
        median_gain = (after.band_levels - before.band_levels)[..., 0].quantile(0.5, dim=1)
        gains = _compress_log(15 * gain) / 2, _compress_log(gain), _compress_log(median_gain)
        durations = (side.seconds.clamp(0.5, WINDOW_SECONDS).log() - 2 for side in (before, after))
        global_features = torch.stack([*gains, *durations], dim=1)
        baseline = before.level, median_gain
        spectrum = self.spectrum_features(before.spectrum, after.spectrum, *baseline)
        levels = self.band_features(before.band_levels, after.band_levels, *baseline)
        transients = self.band_features(before.transient_levels, after.transient_levels, *baseline)
        band_inputs = torch.cat([levels, transients, self.spectrum_encoder(spectrum)], dim=2)
        bands = self.band_projection(band_inputs)
        old, new = (_compress_log(side.modulation_spectrum * 30) / 2 for side in (before, after))
        modulation = self.modulation_encoder(torch.cat([old, new, 2 * (new - old)], dim=3))
        rates = self.rate_projection(torch.cat([modulation.amax(1), modulation.mean(1)], dim=2))
        context = self.global_projection(global_features)[:, None]
        outputs = self.band_blocks(bands + context), self.rate_blocks(rates + context)
        pooled = torch.cat([*map(_pool_positions, outputs), global_features], dim=1)
        return self.output_mlp(pooled).unflatten(0, (-1, 2))


class BandFeatures(nn.Module):
    """Maps two clips' levels [N, bands, C], median first, to 3·C + 3 features per band."""

    def __init__(self, band_count: int) -> None:
        super().__init__()
        edges = spectral_statistics.compute_band_edges(band_count)
        bandwidths = torch.from_numpy(np.diff(edges) / SAMPLE_RATE)
        self.bandwidths_db = nn.Buffer(10 * bandwidths.float().log10(), persistent=False)

    def forward(self, before: Tensor, after: Tensor, level: Tensor, median_gain: Tensor) -> Tensor:
        change = after - before
        medians = torch.stack([before[..., 0], after[..., 0]], dim=1)
        envelope = F.avg_pool1d(medians, 13, 1, 6, count_include_pad=False)
        relative_power = (medians - level[:, None, None] + self.bandwidths_db + 25) / 12
        differences = [
            *(side[..., 1:] - side[..., :1] - 5 for side in (before, after)),
            change,
            change[..., :1] - median_gain[:, None, None],
            (medians - envelope).mT,
        ]
        return torch.cat([_compress_log(torch.cat(differences, dim=2)), relative_power.mT], dim=2)


class PositionalProjection(nn.Linear):
    """A projection of x [N, *positions, C], plus a learned position embedding."""

    def __init__(self, input_size: int, output_size: int, *positions: int) -> None:
        super().__init__(input_size, output_size)
        self.position_embedding = nn.Parameter(torch.zeros(*positions, output_size))

    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        return x + self.position_embedding.to(x.dtype)


class ResidualConvBlock(nn.Module):
    """A residual convolution over the positions of x [N, P, D], with their mean as context."""

    def __init__(self, size: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__()
        padding = kernel_size // 2 * dilation
        self.conv = nn.Conv2d(size, size, (kernel_size, 1), 1, (padding, 0), (dilation, 1))
        self.global_projection = nn.Linear(size, size)
        self.output_projection = nn.Linear(size, size)

    def forward(self, x: Tensor) -> Tensor:
        activations = x.relu()
        # A channels-last image is the fastest layout for a convolution on a CPU.
        local = self.conv(activations[:, :, None].permute(0, 3, 1, 2))[..., 0].mT
        context = self.global_projection(activations.mean(dim=1, keepdim=True))
        return x + self.output_projection((local + context).relu_())


class PatchMerging(nn.Linear):
    """Maps x [N, P, D] to [N, P / patch_size, 2·D]."""

    def __init__(self, size: int, patch_size: int) -> None:
        super().__init__(size * patch_size, 2 * size)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.relu().reshape(len(x), -1, self.in_features)).relu_()


def _compress_log(decibels: Tensor) -> Tensor:
    return (decibels.abs() / 4).log1p().copysign(decibels)


def _pool_positions(x: Tensor) -> Tensor:
    """Pool x [N, P, D] by max, mean and soft argmax. The last separates "higher" from "lower"."""
    positions = torch.linspace(-2, 2, x.shape[1], device=x.device)
    return torch.cat([x.amax(dim=1), x.mean(dim=1), positions @ x.softmax(dim=1)], dim=1)


def compute_distance(pairs: Tensor) -> Tensor:
    """Return a distance [N] within pairs of statistics [N, 2, F], robust to background noise.

    It is not learned: real faults are subtler than the changes that a model is trained to detect.
    """
    before, after = (SpectralStatistics.unflatten(side) for side in pairs.unbind(1))
    levels = after.band_levels - before.band_levels
    transients = after.transient_levels - before.transient_levels
    # Background noise shifts only the median, or all statistics equally. A fault does neither.
    peaks = [d.abs().minimum((d - d[..., :1]).abs())[..., 4:] for d in (levels, transients)]
    scaled = (
        (after.level - before.level)[:, None] / 0.1,
        torch.cat(peaks, dim=2) / 0.3,
        transients[:, -11:, 6:9] / 0.5,  # the strongest transients above 2 kHz
        (levels - levels[..., :1])[..., 1:5] / 0.3,  # the quantiles, relative to the median
    )
    return torch.stack([d.flatten(1).square().mean(dim=1).sqrt().log1p() for d in scaled]).mean(0)
