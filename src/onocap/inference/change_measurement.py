"""Measuring a detected change: its frequency band, its time and its magnitude."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, label

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.features import spectral_statistics as spectral
from onocap.features.spectral_statistics import TRANSIENT_HOP, compute_band_edges, power_to_db
from onocap.text.templates import REVERSED

POWER_FLOOR = 1e-14
MODULATION_RATES = np.geomspace(spectral.RATE_EDGES[0], spectral.RATE_EDGES[-1], 900)  # Hz
# By category: the frame size, the band count, and the quantile over time.
ANALYSIS_SETTINGS = {
    "stationary": (4096, spectral.SPECTRUM_BAND_COUNT, 0.5),
    "periodic": (256, spectral.BAND_COUNT, 0.985),
    "non_periodic": (1024, spectral.BAND_COUNT, 1.0),
}

BeforeAfter = tuple[float | None, float | None]


@dataclass(frozen=True)
class Evidence:
    """A field that cannot be measured is None."""

    clip: str = "after"  # "before" if the sound disappeared or decreased
    band_hz: tuple[float, float] | None = None
    seconds: tuple[float, float] | None = (
        None  # a non-periodic sound's, in `clip`; else in the query
    )
    decibels: float | None = None  # after minus before, in `band_hz` or else overall
    pitch_hz: BeforeAfter | None = None
    rate_hz: BeforeAfter | None = None  # the modulation rate

    def __str__(self) -> str:
        def format_values(values: BeforeAfter) -> str:
            return " → ".join(f"{value:g}" for value in values if value is not None)

        parts = [
            self.seconds and "{:.2f} to {:.2f} s".format(*self.seconds),
            self.pitch_hz and f"{format_values(self.pitch_hz)} Hz",
            self.band_hz and not self.pitch_hz and "{:g} to {:g} Hz".format(*self.band_hz),
            self.rate_hz and f"{format_values(self.rate_hz)} a second",
            self.decibels and f"{self.decibels:+.1f} dB{' overall' * (not self.band_hz)}",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))

    def swap_clips(self) -> "Evidence":
        pitch, rate = (values and values[::-1] for values in (self.pitch_hz, self.rate_hz))
        decibels = self.decibels and -self.decibels
        return replace(self, clip="before", decibels=decibels, pitch_hz=pitch, rate_hz=rate)


def measure_change(
    category: str,
    change: str,
    before: Waveform,
    after: Waveform,
    offsets: Sequence[float] = (0, 0),
    bands: slice | None = None,
) -> Evidence:
    """Measure `change` in `bands`, by default where it is largest.

    `offsets` are the waveforms' start times in their recordings, in seconds.
    """
    if change in ("disappeared", "quieter", "lower", "slower"):
        reverse = measure_change(category, REVERSED[change], after, before, offsets[::-1], bands)
        return reverse.swap_clips()
    if change == "faster":
        return Evidence() if category == "non_periodic" else _measure_rate_increase(before, after)
    if category not in ANALYSIS_SETTINGS:  # a free-text caption does not say what to measure
        return Evidence()
    old, new = (_Spectrum(x - x.mean(), *ANALYSIS_SETTINGS[category]) for x in (before, after))
    gain = float(power_to_db((after.var() + POWER_FLOOR) / (before.var() + POWER_FLOOR)))
    if category == "stationary" and change in ("louder", "appeared") and not bands:
        is_broadband = np.median(power_to_db(new.powers / old.powers)) > max(gain / 2, 2.5)
        if gain > 3 and is_broadband and (change == "louder" or gain > 40):
            return Evidence(decibels=round(gain, 1))
    bands = bands or new.find_increase(old)
    band_gain = float(10 * np.log10(new.sum_powers(bands) / old.sum_powers(bands)))
    evidence = Evidence(band_hz=_get_frequency_range(bands, len(new.powers)))
    if change == "higher":
        pitches = old.estimate_pitch(old.find_increase(new)), new.estimate_pitch(bands)
        evidence = replace(evidence, pitch_hz=pitches) if pitches[0] < pitches[1] else Evidence()
    elif band_gain > 0:
        is_tone = category == "stationary" and change == "appeared" and new.is_tonal(bands)
        pitch = (None, new.estimate_pitch(bands)) if is_tone else None
        evidence = replace(evidence, decibels=round(band_gain, 1), pitch_hz=pitch)
    if category == "non_periodic":
        start, end = (round(offsets[1] + time, 2) for time in new.find_loudest_interval(bands))
        return replace(evidence, seconds=(start, end))
    if category == "periodic" and change == "appeared":
        _, rate = _find_modulation_peak(_compute_modulation(after) - _compute_modulation(before))
        return replace(evidence, rate_hz=(None, rate))
    return evidence


def measure_pitch_shift(before: Waveform, after: Waveform, bands: slice, shift: int) -> Evidence:
    """Measure the stationary peak in `bands` of `before`, which is `shift` bands higher after."""
    old, new = (_Spectrum(x - x.mean(), *ANALYSIS_SETTINGS["stationary"]) for x in (before, after))
    shifted = slice(bands.start + shift, bands.stop + shift)
    pitches = old.estimate_pitch(bands), new.estimate_pitch(shifted)
    band_hz = _get_frequency_range(shifted if shift > 0 else bands, len(new.powers))
    is_confirmed = (pitches[1] - pitches[0]) * shift > 0
    clip = "after" if shift > 0 else "before"
    return Evidence(clip, band_hz, pitch_hz=pitches if is_confirmed else None)


def find_level_step(waveform: Waveform, evidence: Evidence) -> float | None:
    """Return the time in seconds at which the level in the band of `evidence` changes."""
    size, hop = 2048, 512
    low, high = np.array(evidence.band_hz or (45, SAMPLE_RATE / 2)) * size / SAMPLE_RATE
    if low > 0.45 * size:
        return None
    powers = spectral.compute_spectrogram(waveform, size, hop)[:, int(low) : int(high) + 2]
    levels = power_to_db(powers.sum(axis=1) + POWER_FLOOR) * np.sign(evidence.decibels or 1)
    return ((levels - levels.mean()).cumsum().argmin().item() * hop + size / 2) / SAMPLE_RATE


class _Spectrum:
    """`powers` is a quantile over time of each band's power."""

    def __init__(self, waveform: Waveform, n_fft: int, band_count: int, quantile: float) -> None:
        self.n_fft, self.hop, self.quantile = n_fft, n_fft // 4, quantile
        self.spectrogram = spectral.compute_spectrogram(waveform, n_fft, self.hop) + POWER_FLOOR
        self.band_spectrogram = spectral.apply_filterbank(self.spectrogram, band_count)
        self.powers = np.quantile(self.band_spectrogram, quantile, axis=1)

    def find_increase(self, other: "_Spectrum") -> slice:
        """Return the high-gain bands with the most added power."""
        floor = 1e-6 * self.powers.max()
        gains = power_to_db((self.powers + floor) / (other.powers + floor))
        added_power = (self.powers - other.powers) * np.diff(compute_band_edges(len(gains)))
        is_candidate = gains >= gains.max() - max(0.6 * gains.max(), 0)
        peak = int(np.where(is_candidate, added_power, -np.inf).argmax())
        return _find_range(is_candidate & (gains >= min(gains[peak] / 2, gains[peak])), peak)

    def sum_powers(self, bands: slice) -> float:
        """Return the quantile over time of the total power in `bands`."""
        bandwidths = np.diff(compute_band_edges(len(self.powers)))[bands]
        return float(np.quantile(bandwidths @ self.band_spectrogram[bands], self.quantile))

    def estimate_pitch(self, bands: slice) -> float:
        bins, powers = self._compute_bin_powers(bands)
        return round(float(bins[powers.argmax()]) * SAMPLE_RATE / self.n_fft)

    def is_tonal(self, bands: slice) -> bool:
        """Return whether one spectral peak contains most of the power in `bands`."""
        _, powers = self._compute_bin_powers(bands)
        peak = int(powers.argmax())
        return bool(powers[max(peak - 3, 0) : peak + 4].sum() > 0.6 * powers.sum())

    def find_loudest_interval(self, bands: slice) -> tuple[float, float]:
        level = power_to_db(self.band_spectrogram[bands].sum(axis=0))
        frames = _find_range(level >= (2 * np.median(level) + level.max()) / 3, int(level.argmax()))
        first, last = (n * self.hop + self.n_fft / 2 for n in (frames.start - 1, frames.stop))
        return max(first / SAMPLE_RATE, 0), last / SAMPLE_RATE

    def _compute_bin_powers(self, bands: slice) -> tuple[np.ndarray, np.ndarray]:
        frequency_range = np.array(_get_frequency_range(bands, len(self.powers)))
        low, high = frequency_range * self.n_fft / SAMPLE_RATE
        bins = np.arange(int(low), int(high) + 2)
        return bins, np.quantile(self.spectrogram[:, bins], self.quantile, axis=0)


