"""Decoding an audio file to blocks of samples, with PyAV."""

__lazy_modules__ = ["av"]

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import cast

import av
import numpy as np

from onocap.audio.container_length import LengthMismatch, find_length_mismatch, repair_header
from onocap.audio.samples import check_duration, check_sample_rate, get_block_length, scale_pcm
from onocap.errors import InputError

# FFmpeg's demuxers, with their suffixes. Its others include playlists, which open files and URLs.
FORMATS = {
    "aac": [".aac"],
    "aiff": [".aif", ".aifc", ".aiff"],
    "amr": [".amr", ".awb"],
    "asf": [".wma"],
    "au": [".au"],
    "caf": [".caf"],
    "flac": [".flac"],
    "matroska": [".mka", ".mkv", ".weba", ".webm"],
    "mov": [".3g2", ".3ga", ".3gp", ".3gpp", ".m4a", ".m4b", ".m4v", ".mov", ".mp4"],
    "mp3": [".mp3"],
    "nistsphere": [".sph"],
    "ogg": [".oga", ".ogg", ".opus"],
    "s16le": [".raw"],
    "w64": [".w64"],
    "wav": [".bwf", ".rf64", ".wav", ".wave"],
    "wv": [".wv"],
}
RAW_RATES = {"16khz": 16_000, "48khz": 48_000}
TIMESTAMP_TOLERANCE_SECONDS = 0.002  # Matroska rounds timestamps to milliseconds
CODEC_DELAY_TOLERANCE_SECONDS = 0.15  # a lossy file's declared duration may include the delay


class AudioDecoder:
    """The first audio stream of a file. Its format is that of the first decoded frame."""

    def __init__(
        self,
        path: Path,
        container: "av.container.InputContainer",
        mismatch: LengthMismatch | None,
        is_rifx: bool,
    ) -> None:
        if not container.streams.audio:
            raise InputError(f"{path}: contains no audio stream")
        self.name, self._container, self._mismatch = str(path), container, mismatch
        self._stream = container.streams.audio[0]
        if self._stream.codec_context is None:
            raise InputError(f"{path}: not readable as audio; its codec is not supported")
        self._decoder = self._stream.codec_context
        if is_rifx and self._decoder.name.endswith("le"):  # FFmpeg ignores its byte order
            decoder = av.CodecContext.create(self._decoder.name[:-2] + "be", "r")
            self._decoder = cast("av.AudioCodecContext", decoder)
            self._decoder.sample_rate = self._stream.codec_context.sample_rate
            self._decoder.layout = self._stream.codec_context.layout
        self._invalid_packet_count = 0
        self._frames = self._decode_frames()
        if (first_frame := next(self._frames, None)) is None:
            reason = "valid audio; it is corrupt" if self._invalid_packet_count else "audio"
            raise InputError(f"{path}: contains no {reason}")
        self._first_frame = first_frame
        self.sample_rate = first_frame.sample_rate
        self.channel_count = first_frame.layout.nb_channels
        check_sample_rate(self.name, self.sample_rate)

    def read_blocks(
        self, max_seconds: float, on_warning: Callable[[str], object]
    ) -> Iterator[np.ndarray]:
        """Yield float32 samples [N, channels]. Call this once."""
        check_duration(self.name, self._get_declared_seconds() or 0, max_seconds)
        fifo, block_length = av.AudioFifo(), get_block_length(self.channel_count)
        start_pts, last_pts, last_offset, sample_count = self._first_frame.pts, None, 0, 0
        for frame in chain([self._first_frame], self._frames):
            if (pts := frame.pts) is not None:
                last_pts, last_offset, frame.pts = pts, sample_count, None  # the FIFO rejects gaps
            try:
                fifo.write(frame)
            except ValueError:
                change = f"changes at {sample_count / self.sample_rate:.2f} s"
                raise InputError(
                    f"{self.name}: the sample rate or channel count {change}"
                ) from None
            sample_count += frame.samples
            while block := fifo.read(block_length):
                check_duration(self.name, sample_count / self.sample_rate, max_seconds, True)
                yield self._to_array(block)
        check_duration(self.name, seconds := sample_count / self.sample_rate, max_seconds)
        gap_seconds = 0.0
        if start_pts is not None and last_pts is not None:
            gap_seconds = self._to_seconds(last_pts - start_pts) - last_offset / self.sample_rate
        self._check_completeness(seconds, gap_seconds, on_warning)
        if block := fifo.read():
            yield self._to_array(block)

    def _decode_frames(self) -> Iterator["av.AudioFrame"]:
        """Skip invalid packets, which in MP3 files are often only tags."""
        format_name = self._container.format.name
        if format_name != "mp3":  # some MP3 encoders write wrong CRCs
            self._decoder.options = {"err_detect": "crccheck+explode"}
        # In these, FFmpeg also flags the last packet of a complete file without a declared length.
        is_flag_reliable = format_name not in ("caf", "wav", "s16le")
        is_ogg_vorbis = (format_name, self._decoder.name) == ("ogg", "vorbis")
        try:
            for packet in self._container.demux(self._stream):
                if is_flag_reliable and packet.is_corrupt:
                    self._mismatch = LengthMismatch.TRUNCATED
                if is_ogg_vorbis and packet.has_sidedata("skip_samples"):
                    self._correct_end_padding(packet)
                try:
                    yield from self._decoder.decode(packet)
                except av.FFmpegError:
                    self._invalid_packet_count += 1
        except av.InvalidDataError:  # from the demuxer, which cannot continue
            self._mismatch = LengthMismatch.TRUNCATED

    def _correct_end_padding(self, packet: "av.Packet") -> None:
        """FFmpeg overstates the padding of a Vorbis stream that fits in one Ogg page."""
        end = (self._stream.start_time or 0) + (self._stream.duration or 0)
        duration = packet.duration or 0
        if packet.pts is not None and 0 <= (padding := packet.pts + duration - end) <= duration:
            side_data = packet.get_sidedata("skip_samples")
            side_data.update(struct.pack("<II2x", 0, padding))  # at the start, and at the end
            packet.set_sidedata(side_data)

    def _get_declared_seconds(self) -> float | None:
        container = self._container
        if container.duration_estimation_method == "bitrate":
            return None
        if self._stream.duration:
            return self._to_seconds(self._stream.duration)
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base
        return None

    def _check_completeness(
        self, seconds: float, gap_seconds: float, on_warning: Callable[[str], object]
    ) -> None:
        """Reject a lossless file with a gap, and warn of any other missing samples."""
        codec = self._decoder.codec
        is_lossless = codec.lossless and not codec.lossy
        if is_lossless and gap_seconds > TIMESTAMP_TOLERANCE_SECONDS:
            raise InputError(f"{self.name}: is corrupt; {gap_seconds:.2f} s cannot be decoded")
        is_strict = is_lossless or self._invalid_packet_count
        tolerance = TIMESTAMP_TOLERANCE_SECONDS if is_strict else CODEC_DELAY_TOLERANCE_SECONDS
        declared_seconds = self._get_declared_seconds()
        expected_seconds = max(declared_seconds or 0, seconds + gap_seconds)
        if expected_seconds - seconds > tolerance:
            amount = f"{seconds:.2f} s of {expected_seconds:.2f} s"
            on_warning(f"{self.name}: is truncated or corrupt; decoded {amount}")
        elif self._mismatch is LengthMismatch.STALE_HEADER:
            on_warning(f"{self.name}: is longer than its header declares; decoded {seconds:.2f} s")
        elif self._mismatch or (self._invalid_packet_count and not declared_seconds):
            on_warning(f"{self.name}: is truncated or corrupt; decoded {seconds:.2f} s")

    def _to_seconds(self, ticks: int) -> float:
        return ticks * float(self._stream.time_base or 0)

    def _to_array(self, frame: "av.AudioFrame") -> np.ndarray:
        samples = scale_pcm(frame.to_ndarray(copy=None))
        return samples.T if frame.format.is_planar else samples.reshape(-1, self.channel_count)


