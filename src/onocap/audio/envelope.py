"""The level envelope of a sound event, and its repetitions."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from onocap.audio.io import SAMPLE_RATE, Waveform

ENVELOPE_RATE = 200  # frames per second
ENVELOPE_HOP = SAMPLE_RATE // ENVELOPE_RATE
PEAK_RANGE_DB = 18  # a peak further below the maximum is background or an echo
ACTIVE_RANGE_DB = 22
_HIGH_PASS = signal.butter(1, 150, "highpass", fs=SAMPLE_RATE)  # attenuates rumble


@dataclass(frozen=True)
class Resolution:
    smoothing_seconds: float
    prominence_db: float  # the minimum depth of the dip between two repetitions


IMPACTS = Resolution(0.03, 9)  # separates knocks and clicks
CALLS = Resolution(0.12, 10)  # separates barks and beeps, but not the pulses within one


@dataclass(frozen=True)
class Envelope:
    levels: np.ndarray  # dB relative to the maximum, at ENVELOPE_RATE
    peaks: np.ndarray  # the frame index of each repetition; never empty

    @property
    def event_seconds(self) -> float:
        """The mean duration of a repetition. A steady sound is one repetition."""
        background = float(np.sort(self.levels)[len(self.levels) // 10])
        threshold = max(-ACTIVE_RANGE_DB, background + 4) if background < -12 else -ACTIVE_RANGE_DB
        return np.count_nonzero(self.levels > threshold) / len(self.peaks) / ENVELOPE_RATE


def compute_envelopes(waveform: Waveform, *resolutions: Resolution) -> list[Envelope]:
    filtered = signal.lfilter(*_HIGH_PASS, waveform - waveform.mean())
    frames = np.pad(filtered, (0, -len(filtered) % ENVELOPE_HOP)).reshape(-1, ENVELOPE_HOP)
    power = np.square(frames).sum(axis=1) + 1e-20
    return [_build_envelope(power, resolution) for resolution in resolutions]


def _build_envelope(power: np.ndarray, resolution: Resolution) -> Envelope:
    half_width = round(resolution.smoothing_seconds * ENVELOPE_RATE / 2)
    smoothed = np.convolve(power, np.hanning(2 * half_width + 1))[half_width:-half_width]
    levels = 10 * np.log10(smoothed / smoothed.max() + 1e-8)
    # The padding makes a maximum at either end a peak, and the ramp breaks ties between peaks.
    padded = np.pad(levels - 1e-9 * np.arange(len(levels)), 1, constant_values=-100)
    peaks, _ = signal.find_peaks(
        padded, -PEAK_RANGE_DB, distance=0.07 * ENVELOPE_RATE, prominence=resolution.prominence_db
    )
    return Envelope(levels, peaks - 1)
