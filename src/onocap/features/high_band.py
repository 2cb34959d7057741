"""The steady spectrum above the range of `SpectralStatistics`, for recordings that have one."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from onocap.audio.io import Waveform
from onocap.features.spectral_statistics import compute_spectrogram, power_to_db

MAX_SAMPLE_RATE = 48_000
BIN_HZ = 50
FREQUENCIES = np.arange(6000, 0.45 * MAX_SAMPLE_RATE, BIN_HZ)
IS_ANCHOR = FREQUENCIES < 7200  # these overlap the statistics, and reveal a change of gain
FRAME_COUNT = 100
DYNAMIC_RANGE_DB = 55  # below the broadband level, a bin is inaudible
ROLL_OFF_DB = 20
DRIFT_BINS = 13  # a tone may move by 300 Hz between normal recordings


class HighBandChange(NamedTuple):
    excess_db: float  # beyond the most extreme reference
    is_increase: bool
    band_hz: tuple[float, float]
    peak_hz: float
    bins: slice


def compute_high_band(waveform: Waveform, sample_rate: int) -> np.ndarray:
    """Return the median level in dB at each of `FREQUENCIES`, or NaN beyond the bandwidth."""
    levels = np.full(len(FREQUENCIES), np.nan, np.float32)
    if (count := np.count_nonzero(0.45 * sample_rate > FREQUENCIES)) > IS_ANCHOR.sum():
        size = round(sample_rate / BIN_HZ)
        frames = compute_spectrogram(waveform, size, max(len(waveform) // FRAME_COUNT, 1))
        bins = np.round(FREQUENCIES[:count] * size / sample_rate).astype(int)
        floor = waveform.var() * 10 ** (-DYNAMIC_RANGE_DB / 10) + 1e-10
        levels[:count] = power_to_db(np.median(frames[:, bins], axis=0) * 2 / size + floor)
    return levels


def find_high_band_change(query: np.ndarray, references: np.ndarray) -> HighBandChange | None:
    """Return the largest deviation of `query` [bins] from `references` [N, bins], if comparable."""
    highest, lowest = np.fmax.reduce(references), np.fmin.reduce(references)
    count = np.count_nonzero(np.isfinite(query + highest))
    if not count:
        return None
    excesses = [
        _compute_excess(a[:count], b[:count]) for a, b in ((lowest, query), (query, highest))
    ]
    is_increase = bool(excesses[1].max() >= excesses[0].max())
    excess = excesses[is_increase]
    peak = int(excess.argmax())
    outside = np.r_[-1, np.flatnonzero(excess < excess[peak] / 2), count]
    first, last = outside[outside < peak].max() + 1, outside[outside > peak].min() - 1
    band_hz = float(FREQUENCIES[first] - BIN_HZ), float(FREQUENCIES[last] + BIN_HZ)
    peak_hz, bins = float(FREQUENCIES[peak]), slice(first, last + 1)
    return HighBandChange(float(excess[peak]), is_increase, band_hz, peak_hz, bins)


def _compute_excess(levels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where a codec may have cut `other` off, only a bump in `levels` counts."""
    is_anchor = IS_ANCHOR[: len(levels)]
    gain = max(np.median((levels - other)[is_anchor]), 0)
    expected = maximum_filter1d(other, DRIFT_BINS) + gain
    is_cut_off = other < max(np.median(other[is_anchor]) - ROLL_OFF_DB, other.min() + 1)
    expected = np.where(is_cut_off, np.maximum(expected, np.minimum.accumulate(levels)), expected)
    return np.where(is_anchor, 0, levels - expected).clip(0)
