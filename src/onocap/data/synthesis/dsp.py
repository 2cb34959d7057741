"""Signal processing primitives of the synthesizer."""

import math
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from types import ModuleType

import numpy as np
from scipy import fft

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.audio.stft import compute_stft

FFT_SIZE = 1024
BAND_EDGES = np.unique(np.geomspace(4, FFT_SIZE // 2 - 24, 28).astype(int))  # about 1/4 octave
ENVELOPE_OCTAVES = np.arange(-5, 4)  # a spectral envelope's knots, relative to 1 kHz
_WINDOW = np.hanning(FFT_SIZE).astype(np.float32)
_PADDING = np.zeros(FFT_SIZE // 2, np.float32)
_math_library: ContextVar[ModuleType] = ContextVar("math_library", default=np)


def count_samples(seconds: float) -> int:
    return max(round(seconds * SAMPLE_RATE), 1)


def db_to_amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    library = _math_library.get()
    return float(library.exp(rng.uniform(library.log(low), library.log(high))))


def call_without_avx512[T](function: Callable[[], T]) -> T:
    """Sample as on other CPUs: with AVX-512, NumPy's `exp` and `log` differ in the last bit."""
    with_libm = copy_context()
    with_libm.run(_math_library.set, math)
    return with_libm.run(function)


def compute_rms(waveform: Waveform) -> float:
    return float(np.sqrt(np.square(waveform).mean())) + 1e-9


@cache
def _compute_bin_octaves(size: int) -> np.ndarray:
    return np.log2(np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 30) / 1000).astype(np.float32)


def generate_noise(
    rng: np.random.Generator, length: int, envelope_db: Callable[[np.ndarray], np.ndarray]
) -> Waveform:
    """Return noise of unit RMS. `envelope_db` maps ascending octaves above 1 kHz to levels."""
    size = 1 << (length - 1).bit_length() if length < SAMPLE_RATE else fft.next_fast_len(length)
    gains = np.maximum(envelope_db(_compute_bin_octaves(size)), -200, dtype=np.float32)
    gains *= np.float32(np.log(10) / 20)
    uniform = rng.random(2 * len(gains), dtype=np.float32)
    uniform -= 0.5
    spectrum = uniform.view(np.complex64)
    spectrum *= np.exp(gains, out=gains)
    waveform = fft.irfft(spectrum, size)[:length]
    waveform *= 1 / (float(np.sqrt(np.square(waveform, out=uniform[:length]).mean())) or 1)
    return waveform


def generate_drift(rng: np.random.Generator, length: int, depth: float) -> Waveform:
    """Return a random piecewise linear curve within `1 ± depth`."""
    knots = rng.uniform(-1, 1, 8).astype(np.float32)
    ramp = _compute_ramp(length // (len(knots) - 1) + 1)
    curve = np.diff(knots)[:, None] * ramp
    curve += knots[:-1, None]
    curve *= depth
    curve += 1
    return curve.ravel()[:length]


@lru_cache(maxsize=8)
def _compute_ramp(length: int) -> np.ndarray:
    return np.linspace(0, 1, length, endpoint=False, dtype=np.float32)


def read_looped(waveform: Waveform, start: int, length: int) -> Waveform:
    """Return `length` samples from `start`, with a crossfade where `waveform` wraps around."""
    if start + length > len(waveform):
        overlap = min(count_samples(0.02), len(waveform) // 2)
        fade_in = np.sqrt(np.linspace(0, 1, overlap, dtype=np.float32))
        loop = waveform[: len(waveform) - overlap].copy()
        loop[:overlap] = loop[:overlap] * fade_in + waveform[len(loop) :] * fade_in[::-1]
        waveform = np.tile(loop, (start + length) // len(loop) + 1)
    return waveform[start : start + length]


def compute_frame_spectra(waveform: Waveform) -> np.ndarray:
    """Return power spectra [frames, bins] of up to about 48 evenly spaced frames."""
    hop_length = max(FFT_SIZE // 4, len(waveform) // 48)
    spectra = compute_stft(np.concatenate([_PADDING, waveform, _PADDING]), _WINDOW, hop_length)
    return spectra.real**2 + spectra.imag**2


def compute_band_powers(spectrum: np.ndarray) -> np.ndarray:
    return np.add.reduceat(spectrum[: BAND_EDGES[-1]], BAND_EDGES[:-1]) + 1e-12
