"""Checking a reported change with SciPy's filters and spectra, and none of onocap's analysis."""

import numpy as np
from scipy import signal

from onocap.inference.results import Change

SAMPLE_RATE = 16_000
INCREASES = ("appeared", "louder", "higher", "faster")
# By category: the duration of a frame in seconds, and the quantile over frames.
LEVEL_DEFINITIONS = {"stationary": (0.25, 0.5), "periodic": (0.01, 0.99), "non_periodic": (0.05, 1)}


def check_direction(change: Change, before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether the waveforms confirm `change`. One without evidence is not confirmed."""
    evidence, sign = change.evidence, 1 if change.change in INCREASES else -1
    if change.change in ("higher", "lower"):
        if not evidence.pitch_hz:
            return False
        spectra = [signal.welch(x, SAMPLE_RATE, nperseg=2048) for x in (before, after)]
        return _has_moved(evidence.pitch_hz, spectra, sign)
    powers = [np.square(_filter_band(x, evidence.band_hz)) for x in (before, after)]
    if change.change in ("faster", "slower"):
        if not evidence.rate_hz:
            return False
        spectra = [signal.periodogram(np.sqrt(_average(x, 0.005)), 200, nfft=8192) for x in powers]
        return _has_moved(evidence.rate_hz, spectra, sign)
    seconds, quantile = LEVEL_DEFINITIONS[change.category]
    old, new = (np.quantile(_average(x, seconds), quantile) for x in powers)
    return bool(evidence.decibels) and bool(
        (new - old) * (sign if change.change != "changed" else 1) > 0
    )


def _filter_band(waveform: np.ndarray, band_hz: tuple[float, float] | None) -> np.ndarray:
    if not band_hz:
        return waveform - waveform.mean()
    return signal.sosfilt(signal.butter(4, band_hz, "band", output="sos", fs=SAMPLE_RATE), waveform)


def _average(values: np.ndarray, seconds: float) -> np.ndarray:
    size = round(seconds * SAMPLE_RATE)
    return values[: len(values) // size * size].reshape(-1, size).mean(axis=1)


def _has_moved(values: tuple, spectra: list[tuple[np.ndarray, np.ndarray]], sign: int) -> bool:
    """Return whether power moved from the first of `values` to the second, in that direction."""
    (old_before, new_before), (old_after, new_after) = (np.interp(values, *s) for s in spectra)
    return (values[1] - values[0]) * sign > 0 and new_after * old_before > old_after * new_before