def _compute_modulation(waveform: Waveform) -> np.ndarray:
    """Return the modulation strength [bands, rates] at `MODULATION_RATES`.

    The envelope's spectrum also peaks at a rate's harmonics, and its autocorrelation at the
    subharmonics. Their product peaks only at the fundamental.
    """
    spectrogram = spectral.compute_spectrogram(waveform, 256, TRANSIENT_HOP) + POWER_FLOOR
    level = power_to_db(spectral.apply_filterbank(spectrogram, spectral.MODULATION_BAND_COUNT))
    envelope = gaussian_filter1d(spectral.compute_onset_strength(level) + level / 2, 1, axis=1)
    envelope -= envelope.mean(axis=1, keepdims=True)
    n_fft, frame_rate = max(1 << 14, 2 * level.shape[1]), SAMPLE_RATE / TRANSIENT_HOP
    spectra = np.abs(fft.rfft(envelope, n_fft)) / level.shape[1]
    autocorrelation = fft.irfft(spectra**2, n_fft)
    autocorrelation = autocorrelation.clip(0) / (autocorrelation[:, :1] + POWER_FLOOR)
    bins, lags = MODULATION_RATES * n_fft / frame_rate, frame_rate / MODULATION_RATES
    return spectra[:, bins.round().astype(int)] * autocorrelation[:, lags.round().astype(int)]


