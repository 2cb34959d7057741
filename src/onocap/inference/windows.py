"""A recording as the windows that the anomaly detector compares."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import soxr

from onocap.audio.dropouts import Timeline, remove_dropouts
from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.features.high_band import MAX_SAMPLE_RATE, compute_high_band
from onocap.features.spectral_statistics import WINDOW_SECONDS, SpectralStatistics
from onocap.inference.recordings import Audio, Source, limit_bandwidth, read_source


@dataclass(frozen=True, eq=False)
class Window:
    source: Source
    waveform: Waveform  # at 16 kHz
    features: np.ndarray  # flattened `SpectralStatistics`
    high_band: np.ndarray
    offset: float  # seconds on `timeline`
    timeline: Timeline

    @property
    def seconds(self) -> float:
        return len(self.waveform) / SAMPLE_RATE

    def locate_interval(self, start: float = 0, end: float | None = None) -> tuple[float, float]:
        """Convert times in this window, by default its ends, to times in the file."""
        end = self.seconds if end is None else end
        return self.timeline.to_original(self.offset + start, self.offset + end)


@dataclass(frozen=True, eq=False)
class WindowedRecording:
    source: Source
    windows: list[Window]
    checksum: int
    is_empty: bool
    warnings: list[str]


@dataclass(frozen=True)
class SplicedAudio:
    """A recording without its dropouts, at its own sample rate if that is from 16 to 48 kHz."""

    source: Source
    audio: Audio
    sample_rate: int
    timeline: Timeline

    @classmethod
    def read(cls, source: Source, source_rate: int) -> Self:
        sample_rate = min(max(source_rate, SAMPLE_RATE), MAX_SAMPLE_RATE)
        audio = read_source(source, sample_rate)
        waveform, timeline = remove_dropouts(audio.waveform, sample_rate)
        if (seconds := (len(audio.waveform) - len(waveform)) / sample_rate) > 0:
            audio.warnings.append(
                f"{source}: excluded {seconds:.2f} s of dropouts (digital silence)"
            )
        return cls(source, audio._replace(waveform=waveform), sample_rate, timeline)

    @property
    def seconds(self) -> float:
        return len(self.audio.waveform) / self.sample_rate

    def split_windows(
        self,
        bandwidth_rate: int,
        window_seconds: float = WINDOW_SECONDS,
        max_count: int | None = None,
    ) -> WindowedRecording:
        """Return equal windows of about `window_seconds`: at most `max_count`, evenly spaced."""
        parts = np.array_split(self.audio.waveform, max(round(self.seconds / window_seconds), 1))
        indices = np.linspace(0, len(parts) - 1, min(len(parts), max_count or len(parts))).round()
        offsets, windows = np.cumsum([0, *map(len, parts)]) / self.sample_rate, []
        for index in indices.astype(int):
            waveform = (part := parts[index]).copy()  # so that the other parts are released
            if self.sample_rate != SAMPLE_RATE:
                waveform = soxr.resample(part - part.mean(), self.sample_rate, SAMPLE_RATE)
            waveform = limit_bandwidth(waveform, bandwidth_rate)
            features = SpectralStatistics.from_waveform(waveform).flatten()
            high_band = compute_high_band(part, self.sample_rate)
            offset = float(offsets[index])
            windows.append(
                Window(self.source, waveform, features, high_band, offset, self.timeline)
            )
        return WindowedRecording(self.source, windows, *self.audio[1:])
