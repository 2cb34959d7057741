"""Random synthetic events and variants of recorded ones, each with the profile that labels it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from onocap.audio.envelope import ENVELOPE_HOP, ENVELOPE_RATE, Envelope
from onocap.audio.io import SAMPLE_RATE
from onocap.data.items import FileClip
from onocap.data.synthesis.dsp import sample_log_uniform
from onocap.data.synthesis.event_augmentation import AugmentedEvent, Excerpt, Tone
from onocap.data.synthesis.lexicon import Profile
from onocap.data.synthesis.onomatopoeia_rules import Acoustics
from onocap.data.synthesis.sounds import SyntheticSound

MAX_SECONDS = 6.0
SYNTHETIC_KINDS = {  # kinds of the lexicon, with their probabilities
    "impact": 0.27,
    "burst": 0.17,
    "noise": 0.17,
    "tone": 0.17,
    "buzz": 0.07,
    "rising_tone": 0.045,
    "falling_tone": 0.045,
    "vibrato": 0.03,
    "two_tones": 0.03,
}


def sample_synthetic_event(rng: np.random.Generator) -> tuple[AugmentedEvent, Profile]:
    kind = str(rng.choice(list(SYNTHETIC_KINDS), p=list(SYNTHETIC_KINDS.values())))
    count = int(rng.choice([1, 2, 3, 4, 5, 6, 8], p=[0.38, 0.15, 0.15, 0.1, 0.07, 0.05, 0.1]))
    count += int(rng.integers(20)) * (count == 8)
    if kind in ("vibrato", "two_tones"):
        count = 1 if kind == "vibrato" else int(rng.choice([2, 2, 4, 6]))
    max_interval = MAX_SECONDS / count
    sounds: tuple[Tone | SyntheticSound, ...]
    if kind in ("impact", "burst", "noise"):
        sound = _sample_sound(kind, 0.7 * max_interval, rng)
        sounds, seconds, frequency = (sound,), sound.acoustics.duration, _compute_centroid(sound)
    else:
        tone = _sample_tone(kind, 0.7 * max_interval, rng)
        sounds, seconds, frequency = (tone,), tone.seconds, tone.frequency
    interval = 1.15 * seconds + sample_log_uniform(
        rng, 0.07, max(min(0.3 * max_interval, 0.9), 0.1)
    )
    if kind == "two_tones":
        sounds += (replace(tone, frequency=frequency * rng.uniform(0.65, 0.85)),)
        interval = seconds * rng.uniform(1, 1.2)
    event = AugmentedEvent(sounds, count, interval, int(rng.integers(1 << 32)))
    return event, Profile(kind, count, seconds, frequency)


def sample_variant(
    clip: FileClip, envelope: Envelope, profile: Profile, rng: np.random.Generator
) -> tuple[AugmentedEvent, Profile]:
    """Change a recording's speed. Half of the variants are also cut to a few repetitions."""
    levels, peaks = envelope.levels, envelope.peaks
    start, stop, count = 0, len(levels), 1
    if rng.random() < 0.5:
        if len(peaks) > 1:
            dips = [a + int(levels[a:b].argmin()) for a, b in pairwise(peaks.tolist())]
            size = min(int(rng.choice([1, 1, 1, 2, 3, 4])), len(peaks))
            first = int(rng.integers(len(peaks) - size + 1))
            start, stop = [0, *dips][first], [*dips, len(levels)][first + size - 1]
            peaks = peaks[first : first + size]
        elif profile.seconds > 3:
            half_length = int(rng.uniform(0.75, 2) * ENVELOPE_RATE)
            start, stop = max(peaks[0] - half_length, 0), min(peaks[0] + half_length, stop)
        active = start + np.flatnonzero(levels[start:stop] > levels[peaks].max() - 45)
        start, stop = max(int(active[0]) - 2, start), int(active[-1]) + 1
        if len(peaks) == 1 and levels[[start, stop - 1]].max() < levels[peaks[0]] - 15:
            max_count = MAX_SECONDS * ENVELOPE_RATE // (stop - start)
            count = int(np.clip(rng.choice([1, 1, 2, 3, 3, 4, 5]), 1, max(max_count, 1)))
    speed = sample_log_uniform(rng, 0.82, 1.22)
    excerpt = Excerpt(clip, start * ENVELOPE_HOP, stop * ENVELOPE_HOP, speed)
    interval = (stop - start) / ENVELOPE_RATE / speed + sample_log_uniform(rng, 0.01, 0.4)
    seconds = Envelope(levels[start:stop] - levels[peaks].max(), peaks).event_seconds / speed
    event = AugmentedEvent((excerpt,), count, interval, int(rng.integers(1 << 32)))
    return event, Profile(profile.kind, count * len(peaks), seconds, profile.frequency * speed)


def _sample_sound(kind: str, max_seconds: float, rng: np.random.Generator) -> SyntheticSound:
    if kind == "noise":
        seconds = sample_log_uniform(rng, 0.08, max_seconds)
        attack = sample_log_uniform(rng, 0.011, seconds / 2)
    else:
        seconds = sample_log_uniform(rng, 0.012, min(max_seconds, 2.5))
        attack = sample_log_uniform(rng, 0.0001, 0.004)
    acoustics = Acoustics(sample_log_uniform(rng, 70, 6500), kind != "impact", attack, seconds)
    bandwidth = sample_log_uniform(rng, 0.3, 20) if acoustics.noisy else 2 * rng.random() ** 2
    noise_gain = sample_log_uniform(rng, 0.01, 0.4) * (rng.random() < 0.5)
    return SyntheticSound(acoustics, bandwidth, int(rng.integers(1 << 32)), noise_gain=noise_gain)


def _sample_tone(kind: str, max_seconds: float, rng: np.random.Generator) -> Tone:
    min_seconds = {"vibrato": 1.5, "two_tones": 0.2, "tone": 0.04}.get(kind, 0.1)
    seconds = sample_log_uniform(rng, min_seconds, max_seconds)
    lowest_hz, highest_hz = {"buzz": (45, 700), "tone": (70, 6500)}.get(kind, (300, 3500))
    direction = {"rising_tone": 1, "falling_tone": -1}.get(kind, 0)
    return Tone(
        sample_log_uniform(rng, lowest_hz, highest_hz),
        seconds,
        fade_seconds=sample_log_uniform(rng, 0.0001, seconds / 4),
        rolloff=rng.uniform(0.3, 1.2) if kind == "buzz" else float(rng.choice([1.5, 2.5, 20, 20])),
        sweep_octaves=direction * sample_log_uniform(rng, 0.5, 4),
        vibrato_octaves=rng.uniform(0.15, 0.6) * (kind == "vibrato"),
        vibrato_hz=sample_log_uniform(rng, 0.7, 6),
    )


def _compute_centroid(sound: SyntheticSound) -> float:
    """Return the power-weighted geometric mean frequency of noise, or a tone's frequency."""
    if not sound.acoustics.noisy:
        return sound.acoustics.frequency
    octaves = np.log2(np.linspace(50, SAMPLE_RATE / 2, 400) / 1000)
    powers = 10 ** (sound.compute_noise_envelope(octaves) / 10)
    return float(1000 * 2 ** np.average(octaves, weights=powers))
