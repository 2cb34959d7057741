"""Reading and validating one recording of a comparison, from a file or from memory."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from onocap.audio.activity import is_clipped, is_silent
from onocap.audio.io import SAMPLE_RATE, Waveform, read_audio, read_sample_rate, to_waveform
from onocap.data.items import MAX_CLIP_SECONDS
from onocap.errors import InputError

MIN_SECONDS = 0.5
MAX_EMPTY_STD = 3e-5  # the quantization noise of 16-bit samples


@dataclass(frozen=True, eq=False)
class Samples:
    """An array or a tensor in place of a file."""

    name: str
    values: Any
    sample_rate: int

    def __str__(self) -> str:
        return self.name


type Source = Path | Samples


class Audio(NamedTuple):
    waveform: Waveform
    checksum: int  # equal for copies of a recording, also in another lossless format
    is_empty: bool
    warnings: list[str]


def read_source_rate(source: Source) -> int:
    return source.sample_rate if isinstance(source, Samples) else read_sample_rate(source)


def read_source(source: Source, sample_rate: int = SAMPLE_RATE) -> Audio:
    clipped: list[bool] = []
    warnings: list[str] = []

    def check_block(block: np.ndarray) -> None:
        clipped.append(is_clipped(block))

    options: dict[str, Any] = {"max_seconds": MAX_CLIP_SECONDS, "on_block": check_block}
    if isinstance(source, Samples):
        arguments = source.values, source.sample_rate, sample_rate
        waveform = to_waveform(*arguments, name=source.name, **options)
    else:
        waveform = read_audio(
            source, sample_rate=sample_rate, on_warning=warnings.append, **options
        )
    if (seconds := len(waveform) / sample_rate) < MIN_SECONDS:
        raise InputError(
            f"{source}: the duration is {seconds:.2f} s; the minimum is {MIN_SECONDS} s"
        )
    if is_silent(waveform):
        warnings.append(f"{source} is silent")
    elif any(clipped):
        warnings.append(f"{source} is clipped, and the distortion may be detected as a change")
    is_empty = bool(waveform.std() < MAX_EMPTY_STD)
    return Audio(waveform, zlib.crc32(waveform.data), is_empty, warnings)


def limit_bandwidth(waveform: Waveform, sample_rate: int) -> Waveform:
    """Remove from a 16 kHz `waveform` what a recording at `sample_rate` cannot contain."""
    if sample_rate >= SAMPLE_RATE:
        return waveform
    rate = 0.9 * sample_rate  # below the roll-off of the other file's anti-aliasing filter
    return soxr.resample(soxr.resample(waveform, SAMPLE_RATE, rate), rate, SAMPLE_RATE)
