"""Audio files and in-memory arrays as mono waveforms."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import soxr

from onocap.audio.dc_offset import estimate_dc_offset
from onocap.audio.decoding import FORMATS, open_decoder
from onocap.audio.downmix import ChannelStatistics
from onocap.audio.samples import (
    check_amplitude,
    check_duration,
    check_sample_rate,
    get_block_length,
    scale_pcm,
)
from onocap.errors import InputError

log = logging.getLogger(__name__)

Waveform = np.ndarray  # float32 samples [N]
BlockCallback = Callable[[np.ndarray], object]

SAMPLE_RATE = 16_000
MAX_SECONDS = 6 * 3600
MAX_ARRAY_CHANNELS = 64  # an array with more is probably a spectrogram or a batch
SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes}


class Clip(Protocol):
    @property
    def key(self) -> str:
        """A fingerprint that changes whenever the samples do."""

    def read(self) -> Waveform: ...


@runtime_checkable
class RecordedClip(Protocol):
    """A clip that may be resampled, so that its DC offset must be removed while it is read."""

    def read_without_dc(self, min_offset: float) -> Waveform: ...


def read_audio(
    path: Path,
    max_seconds: float = MAX_SECONDS,
    on_block: BlockCallback | None = None,
    *,
    sample_rate: int = SAMPLE_RATE,
    min_dc_offset: float | None = None,
    on_warning: Callable[[str], object] = log.warning,
) -> Waveform:
    """Return a file's mono downmix at `sample_rate`, without level normalization.

    The downmix is the mean of the channels, without dead ones and with inverted ones corrected.
    `on_block` receives each decoded block [N, channels] before downmixing and resampling.
    A DC offset of at least `min_dc_offset` is subtracted before resampling, which would turn it
    into a click at each end. `on_warning` receives a message if the file is truncated or corrupt.
    """

    def reread_blocks() -> Iterator[np.ndarray]:
        with open_decoder(path) as decoder:
            yield from decoder.read_blocks(max_seconds, on_warning=lambda _: None)

    with open_decoder(path) as decoder:
        source = decoder.name, decoder.channel_count, decoder.sample_rate
        blocks = decoder.read_blocks(max_seconds, on_warning)
        return _Converter(*source, sample_rate, min_dc_offset).convert(
            blocks, reread_blocks(), on_block
        )


def to_waveform(
    samples: Any,
    source_rate: int,
    sample_rate: int = SAMPLE_RATE,
    *,
    max_seconds: float = MAX_SECONDS,
    on_block: BlockCallback | None = None,
    min_dc_offset: float | None = None,
    name: str = "audio",
) -> Waveform:
    """Return what `read_audio` returns for a file with these samples. `name` prefixes errors.

    `samples` is an array or a tensor [N], [N, channels] or [channels, N]. Floats have a full scale
    of 1, and integers have that of their dtype.
    """
    samples = _to_array(samples, name)
    check_sample_rate(name, source_rate)
    check_duration(name, len(samples) / source_rate, max_seconds)
    block_length = get_block_length(channel_count := samples.shape[1])
    blocks = np.split(samples, range(block_length, len(samples), block_length))
    converter = _Converter(name, channel_count, source_rate, sample_rate, min_dc_offset)
    return converter.convert(map(scale_pcm, blocks), map(scale_pcm, blocks), on_block)


def read_sample_rate(path: Path) -> int:
    with open_decoder(path) as decoder:
        return decoder.sample_rate


def find_audio_files(directory: Path) -> list[Path]:
    """Return the sorted audio files under `directory`, except hidden ones such as `._a.wav`."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    paths, visited = [], set()
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        if (real_path := Path(parent).resolve()) in visited:  # a symlink cycle
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths += [Path(parent, name) for name in filenames if not name.startswith(".")]
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES)


def _to_array(samples: Any, name: str) -> np.ndarray:
    """Return an array [N, channels] of a supported dtype. The longer axis is time."""
    if hasattr(samples, "detach"):  # a tensor; NumPy has no bfloat16
        samples = (samples.float() if samples.is_floating_point() else samples).numpy(force=True)
    samples = np.asarray(samples)
    if samples.dtype.kind != "f" and samples.dtype.name not in ("uint8", "int8", "int16", "int32"):
        expected = "floats, or PCM as uint8, int8, int16 or int32"
        raise InputError(f"{name}: has dtype {samples.dtype}; expected {expected}")
    if not (samples.ndim == 1 or (samples.ndim == 2 and min(samples.shape) <= MAX_ARRAY_CHANNELS)):
        expected = (
            f"[N], [N, channels] or [channels, N], with at most {MAX_ARRAY_CHANNELS} channels"
        )
        raise InputError(f"{name}: has shape {samples.shape}; expected {expected}")
    if not samples.size:
        raise InputError(f"{name}: contains no audio")
    samples = samples.reshape(len(samples), -1)
    return samples.T if len(samples) < samples.shape[1] else samples


@dataclass
class _Converter:
    """Validates, downmixes and resamples in blocks, so that only the result is in memory."""

    name: str
    channel_count: int
    source_rate: int
    sample_rate: int
    min_dc_offset: float | None

    def convert(
        self,
        blocks: Iterable[np.ndarray],
        second_pass: Iterable[np.ndarray],
        on_block: BlockCallback | None,
    ) -> Waveform:
        """`second_pass` repeats `blocks`, and is read only if a channel is dead or inverted."""
        statistics = ChannelStatistics(self.channel_count)

        def inspect_block(block: np.ndarray) -> np.ndarray:
            check_amplitude(self.name, block)
            if on_block:
                on_block(block)
            if self.channel_count > 1:
                statistics.update(block := block.astype(np.float64))
            return block

        waveform = self._mix_and_resample(map(inspect_block, blocks), np.ones(self.channel_count))
        if not len(waveform):
            raise InputError(f"{self.name}: contains no audio")
        if self.channel_count == 1 or ((weights := statistics.compute_weights()) == 1).all():
            return waveform
        return self._mix_and_resample(second_pass, weights)

    def _mix_and_resample(self, blocks: Iterable[np.ndarray], weights: np.ndarray) -> Waveform:
        rates = self.source_rate, self.sample_rate
        resampler = None if self.source_rate == self.sample_rate else soxr.ResampleStream(*rates, 1)
        outputs, offset = [], None
        for block in blocks:
            # `weights` is float64, in which the mean of identical channels is exact.
            mix = block[:, 0] if len(weights) == 1 else block @ weights / np.abs(weights).sum()
            mono = np.ascontiguousarray(mix, np.float32)
            if self.min_dc_offset is not None:
                offset = estimate_dc_offset(mono, self.min_dc_offset) if offset is None else offset
                mono = mono - offset
            outputs.append(resampler.resample_chunk(mono) if resampler else mono)
        if resampler:
            outputs.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
        return np.concatenate(outputs)
