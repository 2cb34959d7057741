"""Describing by measurement how an anomalous window differs from its references.

Candidates are ranked by their distance from all references, in standard deviations. The first one
that the waveforms confirm against the nearest reference is reported.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from onocap.data.synthesis.onomatopoeia_rules import Acoustics, derive_word, estimate_steady_word
from onocap.features.high_band import HighBandChange
from onocap.features.spectral_statistics import (
    RATE_EDGES,
    SpectralStatistics,
    compute_band_edges,
    power_to_db,
)
from onocap.inference.change_measurement import Evidence, measure_change, measure_pitch_shift
from onocap.inference.windows import Window
from onocap.text.kana import Phonemes

STD_FLOOR_DB = 0.7
MIN_GAIN_DB, APPEARANCE_DB = 0.5, 10.0
MIN_BANDWIDTH_HZ = {"stationary": 16, "periodic": 250, "non_periodic": 60}  # four bins of each STFT
BROADBAND_FRACTION = 0.7
MIN_TRANSIENT_DB = {"periodic": 11.0, "non_periodic": 12.0}  # over the median; noise reaches 9
MAX_SHIFT_BANDS = 8
MIN_SHIFT_CORRELATION, MIN_SHIFT_GAIN = 0.5, 0.3
MIN_PERIODICITY = 0.4
MAX_RATE_BINS = 6  # a ratio of 1.7; beyond it, a harmonic may have been taken for the rate
TONE_RATIO = 1.15  # of a band's edges
TICK_SECONDS = 0.05


class Candidate(NamedTuple):
    strength: float
    category: str
    change: str
    bands: slice | None = None
    shift: int = 0  # in bands


class Deviation(NamedTuple):
    category: str
    change: str
    word: Phonemes
    evidence: Evidence


def describe_deviation(query: Window, nearest: Window, references: np.ndarray) -> Deviation:
    """`references` contains the statistics of all reference windows."""
    new, old, normal = map(
        SpectralStatistics.unflatten, (query.features, nearest.features, references)
    )
    candidates = [
        *_find_level_changes(new, normal),
        *_find_pitch_shift(new, old),
        *_find_rate_change(new, normal),
    ]
    candidates.sort(key=lambda candidate: -candidate.strength)
    candidates += _find_level_changes(new, SpectralStatistics.unflatten(nearest.features[None]))
    for candidate in candidates:
        if deviation := _confirm_candidate(candidate, nearest, query):
            return deviation
    gain = float(new.level - old.level)
    evidence = Evidence("after" if gain > 0 else "before", decibels=round(gain, 2))
    word = estimate_steady_word(query.waveform)
    return Deviation("stationary", "louder" if gain > 0 else "quieter", word, evidence)


def describe_high_band(change: HighBandChange, query: Window, references: np.ndarray) -> Deviation:
    """`references` contains the high bands of all reference windows."""
    levels = query.high_band[change.bins], np.nanmedian(references[:, change.bins], axis=0)
    after, before = (power_to_db((10 ** (level / 10)).sum()) for level in levels)
    is_tone = change.band_hz[1] < 1.05 * change.band_hz[0]
    evidence = Evidence(band_hz=change.band_hz, decibels=round(abs(float(after - before)), 1))
    evidence = replace(evidence, pitch_hz=(None, change.peak_hz) if is_tone else None)
    word = derive_word(Acoustics(change.peak_hz, not is_tone, np.inf, np.inf))
    if change.is_increase:
        return Deviation("stationary", "appeared", word, evidence)
    return Deviation("stationary", "disappeared", word, evidence.swap_clips())


def _find_level_changes(new: SpectralStatistics, normal: SpectralStatistics) -> Iterator[Candidate]:
    """Yield each category's most deviant increase and decrease."""
    steady = _standardize(new.spectrum[:, 0], normal.spectrum[..., 0])
    means = _standardize(new.spectrum[:, 5], normal.spectrum[..., 5])
    yield from _find_ranges("stationary", _select_smaller(steady, 1.5 * means))
    for category, field, peaks in ("periodic", 2, slice(7, 12)), ("non_periodic", 1, slice(5, 6)):
        (peak, height), (normal_peak, normal_height) = (
            (levels := s[field][..., peaks].mean(axis=-1), levels - s[field][..., 0])
            for s in (new, normal)
        )
        # A transient must change by itself, and not only with the steady level below it.
        z_scores = _select_smaller(
            _standardize(peak, normal_peak), _standardize(height, normal_height)
        )
        has_transients = np.maximum(height, np.median(normal_height, axis=0))
        yield from _find_ranges(category, z_scores * (has_transients > MIN_TRANSIENT_DB[category]))


