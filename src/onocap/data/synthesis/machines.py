"""Two different waveforms of one machine in its normal state, simulated or recorded."""

from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import Protocol, Self

import numpy as np
import soxr
from cachetools import LRUCache, cached

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import FileClip
from onocap.data.synthesis.background_noise import generate_factory_noise, sample_factory_envelope
from onocap.data.synthesis.dsp import compute_rms, count_samples, db_to_amplitude, read_looped
from onocap.data.synthesis.onomatopoeia_rules import Acoustics, estimate_acoustics
from onocap.data.synthesis.sounds import SyntheticSound

MAX_GAP_DB = 1.5  # between the two waveforms' levels; more would be an unlabelled change


class Machine(Protocol):
    @property
    def recordings(self) -> tuple[FileClip, ...]: ...

    @property
    def acoustics(self) -> Acoustics: ...

    def render(self, rng: np.random.Generator) -> list[Waveform]: ...


@dataclass(frozen=True)
class SimulatedMachine:
    """A steady sound over factory noise, whose envelope and level differ between the waveforms."""

    sound: SyntheticSound
    seconds: float
    recordings = ()

    @classmethod
    def sample(cls, rng: np.random.Generator, seconds: float) -> Self:
        return cls(SyntheticSound.sample(rng), seconds)

    @property
    def acoustics(self) -> Acoustics:
        return self.sound.acoustics

    def render(self, rng: np.random.Generator) -> list[Waveform]:
        length, gain = count_samples(self.seconds), db_to_amplitude(rng.uniform(-46, -32))
        envelope, noise_gain = sample_factory_envelope(rng), db_to_amplitude(rng.uniform(-12, 0))
        pair = []
        for _ in range(2):
            waveform = generate_factory_noise(rng, length, envelope + rng.normal(0, 1, 9))
            waveform *= noise_gain
            waveform += self.sound.render(rng, length)
            waveform *= gain * db_to_amplitude(rng.uniform(-0.5, 0.5) * MAX_GAP_DB)
            pair.append(waveform)
        return pair


@dataclass(frozen=True)
class RecordedMachine:
    """Two recordings of one unit, each from a random offset. Augmentation applies to both alike."""

    recordings: tuple[FileClip, FileClip]
    seconds: float
    speed: float = 1.0
    augment: bool = False  # whether to apply a random gain and add factory noise

    @property
    def acoustics(self) -> Acoustics:
        original = _measure_recording(self.recordings[0])
        return replace(original, frequency=original.frequency * self.speed)

    def render(self, rng: np.random.Generator) -> list[Waveform]:
        pair = [self._sample_excerpt(rng, recording) for recording in self.recordings]
        gap_db = 20 * np.log10(compute_rms(pair[1]) / compute_rms(pair[0]))
        pair[1] = pair[1] * db_to_amplitude(np.clip(gap_db, -MAX_GAP_DB, MAX_GAP_DB) - gap_db)
        if not self.augment:
            return pair
        envelope, gain = sample_factory_envelope(rng), db_to_amplitude(rng.uniform(-8, 8))
        noise_rms = compute_rms(pair[0]) * db_to_amplitude(rng.uniform(-25, -3))
        noises = (generate_factory_noise(rng, len(waveform), envelope) for waveform in pair)
        return [gain * (clip + noise_rms * noise) for clip, noise in zip(pair, noises, strict=True)]

    def _sample_excerpt(self, rng: np.random.Generator, recording: FileClip) -> Waveform:
        waveform = _read_recording(recording)
        length = self._get_length(waveform)
        start = int(rng.integers(len(waveform)))
        if self.speed == 1:
            return read_looped(waveform, start, length)
        excerpt = read_looped(waveform, start, int(length * self.speed) + 2)
        return soxr.resample(excerpt, SAMPLE_RATE * self.speed, SAMPLE_RATE, quality="MQ")[:length]

    def _get_length(self, waveform: Waveform) -> int:
        return min(count_samples(self.seconds), len(waveform))


class LoopedMachine(RecordedMachine):
    """Repeats a recording that is shorter than `seconds`."""

    def _get_length(self, waveform: Waveform) -> int:
        return count_samples(self.seconds)


@cached(LRUCache(1 << 28, getsizeof=lambda waveform: waveform.nbytes), lock=Lock())
def _read_recording(recording: FileClip) -> Waveform:
    waveform = recording.read()
    return waveform - waveform.mean()


@lru_cache(maxsize=1 << 16)
def _measure_recording(recording: FileClip) -> Acoustics:
    return estimate_acoustics(_read_recording(recording), steady=True)
