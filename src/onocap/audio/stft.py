"""The short-time Fourier transform in NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from onocap.audio.io import Waveform


def compute_stft(waveform: Waveform, window: np.ndarray, hop_length: int) -> np.ndarray:
    """Return complex spectra [frames, bins] of the frames that lie entirely within `waveform`."""
    return fft.rfft(sliding_window_view(waveform, len(window))[::hop_length] * window)