def _find_modulation_peak(increase: np.ndarray) -> tuple[slice, float]:
    """Return the bands and the rate in Hz at the maximum of `increase` [bands, rates]."""
    band, rate = np.unravel_index(increase.argmax(), increase.shape)
    threshold = increase[band, rate] - abs(increase[band, rate]) / 2
    bands = _find_range(increase[:, rate] >= threshold, int(band))
    return bands, round(float(MODULATION_RATES[rate]), 2)


def _measure_rate_increase(before: Waveform, after: Waveform) -> Evidence:
    increase = _compute_modulation(after) - _compute_modulation(before)
    bands, new_rate = _find_modulation_peak(increase)
    _, old_rate = _find_modulation_peak(-increase[bands])
    rates = (old_rate, new_rate) if old_rate < new_rate else None
    return Evidence(band_hz=_get_frequency_range(bands, len(increase)), rate_hz=rates)


def _find_range(mask: np.ndarray, index: int) -> slice:
    """Return the contiguous range of true values in `mask` that contains `index`."""
    components, _ = label(mask)
    indices = np.flatnonzero(components == components[index])
    return slice(indices[0], indices[-1] + 1)


def _get_frequency_range(bands: slice, band_count: int) -> tuple[float, float]:
    edges = compute_band_edges(band_count)
    return round(edges[bands.start]), round(edges[bands.stop])
