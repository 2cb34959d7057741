"""Frame levels, and the detection of silence, clipping and sound events."""

import numpy as np

from onocap.audio.io import SAMPLE_RATE, Waveform

HOP_LENGTH = SAMPLE_RATE // 100
SILENCE_DB = -66.0


def compute_frame_levels(waveform: Waveform) -> np.ndarray:
    """Return the level of each 10 ms frame in dBFS, excluding the DC offset."""
    frames = np.pad(waveform, (0, -len(waveform) % HOP_LENGTH), mode="edge").reshape(-1, HOP_LENGTH)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)


def is_silent(waveform: Waveform) -> bool:
    return bool(compute_frame_levels(waveform).max() < SILENCE_DB)


def is_clipped(samples: np.ndarray) -> bool:
    """Return whether samples [N, channels] saturate at their peak, at full scale or below."""
    magnitudes = np.abs(samples)
    peak = magnitudes.max()
    at_peak = magnitudes >= 0.999 * peak
    count = np.count_nonzero(at_peak)
    if not (peak > 10 ** (SILENCE_DB / 20) and count > 0.0005 * len(samples)):
        return False
    is_flat = (at_peak[1:] & (samples[1:] == samples[:-1])).any()
    return bool(is_flat and count > 0.25 * np.count_nonzero(magnitudes >= 0.9 * peak))


def remove_silent_segments(waveform: Waveform, max_length: int) -> Waveform:
    """Split into equal segments of at most `max_length` samples, and join the non-silent ones."""
    segments = np.array_split(waveform, -(-len(waveform) // max_length))
    return np.concatenate([segment for segment in segments if not is_silent(segment)] or [waveform])


def find_events(waveform: Waveform, min_gap_seconds: float = 0.3) -> list[slice]:
    """Return the sample ranges of sound events, with a margin around each.

    An event reaches 12 dB above the background and lasts while it stays 5 dB above it. A recording
    that is not silent and has no such span is one event.
    """
    levels = compute_frame_levels(waveform)
    if levels.max() < SILENCE_DB:
        return []
    background = max(float(np.percentile(levels, 10)), SILENCE_DB - 12)
    active = np.flatnonzero(levels > background + 5)
    gaps = np.flatnonzero(np.diff(active) * HOP_LENGTH > min_gap_seconds * SAMPLE_RATE)
    events = [
        slice(max(span[0] - 8, 0) * HOP_LENGTH, min((span[-1] + 16) * HOP_LENGTH, len(waveform)))
        for span in map(np.ndarray.tolist, np.split(active, gaps + 1))
        if span and levels[span].max() > background + 12
    ]
    return events or [slice(0, len(waveform))]
