"""`data.variety=field`: `wide`, plus the ways in which two recordings of a healthy machine differ.

The machine may start and stop, splash or rattle irregularly, and run at a slightly different
speed and level in each clip. None of this is labelled.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads scipy.signal, which takes a second, only on first use
import soxr

from onocap.audio.activity import compute_frame_levels
from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import FileClip
from onocap.data.synthesis import dsp
from onocap.data.synthesis.augmentation import AugmentedChangeSampler, AugmentedMachine
from onocap.data.synthesis.background_noise import generate_factory_noise, sample_factory_envelope
from onocap.data.synthesis.dsp import compute_rms, db_to_amplitude, sample_log_uniform
from onocap.data.synthesis.machines import LoopedMachine, Machine, RecordedMachine
from onocap.data.synthesis.onomatopoeia_rules import Acoustics
from onocap.data.synthesis.sounds import RecordedSound, Sound

MAX_GAP_DB = 3.5
DURATION_RANGES = {(8.0, 12.0): 0.45, (3.0, 8.0): 0.35, (1.0, 3.0): 0.2}  # with probabilities


@dataclass(frozen=True)
class VaryingMachine:
    machine: AugmentedMachine
    texture: RecordedSound | None  # a recorded sound that is part of the machine in both clips
    backgrounds: tuple[RecordedSound | None, RecordedSound | None]
    transients: tuple[Sound, ...]  # occur at random times and levels in both clips

    @property
    def recordings(self) -> tuple[FileClip, ...]:
        return self.machine.recordings

    @property
    def acoustics(self) -> Acoustics:
        return self.machine.acoustics

    def render(self, rng: np.random.Generator) -> list[Waveform]:
        pair = self.machine.render(rng)
        rms = compute_rms(pair[0])
        if self.texture:
            gain, depth = rms * db_to_amplitude(rng.uniform(-12, 4)), 0.5 * rng.random()
            for x in pair:
                drift = dsp.generate_drift(rng, len(x), depth)
                x += gain * drift * self.texture.render(rng, len(x))
        if self.transients:
            _add_irregular_transients(pair, self.transients, rng)
        if rng.random() < 0.25:
            pair = _start_and_stop(pair, rng)
        if rng.random() < 0.3:
            speed = 1 + rng.uniform(-0.03, 0.03)
            pair[1] = soxr.resample(pair[1], SAMPLE_RATE * speed, SAMPLE_RATE, quality="MQ")
        if rng.random() < 0.3:
            pair[1] = _equalize(pair[1], rng)
        for x, background in zip(pair, self.backgrounds, strict=True):
            if background:
                noise = background.render(rng, len(x))
                peak_db = float(compute_frame_levels(noise).max())
                x += noise * (compute_rms(x) * db_to_amplitude(rng.uniform(-10, 3) - peak_db))
        gap_db = np.clip(rng.normal(0, sample_log_uniform(rng, 0.05, 4)), -MAX_GAP_DB, MAX_GAP_DB)
        pair[1] = pair[1] * (compute_rms(pair[0]) / compute_rms(pair[1]) * db_to_amplitude(gap_db))
        return pair


class FieldChangeSampler(AugmentedChangeSampler):
    change_probability = 0.36
    machine_louder_db = (5.0, 15.0)

    def augment_machine(self, rng: np.random.Generator, machine: Machine) -> Machine:
        """Durations are given for a `machine` of 10 s, and scale with its `seconds`."""
        index = rng.choice(len(DURATION_RANGES), p=list(DURATION_RANGES.values()))
        low, high = list(DURATION_RANGES)[index]
        seconds = max(rng.uniform(low, high) * getattr(machine, "seconds", 10) / 10, 1)
        if isinstance(machine, RecordedMachine):
            machine = LoopedMachine(machine.recordings, seconds)
        augmented = super().augment_machine(rng, replace(machine, seconds=seconds))  # type: ignore[type-var]
        assert isinstance(augmented, AugmentedMachine)
        lengths = seconds, seconds * (rng.uniform(0.7, 1) if rng.random() < 0.1 else 1)
        texture, *backgrounds = (self._sample_recording(rng, p) for p in (0.25, 0.15, 0.15))
        count = rng.integers(1, 4) * (rng.random() < 0.25)
        transients = tuple(self.sample_sound(rng, "periodic") for _ in range(count))
        augmented = replace(augmented, max_seconds=lengths)
        return VaryingMachine(augmented, texture, (backgrounds[0], backgrounds[1]), transients)

    def _sample_recording(
        self, rng: np.random.Generator, probability: float
    ) -> RecordedSound | None:
        event = self.sample_event(rng, "non_periodic", probability)
        speed = sample_log_uniform(rng, 0.6, 1.4)
        return event and RecordedSound(event.clip, 5.0, steady=True, speed=speed)


def _add_irregular_transients(
    pair: list[Waveform], sounds: tuple[Sound, ...], rng: np.random.Generator
) -> None:
    """Add a Poisson process with the same rate and level distribution to each waveform."""
    rendered = [sound.render(rng, 0) for sound in sounds]
    peak = compute_rms(pair[0]) * db_to_amplitude(rng.uniform(0, 18))
    rate, std_db = sample_log_uniform(rng, 0.5, 10), rng.uniform(1, 5)
    for x in pair:
        for onset in rng.integers(len(x), size=1 + rng.poisson(rate * len(x) / SAMPLE_RATE)):
            sound = rendered[rng.integers(len(rendered))][: len(x) - onset]
            gain = peak * db_to_amplitude(rng.normal(0, std_db)) / (np.abs(sound).max() + 1e-9)
            x[onset : onset + len(sound)] += gain * sound


def _start_and_stop(pair: list[Waveform], rng: np.random.Generator) -> list[Waveform]:
    """Run the machine for a part of each clip, over background noise that does not stop."""
    start, stop = rng.uniform(0, 0.25, 2) * (rng.random(2) < 0.8)
    ramp_seconds, jitter = sample_log_uniform(rng, 0.01, 0.6), sample_log_uniform(rng, 0.005, 0.12)
    noise_rms = compute_rms(pair[0]) * db_to_amplitude(rng.uniform(-28, -2))
    envelope, results = sample_factory_envelope(rng), []
    for x in pair:
        first, last = (np.array([start, 1 - stop]) + rng.uniform(-jitter, jitter, 2)) * len(x)
        indices = np.arange(len(x), dtype=np.float32)
        distances = np.minimum(indices - float(first), float(last) - indices)
        gate = np.clip(distances / dsp.count_samples(ramp_seconds) + 0.5, 0, 1)
        noise = generate_factory_noise(rng, len(x), envelope + rng.normal(0, 1.5, len(envelope)))
        results.append(x * gate + noise_rms * db_to_amplitude(rng.uniform(-2, 2)) * noise)
    return results


def _equalize(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Change one wide band by up to 4 dB."""
    center, quality = sample_log_uniform(rng, 80, 5000), rng.uniform(0.8, 3)
    b, a = scipy.signal.iirpeak(center, quality, SAMPLE_RATE)
    gain = db_to_amplitude(rng.uniform(-4, 4))
    return scipy.signal.lfilter(a + (gain - 1) * b, a, waveform).astype(np.float32)
