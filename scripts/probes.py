"""Clearly audible changes for testing a change classifier, independent of `data/synthesis/`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from machine_units import Unit

from onocap.audio.io import read_audio

SAMPLE_RATE = 16_000
PROBE_TYPES = ("level", "tone", "pitch", "ticks", "rate", "knock")
REVERSED = {"louder": "quieter", "appeared": "disappeared", "higher": "lower", "faster": "slower"}


class Probe(NamedTuple):
    before: np.ndarray
    after: np.ndarray
    labels: set[tuple[str, str]]  # of (category, change)


def sample_probes(
    rng: np.random.Generator,
    units: Sequence[Unit],
    events: Sequence[np.ndarray],
    probe_types: Sequence[str | None],
) -> Iterator[tuple[str | None, Probe]]:
    """Make each probe from two different normal recordings of one unit."""
    sizes = np.array([len(unit.normal) for unit in units])
    for probe_type in probe_types:
        unit = units[rng.choice(len(units), p=sizes / sizes.sum())]
        paths = rng.choice(np.array(unit.normal), 2, replace=False)
        yield probe_type, make_probe(rng, probe_type, *map(read_audio, paths), events)


def make_probe(
    rng: np.random.Generator,
    probe_type: str | None,
    before: np.ndarray,
    after: np.ndarray,
    events: Sequence[np.ndarray],
) -> Probe:
    """Inject one change, its reverse, or none into two normal recordings, relative to their RMS."""
    if probe_type is None:
        return Probe(before, after, set())
    level, sizes = before.std(), (len(before), len(after))
    old, new = np.zeros(sizes[0]), np.zeros(sizes[1])
    if probe_type == "level":
        label, new = ("stationary", "louder"), after * (10 ** (rng.uniform(6, 12) / 20) - 1)
    elif probe_type in ("tone", "pitch"):
        hertz, harmonics = np.exp(rng.uniform(np.log(150), np.log(4000))), rng.choice([1, 3])
        level *= 10 ** (rng.uniform(-6, 6) / 20)
        label = "stationary", "appeared" if probe_type == "tone" else "higher"
        new = level * _make_tone(hertz * rng.uniform(1.2, 1.8), harmonics, sizes[1])
        old = level * _make_tone(hertz, harmonics, sizes[0]) * (probe_type == "pitch")
    elif probe_type in ("ticks", "rate"):
        pulse = _make_transient(rng, rng.uniform(0.002, 0.01), (1000, 5000))
        pulse, rate = pulse * level * rng.uniform(5, 15), rng.uniform(1.5, 6)
        label = "periodic", "appeared" if probe_type == "ticks" else "faster"
        new = _make_pulse_train(rng, pulse, rate * rng.uniform(1.5, 2.5), sizes[1])
        old = _make_pulse_train(rng, pulse, rate, sizes[0]) * (probe_type == "rate")
    else:
        label, impact = ("non_periodic", "appeared"), level * _make_impact(rng, events)
        start = rng.integers(sizes[1] - len(impact))
        new[start : start + len(impact)] = impact
    before, after = (before + old).astype(np.float32), (after + new).astype(np.float32)
    if rng.random() < 0.5:
        return Probe(after, before, {(label[0], REVERSED[label[1]])})
    return Probe(before, after, {label})


def _make_tone(hertz: float, harmonics: int, sample_count: int) -> np.ndarray:
    phase = 2 * np.pi * hertz * np.arange(sample_count) / SAMPLE_RATE
    orders = [n for n in range(1, harmonics + 1) if n * hertz < SAMPLE_RATE / 2]
    tone = sum(np.sin(n * phase) / n for n in orders)
    return tone / np.std(tone)


def _make_transient(
    rng: np.random.Generator, decay: float, frequency_range: tuple[float, float]
) -> np.ndarray:
    """Return a damped sinusoid or burst of white noise, with a peak of 1."""
    time = np.arange(int(6 * decay * SAMPLE_RATE)) / SAMPLE_RATE
    sine = np.sin(2 * np.pi * rng.uniform(*frequency_range) * time)
    waveform = (sine if rng.random() < 0.5 else rng.normal(size=len(time))) * np.exp(-time / decay)
    return waveform / np.abs(waveform).max()


def _make_pulse_train(
    rng: np.random.Generator, pulse: np.ndarray, rate: float, sample_count: int
) -> np.ndarray:
    waveform, period = np.zeros(sample_count + len(pulse)), SAMPLE_RATE / rate
    for start in np.arange(rng.uniform(0, period), sample_count, period).astype(int):
        waveform[start : start + len(pulse)] += pulse
    return waveform[:sample_count]


def _make_impact(rng: np.random.Generator, events: Sequence[np.ndarray]) -> np.ndarray:
    """Return a low transient, or 0.5 s around a real event's peak, for a background RMS of 1."""
    if rng.random() < 0.5:
        return _make_transient(rng, rng.uniform(0.015, 0.08), (100, 900)) * rng.uniform(10, 25)
    event = events[rng.integers(len(events))]
    start = max(int(np.abs(event).argmax()) - SAMPLE_RATE // 10, 0)
    excerpt = event[start : start + SAMPLE_RATE // 2]
    return excerpt / excerpt.std() * 10 ** (rng.uniform(6, 15) / 20)
