"""Separating a sound that appeared or disappeared from the machine, by spectral subtraction."""

__lazy_modules__ = ["scipy.signal"]  # its import takes a second

import numpy as np
from scipy.signal import ShortTimeFFT

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.inference.change_measurement import Evidence

EXCERPT_SECONDS = 1.5
MARGIN_SECONDS = 0.15
MIN_GAIN = 0.03  # a transcriber's training audio has a noise floor too


def separate_source(
    mixture: Waveform, background: Waveform, evidence: Evidence, is_stationary: bool
) -> Waveform:
    """Return an excerpt of the source that is in `mixture` and not in `background`."""
    center = len(mixture) / SAMPLE_RATE / 2
    start, end = evidence.seconds or (center - EXCERPT_SECONDS / 2, center + EXCERPT_SECONDS / 2)
    first, last = (int(SAMPLE_RATE * t) for t in (start - MARGIN_SECONDS, end + MARGIN_SECONDS))
    excerpt = mixture[max(first, 0) : last]
    transform = ShortTimeFFT.from_window("hann", SAMPLE_RATE, 512, 384)
    mixture_median, background_median = (
        np.median(transform.spectrogram(clip[: 10 * SAMPLE_RATE]), axis=1, keepdims=True)
        for clip in (mixture, background)
    )
    spectra = transform.stft(excerpt)
    if is_stationary:  # the source raises the median spectrum
        noise, power = 3 * background_median, mixture_median
    else:  # a transient exceeds the median spectrum by more than noise does
        noise, power = 8 * mixture_median, np.abs(spectra) ** 2
    mask = (1 - noise / (power + 1e-20)).clip(MIN_GAIN)
    source = transform.istft(spectra * mask, k1=len(excerpt))
    return (source * (0.3 / (np.abs(source).max() + 1e-12))).astype(np.float32)
