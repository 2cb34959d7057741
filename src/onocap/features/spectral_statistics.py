"""Time-shift-invariant statistics of up to 15 s of audio.

Two recordings of a machine are never aligned, so their statistics are compared in place of their
frames. All levels are in dB, without normalization.
"""

from functools import cache, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.audio.stft import compute_stft
from onocap.features.base import FrontEnd

WINDOW_SECONDS = 10
MIN_FREQUENCY_HZ, OCTAVE_COUNT = 45.0, 22 / 3  # to 7.3 kHz; resamplers and codecs differ above
SPECTRUM_BAND_COUNT, BAND_COUNT, MODULATION_BAND_COUNT = 176, 44, 11  # 24, 6 and 1.5 per octave
RATE_EDGES = np.geomspace(0.45, 32, 49)  # of the modulation rate bins, in Hz
TRANSIENT_HOP = 80
DYNAMIC_RANGE_DB = 70  # further below the strongest band is only quantization noise

# Quantiles are over frames. Rank n selects the nth highest temporal peak, per 10 s.
SPECTRUM_QUANTILES = (0.5, 0.1, 0.75, 0.9, 1.0)
QUANTILES = (0.5, 0.05, 0.25, 0.75, 0.9)
PEAK_RANKS = (1, 2, 3, 4, 6, 9, 13, 19, 28)
TRANSIENT_PEAK_RANKS = (*PEAK_RANKS, 40, 56, 80, 112)

FIELD_SHAPES = (
    (SPECTRUM_BAND_COUNT, len(SPECTRUM_QUANTILES) + 2),
    (BAND_COUNT, len(QUANTILES) + len(PEAK_RANKS)),
    (BAND_COUNT, len(QUANTILES) + len(TRANSIENT_PEAK_RANKS)),
    (MODULATION_BAND_COUNT, len(RATE_EDGES) - 1, 3),
    (),
    (),
)
FEATURE_SIZE = sum(int(np.prod(shape)) for shape in FIELD_SHAPES)


class SpectralStatistics(NamedTuple):
    """Arrays or tensors. In the first three, the last axis starts with the median level."""

    spectrum: Any  # in 256 ms frames: quantiles, the mean, and the highest steady spectral peak
    band_levels: Any  # in 64 ms frames: quantiles, and peaks by rank
    transient_levels: Any  # in 16 ms frames: the same
    modulation_spectrum: Any  # per rate: depth of the level and the onsets; onset autocorrelation
    level: Any  # broadband
    seconds: Any

    @classmethod
    def from_waveform(cls, waveform: Waveform) -> Self:
        waveform = waveform - waveform.mean()
        seconds = len(waveform) / SAMPLE_RATE
        long_frames = compute_spectrogram(waveform, 4096, 2048)
        short_frames = compute_spectrogram(waveform, 256, TRANSIENT_HOP)
        narrow_bands = apply_filterbank(long_frames, SPECTRUM_BAND_COUNT)
        floor = float(narrow_bands.mean(axis=1).max()) * 10 ** (-DYNAMIC_RANGE_DB / 10) + 1e-14
        median_spectrum = np.sort(long_frames.T, axis=1)[:, len(long_frames) // 2]
        bin_edges = compute_band_edges(SPECTRUM_BAND_COUNT) * 4096 / SAMPLE_RATE
        peaks = _max_pool(median_spectrum, bin_edges)
        quantiles = _compute_quantiles(narrow_bands, SPECTRUM_QUANTILES)
        spectrum = np.column_stack([quantiles, narrow_bands.mean(axis=1), peaks])
        levels = _summarize_bands(compute_spectrogram(waveform, 1024, 256), 3, PEAK_RANKS, seconds)
        transients = _summarize_bands(short_frames, 4, TRANSIENT_PEAK_RANKS, seconds)
        envelopes = power_to_db(apply_filterbank(short_frames, MODULATION_BAND_COUNT) + floor)
        return cls(
            power_to_db(spectrum + floor),
            power_to_db(levels + floor),
            power_to_db(transients + floor),
            compute_modulation_spectrum(envelopes),
            power_to_db(np.square(waveform).mean() + 1e-14),
            seconds,
        )

    def flatten(self) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in self], dtype=np.float32)

    @classmethod
    def unflatten(cls, values: Any) -> Self:
        """Invert `flatten` for values [..., FEATURE_SIZE]."""
        parts, start = [], 0
        for shape in FIELD_SHAPES:
            part = values[..., start : (start := start + int(np.prod(shape)))]
            parts.append(part.reshape((*values.shape[:-1], *shape)))
        return cls(*parts)


class StatisticsFrontend(FrontEnd):
    """One frame per window of about 10 s."""

    size, hop = FEATURE_SIZE, WINDOW_SECONDS * SAMPLE_RATE

    def forward(self, waveform: Tensor) -> Tensor:
        statistics = map(SpectralStatistics.from_waveform, split_windows(waveform.cpu().numpy()))
        return torch.from_numpy(np.stack([window.flatten() for window in statistics]))