def _standardize(values: np.ndarray, references: np.ndarray) -> np.ndarray:
    std = gaussian_filter1d(references.std(axis=0), 1) + STD_FLOOR_DB
    return (values - np.median(references, axis=0)) / std


def _select_smaller(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the value of smaller magnitude, or 0 where the signs differ."""
    return np.median([first, second, np.zeros_like(first)], axis=0)


def _find_ranges(category: str, z_scores: np.ndarray) -> Iterator[Candidate]:
    """Yield the best range of bands in each direction. A wider range counts slightly more."""
    edges, sums = compute_band_edges(len(z_scores)), np.r_[0, z_scores.cumsum()]
    counts = (np.arange(len(sums)) - np.arange(len(sums))[:, None]).clip(1)
    octaves = counts * np.log2(edges[1] / edges[0])
    strengths = (sums - sums[:, None]) / counts * octaves**0.25
    strengths *= edges - edges[:, None] >= MIN_BANDWIDTH_HZ[category]
    for sign, change in (1, "louder"), (-1, "quieter"):
        start, stop = np.unravel_index((sign * strengths).argmax(), strengths.shape)
        if (strength := sign * strengths[start, stop]) > 0:
            yield Candidate(strength, category, change, slice(int(start), int(stop)))


def _find_pitch_shift(new: SpectralStatistics, old: SpectralStatistics) -> Iterator[Candidate]:
    """Yield a shift that aligns the spectral peaks far better than none does."""
    after, before = (s.spectrum[:, 0] - gaussian_filter1d(s.spectrum[:, 0], 4) for s in (new, old))
    shifts = range(-MAX_SHIFT_BANDS, MAX_SHIFT_BANDS + 1)
    norm = np.linalg.norm(after) * np.linalg.norm(before) + 1e-9
    correlations = {shift: np.roll(before, shift) @ after / norm for shift in shifts}
    shift = max(correlations, key=correlations.__getitem__)
    if correlations[shift] > max(MIN_SHIFT_CORRELATION, correlations[0] + MIN_SHIFT_GAIN):
        inner = slice(MAX_SHIFT_BANDS + 1, -MAX_SHIFT_BANDS - 1)
        peak = inner.start + int(np.minimum(before, np.roll(after, -shift))[inner].argmax())
        change = "higher" if shift > 0 else "lower"
        yield Candidate(np.inf, "stationary", change, slice(peak, peak + 1), shift)


def _find_rate_change(new: SpectralStatistics, normal: SpectralStatistics) -> Iterator[Candidate]:
    """Yield a change of a clear repetition rate that all references share."""
    modulation = np.concatenate([new.modulation_spectrum[None], normal.modulation_spectrum])
    rates = (modulation[..., 1] * modulation[..., 2].clip(0)).max(axis=1).argmax(axis=1)
    periodicities = modulation[np.arange(len(rates)), :, rates, 2].max(axis=1)
    distance = rates[0] - np.median(rates[1:])
    is_clear = periodicities.min() > MIN_PERIODICITY and np.ptp(rates[1:]) <= 1
    if (
        is_clear
        and 2 <= abs(distance) <= MAX_RATE_BINS
        and RATE_EDGES[rates.min()] * new.seconds > 3
    ):
        yield Candidate(np.inf, "periodic", "faster" if distance > 0 else "slower")


def _confirm_candidate(candidate: Candidate, nearest: Window, query: Window) -> Deviation | None:
    _, category, change, bands, shift = candidate
    waveforms = nearest.waveform, query.waveform
    if shift and bands:
        evidence = measure_pitch_shift(*waveforms, bands, shift)
    else:
        evidence = measure_change(category, change, *waveforms, bands=bands)
    gain = evidence.decibels or 0
    if not (evidence.pitch_hz or evidence.rate_hz or abs(gain) >= MIN_GAIN_DB):
        return None
    assert evidence.band_hz
    low, high = evidence.band_hz
    if category == "stationary" and np.log2(high / low) > BROADBAND_FRACTION * 7:
        clip = waveforms[evidence.clip == "after"]
        return Deviation(category, change, estimate_steady_word(clip), evidence)
    if abs(gain) >= APPEARANCE_DB:
        change = "appeared" if gain > 0 else "disappeared"
    frequency = float(np.sqrt(low * high))
    if category == "stationary":
        word = derive_word(Acoustics(frequency, high > TONE_RATIO * low, np.inf, np.inf))
    else:
        start, end = evidence.seconds or (0, TICK_SECONDS)
        acoustics = Acoustics(frequency, high > 2 * low, 0, end - start)
        word = derive_word(acoustics, 2 if category == "periodic" else 1)
    return Deviation(category, change, word, evidence)
