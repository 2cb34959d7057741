"""A fixed-size description of a sound event, which needs no pretrained weights.

Most of it is spectro-temporal modulation energy: Gabor filters over a mel spectrogram, similar
to joint time-frequency scattering (Andén, Lostanlen and Mallat 2019).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor, nn

from onocap.audio.activity import HOP_LENGTH, compute_frame_levels
from onocap.audio.envelope import (
    CALLS,
    ENVELOPE_RATE,
    IMPACTS,
    Envelope,
    Resolution,
    compute_envelopes,
)
from onocap.audio.io import SAMPLE_RATE
from onocap.features.base import FrontEnd
from onocap.features.log_mel import LogMel

WINDOW_SECONDS = 10
DYNAMIC_RANGE_DB = 60
MARGIN_SAMPLES = SAMPLE_RATE // 8  # of silence, added before and after a sound
GROUP_COUNT = 8  # the frequency ranges over which modulation energy is pooled
RESOLUTIONS = (IMPACTS, Resolution(0.03, 16), CALLS, Resolution(0.12, 18))
COUNT_THRESHOLDS = np.array([1, 2, 3, 4, 5, 7, 11])
DURATION_THRESHOLDS = np.geomspace(0.04, 3, 8)  # seconds
LEVEL_THRESHOLDS_DB = np.array([-3, -6, -12, -20, -30])
PEAK_OFFSETS = np.array([-40, -16, -8, -4, 4, 8, 16, 32, 64, 128])  # envelope frames
ENVELOPE_SIZE = 3 + sum(
    map(len, [COUNT_THRESHOLDS, DURATION_THRESHOLDS, LEVEL_THRESHOLDS_DB, PEAK_OFFSETS])
)


class EventStatistics(FrontEnd):
    """One frame per 10 s. It is invariant to gain and to surrounding digital silence."""

    hop = WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self) -> None:
        super().__init__()
        narrowband = _ModulationBank(LogMel(128, 64, 24), (1, 2, 4, 8), (3, 6, 12, 24, 48))
        wideband = _ModulationBank(LogMel(48, 16, 6), (16, 32, 56), (5, 14))
        self.banks = nn.ModuleList([narrowband, wideband])
        self.size = narrowband.size + wideband.size + len(RESOLUTIONS) * ENVELOPE_SIZE

    def forward(self, waveform: Tensor) -> Tensor:
        windows = waveform.tensor_split(-(-len(waveform) // self.hop))
        return torch.stack([self._describe_window(window) for window in windows])

    def _describe_window(self, waveform: Tensor) -> Tensor:
        levels = compute_frame_levels(waveform.cpu().numpy())
        active = np.flatnonzero(levels >= levels.max() - 45) * HOP_LENGTH
        waveform = waveform[active[0] : active[-1] + HOP_LENGTH]
        waveform = waveform - waveform.mean()
        waveform = waveform / waveform.abs().max().clamp(min=1e-9)
        envelopes = compute_envelopes(waveform.cpu().numpy(), *RESOLUTIONS)
        rhythm = torch.tensor(np.concatenate(list(map(_describe_envelope, envelopes))))
        padded = F.pad(waveform, (MARGIN_SAMPLES, MARGIN_SAMPLES))
        return torch.cat([*(bank(padded) for bank in self.banks), rhythm.to(waveform)])


class _ModulationBank(nn.Module):
    """Loudness-weighted statistics of a log-mel, and of its modulations.

    `rates` are in Hz. `periods` are in mel bands, and each has a rising and a falling filter.
    """

    def __init__(self, log_mel: LogMel, rates: Sequence[int], periods: Sequence[int]) -> None:
        super().__init__()
        self.log_mel, self.rates = log_mel, rates
        bands = torch.arange(log_mel.size)
        offsets = bands[:, None] - (bands[::8] + 3.5)  # [bands, positions]
        filters = [_build_window(offsets / 5).to(torch.complex64)]
        for period in periods:
            window = _build_window(offsets / period)
            carrier = (2j * math.pi * offsets / period).exp()
            wavelet = window * (carrier - (window * carrier).sum(dim=0))  # zero mean
            filters += [wavelet, wavelet.conj()]
        self.filters = nn.Buffer(torch.cat(filters, dim=1), persistent=False)
        self.filter_count = len(filters)
        self.group_count = min(GROUP_COUNT, log_mel.size // 8)
        pooled_count = len(rates) * (2 * len(periods) + 1) + len(periods)
        self.size = 2 * self.group_count * pooled_count + 3 * (log_mel.size // 2)

    def forward(self, waveform: Tensor) -> Tensor:
        decibels = self.log_mel(waveform)
        levels = ((decibels - decibels.max()) / DYNAMIC_RANGE_DB + 1).clamp(min=0)  # [T, bands]
        loudness = (levels * (DYNAMIC_RANGE_DB * math.log(10) / 10)).exp_().sum(dim=1) ** 0.3
        weights = F.normalize(loudness, p=1, dim=0)
        mean = weights @ levels
        spectra = torch.stack([mean, (weights @ (levels - mean).square()).sqrt(), levels.amax(0)])
        statistics = [8 * F.avg_pool1d(spectra, 2).flatten()]
        statistics.append(
            self._pool_responses(levels[::3].to(torch.complex64), weights[::3])[:, 1::2]
        )
        size = next_fast_len(len(levels) + SAMPLE_RATE // (2 * self.log_mel.hop), real=True)
        spectrum = torch.fft.rfft(levels, size, dim=0)
        hertz = torch.fft.rfftfreq(size, self.log_mel.hop / SAMPLE_RATE, device=levels.device)
        weights = F.pad(weights, (0, size - len(weights)))
        for rate in self.rates:
            # The inverse FFT of only the bins below twice the rate is the subsampled response.
            bin_count = math.ceil(2 * rate * size * self.log_mel.hop / SAMPLE_RATE)
            gains = (-2.5 * (hertz[:bin_count] / rate).log2().square()).clamp(min=-20).exp() / size
            filtered = spectrum[: len(gains)] * gains[:, None]
            response = torch.fft.ifft(filtered, next_fast_len(bin_count), dim=0, norm="forward")
            pooled_weights = F.adaptive_avg_pool1d(weights[None], len(response))[0]
            statistics.append(self._pool_responses(response, pooled_weights))
        return torch.cat([values.flatten() for values in statistics])

    def _pool_responses(self, frames: Tensor, weights: Tensor) -> Tensor:
        """Return the log of the mean and of the maximum magnitude, as [2, filters, groups]."""
        responses = frames @ self.filters
        magnitudes = (responses * responses.conj()).real.sqrt()
        pooled = torch.stack([F.normalize(weights, p=1, dim=0) @ magnitudes, magnitudes.amax(0)])
        return (pooled.view(2, self.filter_count, self.group_count, -1).mean(dim=3) + 1e-3).log()


def _build_window(offsets: Tensor) -> Tensor:
    """Return Gaussians of unit sum. Their tails are zero, because subnormal floats are slow."""
    return F.normalize((-offsets.square()).exp() * (offsets.abs() < 3), p=1, dim=0)


def _describe_envelope(envelope: Envelope) -> np.ndarray:
    """Return the count, duration and spacing of the repetitions, and their attack and decay."""
    levels, peaks = envelope.levels, envelope.peaks
    log_intervals = np.log(np.diff(peaks) if len(peaks) > 1 else [len(levels)])
    margin = PEAK_OFFSETS.max()
    padded = np.pad(levels, margin, constant_values=-50).clip(min=-50)
    shape = (padded[margin + peaks[:, None] + PEAK_OFFSETS] - levels[peaks, None]).mean(axis=0)
    return np.concatenate(
        [
            2.0 * (len(peaks) > COUNT_THRESHOLDS),
            np.tanh(2 * np.log(envelope.event_seconds / DURATION_THRESHOLDS)),
            np.log(((levels[:, None] > LEVEL_THRESHOLDS_DB).sum(axis=0)) / ENVELOPE_RATE),
            shape / 10,
            [np.log(len(peaks)), np.median(log_intervals), 2 * log_intervals.std()],
        ]
    )
