"""Simulated sound events (impacts, beeps, rings, scrapes and repeats) with rule-based labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from onocap.audio.io import Waveform
from onocap.data.synthesis import onomatopoeia_rules
from onocap.data.synthesis.background_noise import generate_factory_noise, sample_factory_envelope
from onocap.data.synthesis.dsp import count_samples, db_to_amplitude
from onocap.data.synthesis.keys import compute_clip_key
from onocap.data.synthesis.sounds import SyntheticSound
from onocap.text.kana import Phonemes


@dataclass(frozen=True)
class SimulatedEvent:
    """A transient that may repeat, or follow a short different one, as in "pi-pon"."""

    prefix: SyntheticSound | None
    transient: SyntheticSound
    repeat_count: int
    seed: int

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        repeat_count = int(rng.choice([1, 2, 3, 4], p=[0.6, 0.2, 0.12, 0.08]))
        has_prefix = repeat_count == 1 and rng.random() < 0.4
        prefix = SyntheticSound.sample(rng, max_seconds=0.12) if has_prefix else None
        transient = SyntheticSound.sample(rng, max_seconds=1.2 / repeat_count)
        return cls(prefix, transient, repeat_count, int(rng.integers(1 << 32)))

    @property
    def phonemes(self) -> Phonemes:
        prefix = onomatopoeia_rules.select_syllable(self.prefix.acoustics) if self.prefix else ()
        return prefix + onomatopoeia_rules.derive_word(self.transient.acoustics, self.repeat_count)

    @cached_property
    def key(self) -> str:
        return compute_clip_key(self)

    def read(self) -> Waveform:
        rng = np.random.default_rng(self.seed)
        gap_length = count_samples(rng.uniform(0.05, 0.15))
        segments = [np.zeros(count_samples(rng.uniform(0.02, 0.2)), np.float32)]
        for sound in [*filter(None, [self.prefix]), *[self.transient] * self.repeat_count]:
            segment = sound.render(rng, 0)
            segment *= rng.uniform(0.6, 1) / np.abs(segment).max()
            segments.append(np.pad(segment, (0, gap_length)))
        waveform = np.concatenate([*segments, np.zeros(count_samples(0.1), np.float32)])
        noise = generate_factory_noise(rng, len(waveform), sample_factory_envelope(rng))
        waveform += noise * db_to_amplitude(rng.uniform(-65, -30))
        return waveform * db_to_amplitude(rng.uniform(-30, -3))