def split_windows(waveform: Waveform) -> list[Waveform]:
    """Split `waveform` into equal windows of about 10 s."""
    return np.array_split(waveform, max(round(len(waveform) / SAMPLE_RATE / WINDOW_SECONDS), 1))


def differs_beyond_noise(first: SpectralStatistics, second: SpectralStatistics) -> bool:
    """Return whether the mean spectra differ by more than two samples of one noise would."""
    bandwidths = np.diff(compute_band_edges(SPECTRUM_BAND_COUNT)).clip(min=6)  # the resolution
    std_db = 4.34 * np.sqrt((1 / first.seconds + 1 / second.seconds) / bandwidths) + 0.3
    return bool((np.abs(first.spectrum[:, 5] - second.spectrum[:, 5]) > 4 * std_db).any())


def power_to_db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power)


def compute_band_edges(band_count: int) -> np.ndarray:
    return MIN_FREQUENCY_HZ * 2 ** np.linspace(0, OCTAVE_COUNT, band_count + 1)


def compute_spectrogram(waveform: Waveform, size: int, hop: int) -> np.ndarray:
    """Return powers [frames, bins], without zero padding, which would add onsets at the edges."""
    padded = np.pad(waveform, (0, max(size - len(waveform), 0)), mode="symmetric")
    return np.square(np.abs(compute_stft(padded, _get_window(size), hop)))


def apply_filterbank(powers: np.ndarray, band_count: int) -> np.ndarray:
    """Return the mean band powers [bands, frames] of a spectrogram [frames, bins]."""
    return _get_filterbank(powers.shape[1], band_count) @ powers.T


def compute_onset_strength(level: np.ndarray) -> np.ndarray:
    """Return the rise of `level` [bands, frames] over recent frames, above a 3 dB noise margin."""
    history = np.pad(level, ((0, 0), (4, 0)), mode="edge")
    return np.clip(level - (history[:, :-4] + history[:, 1:-3]) / 2 - 3, 0, 15)


def compute_modulation_spectrum(level: np.ndarray) -> np.ndarray:
    """Return the modulation features [bands, rates, 3] of `level` [bands, frames]."""
    frame_count, frame_rate = level.shape[1], SAMPLE_RATE / TRANSIENT_HOP
    level = level - np.median(level, axis=1, keepdims=True)
    envelopes = np.stack([level, compute_onset_strength(level)])
    size = fft.next_fast_len(max(frame_count + 512, 4096), real=True)
    envelopes -= envelopes.mean(axis=2, keepdims=True)
    power = np.square(np.abs(fft.rfft(envelopes, size) / frame_count))
    depth = np.sqrt(_max_pool(power, RATE_EDGES * size / frame_rate))
    autocorrelation = fft.irfft(power[1], size)
    autocorrelation /= autocorrelation[:, :1] + 1e-9
    autocorrelation = _max_pool(autocorrelation, frame_rate / RATE_EDGES[::-1])[:, ::-1]
    return np.stack([*depth, autocorrelation], axis=2)


def _summarize_bands(
    spectrogram: np.ndarray, radius: int, ranks: tuple[int, ...], seconds: float
) -> np.ndarray:
    """Return each band's power quantiles, and its ranked maxima within `radius` frames."""
    powers = apply_filterbank(spectrogram, BAND_COUNT)
    padded, frame_count = np.pad(powers, ((0, 0), (radius, radius))), powers.shape[1]
    maxima = reduce(np.maximum, (padded[:, n : n + frame_count] for n in range(2 * radius + 1)))
    peaks = powers * (powers == maxima)
    scaled_ranks = 1 + np.round((np.array(ranks) - 1) * seconds / WINDOW_SECONDS).astype(int)
    ranked = np.sort(peaks, axis=1)[:, -np.minimum(scaled_ranks, frame_count)]
    quantiles = _compute_quantiles(powers, QUANTILES)
    return np.hstack([quantiles, np.maximum(ranked, quantiles[:, :1])])


def _compute_quantiles(powers: np.ndarray, quantiles: tuple[float, ...]) -> np.ndarray:
    """One sort is several times faster than `np.quantile`."""
    return np.sort(powers, axis=1)[:, (np.array(quantiles) * (powers.shape[1] - 1)).astype(int)]


def _max_pool(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(values, np.round(edges).astype(int), axis=-1)[..., :-1]


@cache
def _get_window(size: int) -> np.ndarray:
    """Return a Hann window of unit norm: white noise has the same power per bin at every size."""
    window = np.hanning(size)
    return (window / np.linalg.norm(window)).astype(np.float32)


@cache
def _get_filterbank(bin_count: int, band_count: int) -> np.ndarray:
    """Return weights [bands, bins]: the fraction of each band that each bin covers."""
    edges = compute_band_edges(band_count)[:, None] * (bin_count - 1) / (SAMPLE_RATE / 2)
    overlap = np.diff(np.clip(edges - np.arange(bin_count) + 0.5, 0, 1), axis=0)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)
