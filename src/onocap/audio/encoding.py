"""Encoding a waveform for playback in a browser."""

__lazy_modules__ = ["av"]

import io
from typing import Literal

import av
import numpy as np

from onocap.audio.io import SAMPLE_RATE, Waveform


def encode_audio(
    waveform: Waveform, file_format: Literal["wav", "flac"], sample_rate: int = SAMPLE_RATE
) -> bytes:
    """Return a 16-bit mono file. Samples beyond full scale are clipped."""
    samples = np.rint(waveform * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
    frame.sample_rate = sample_rate
    file = io.BytesIO()
    with av.open(file, "w", file_format) as container:
        codec: Literal["pcm_s16le", "flac"] = "pcm_s16le" if file_format == "wav" else "flac"
        stream = container.add_stream(codec, sample_rate, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