@contextmanager
def open_decoder(path: Path) -> Iterator[AudioDecoder]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if not path.stat().st_size:
        raise InputError(f"{path}: not readable as audio; it is empty")
    # With the default probesize, FFmpeg searches a WAV file for a compressed stream, which takes
    # ten times longer than decoding it.
    options = {"format_whitelist": ",".join(FORMATS), "protocol_whitelist": "", "probesize": "32"}
    raw_format = "s16le" if path.suffix.lower() == ".raw" else None
    with _AudioFile(os.fspath(path)) as file:  # given a name, FFmpeg would parse it as a URL
        mismatch = None if raw_format else find_length_mismatch(file)
        is_rifx = not raw_format and file.read(4) == b"RIFX"  # big-endian WAV
        file.seek(0)
        file.header = b"" if raw_format else repair_header(file)
        if raw_format:
            options |= {"sample_rate": str(_get_raw_rate(path)), "ch_layout": "mono"}
        elif mismatch is LengthMismatch.STALE_HEADER:
            options["ignore_length"] = "1"
        try:
            with av.open(file, "r", raw_format, container_options=options) as container:
                yield AudioDecoder(path, container, mismatch, is_rifx)
        except av.FFmpegError:
            formats = "WAV, FLAC, Ogg, MP3, AIFF, M4A, MP4, AAC, WebM, CAF, WMA or AMR"
            reason = f"it is corrupt, or not {formats}"
            raise InputError(f"{path}: not readable as audio; {reason}") from None


class _AudioFile(io.FileIO):
    header = b""  # replaces the start of the file

    def read(self, size: int | None = -1) -> bytes:
        offset, content = self.tell(), super().read(size)
        replacement = self.header[offset : offset + len(content)]
        return replacement + content[len(replacement) :]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Return -1 for an invalid offset. PyAV would defer the exception, or print it."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


def _get_raw_rate(path: Path) -> int:
    """Return the sample rate of one of RWCP's headerless files, from its directory's name."""
    rate = RAW_RATES.get(path.absolute().parent.name.lower())
    if rate is None:
        raise InputError(f"{path}: headerless audio must be in a directory named 16khz or 48khz")
    return rate
