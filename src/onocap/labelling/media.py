"""WAV and spectrogram rendering. An item's clips have one gain and one colour scale."""

import io
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.image import imsave
from matplotlib.mlab import specgram

from onocap.audio.encoding import encode_audio
from onocap.audio.io import Waveform
from onocap.data.items import FileClip

TARGET_PEAK, MAX_GAIN = 0.7, 10.0
FFT_SIZE = 512
IMAGE_HEIGHT, MAX_IMAGE_WIDTH = 200, 1200
DYNAMIC_RANGE_DB = 70


@lru_cache(maxsize=16)
def render_clips(paths: tuple[Path, ...]) -> dict[str, list[bytes]]:
    """Return files by suffix: 16 kHz mono, like the model input, with joint peak normalization."""
    waveforms = [FileClip(path).read() for path in paths]
    peak = max(float(np.abs(waveform).max()) for waveform in waveforms)
    gain = TARGET_PEAK / max(TARGET_PEAK / MAX_GAIN, peak)
    wavs = [encode_audio(waveform * gain, "wav") for waveform in waveforms]
    spectrograms = [_compute_spectrogram_db(waveform) for waveform in waveforms]
    max_db = max(-60, *(float(spectrogram.max()) for spectrogram in spectrograms))
    return {"wav": wavs, "png": [_encode_png(spectrogram, max_db) for spectrogram in spectrograms]}


def _compute_spectrogram_db(waveform: Waveform) -> np.ndarray:
    """Return [height, width] on a square-root frequency axis, which expands low frequencies."""
    hop_length = int(np.clip(len(waveform) // MAX_IMAGE_WIDTH, 16, FFT_SIZE // 2))
    padded = np.pad(waveform, FFT_SIZE // 2)
    power = np.asarray(specgram(padded, NFFT=FFT_SIZE, noverlap=FFT_SIZE - hop_length)[0])
    bins = (np.linspace(0, 1, IMAGE_HEIGHT) ** 2 * (len(power) - 1)).round().astype(int)
    frames = np.unique(np.linspace(0, power.shape[1], MAX_IMAGE_WIDTH, endpoint=False).astype(int))
    # Max pooling preserves narrow spectral peaks and short transients.
    pooled = np.maximum.reduceat(np.maximum.reduceat(power, frames, axis=1), bins)
    return 10 * np.log10(pooled + 1e-14)


def _encode_png(spectrogram: np.ndarray, max_db: float) -> bytes:
    buffer, min_db = io.BytesIO(), max_db - DYNAMIC_RANGE_DB
    imsave(buffer, spectrogram, min_db, max_db, "magma", format="png", origin="lower")
    return buffer.getvalue()
