"""Removing digital silence, which is a fault of the recorder and not of the machine."""

from typing import NamedTuple

import numpy as np

from onocap.audio.io import Waveform

MAX_ZERO_AMPLITUDE = 1e-6  # a lossy codec does not decode zeros exactly
MIN_DROPOUT_SECONDS = 0.004
MAX_EVENT_SECONDS = 1.0
MARGIN_SECONDS = 0.03  # of a codec's or resampler's ringing on each side; also the crossfade


class Timeline(NamedTuple):
    """Corresponding times in a waveform without its dropouts, and in the original."""

    spliced: np.ndarray
    original: np.ndarray

    def to_original(self, start: float, end: float) -> tuple[float, float]:
        """A dropout at either end of the interval is excluded from it."""
        first, last = np.interp([start + 1e-4, end - 1e-4], *self).tolist()
        return round(first, 2), round(last, 2)


def remove_dropouts(waveform: Waveform, sample_rate: int) -> tuple[Waveform, Timeline]:
    """Join the audio between dropouts with crossfades.

    Short events in silence, as behind a noise gate, are returned unchanged to keep their rhythm.
    """
    is_zero = np.abs(waveform) < MAX_ZERO_AMPLITUDE
    runs = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2)
    margin = round(MARGIN_SECONDS * sample_rate)
    dropouts = runs[runs[:, 1] - runs[:, 0] >= MIN_DROPOUT_SECONDS * sample_rate]
    kept = np.r_[0, (dropouts + np.array([-margin, margin])).ravel(), len(waveform)].reshape(-1, 2)
    kept = kept[kept[:, 1] - kept[:, 0] > 2 * margin]
    sizes = kept[:, 1] - kept[:, 0]
    if sizes.sum() < len(waveform) / 2 and sizes.max(initial=0) < MAX_EVENT_SECONDS * sample_rate:
        dropouts, kept = dropouts[:0], np.array([[0, len(waveform)]])
    lengths = kept[:, 1] - kept[:, 0] - margin * (np.arange(len(kept)) < len(kept) - 1)
    ends = np.cumsum(lengths)
    bounds = (np.c_[starts, starts + lengths].ravel() for starts in (ends - lengths, kept[:, 0]))
    timeline = Timeline(*(indices / sample_rate for indices in bounds))
    if not len(dropouts):
        return waveform, timeline
    fade_in = np.sin(np.linspace(0, np.pi / 2, margin, dtype=np.float32))
    spliced = np.zeros(lengths.sum(), np.float32)
    for (start, end), offset in zip(kept, ends - lengths, strict=True):
        part = waveform[start:end].copy()
        if offset:
            spliced[offset : offset + margin] *= fade_in[::-1]
            part[:margin] *= fade_in
        spliced[offset : offset + len(part)] += part
    return spliced, timeline
