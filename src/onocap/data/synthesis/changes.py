"""Specifying and sampling the nine changes in the three categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onocap.data.items import FileClip
from onocap.data.synthesis import onomatopoeia_rules
from onocap.data.synthesis.dsp import sample_log_uniform
from onocap.data.synthesis.machines import Machine
from onocap.data.synthesis.sounds import MAX_FREQUENCY_HZ, RecordedSound, Sound, SyntheticSound
from onocap.text.caption_parser import NONE, ChangeLabel
from onocap.text.delexicalization import ParsedCaption, count_word_slots
from onocap.text.kana import Phonemes, to_romaji
from onocap.text.templates import CHANGES, REVERSED, render_caption

# Modulation or repetition rates, before a "faster" change.
RATES_HZ = {"stationary": (1.0, 3.0), "periodic": (1.0, 3.0), "non_periodic": (0.2, 0.5)}
MAX_SOUND_SECONDS = {"stationary": np.inf, "periodic": 0.2, "non_periodic": 0.8}


@dataclass(frozen=True)
class MixtureSource:
    """A sound that is mixed into a machine's waveform."""

    sound: Sound
    rate: float  # Hz; 0 for an unmodulated steady sound or a single transient
    gain_db: float = 0.0
    jitter: float = 0.0  # standard deviation of periodic onsets, as a fraction of the period

    def derive_word(self, category: str) -> Phonemes:
        is_repeated = category == "periodic" or (category == "non_periodic" and self.rate)
        return onomatopoeia_rules.derive_word(self.sound.acoustics, 2 if is_repeated else 1)


@dataclass(frozen=True)
class ChangeSpec:
    category: str
    kind: str | None  # one of CHANGES, or None for no change
    sources: tuple[MixtureSource | None, MixtureSource | None]  # before, after
    snr_db: float  # of the sources over the machine, in the band where that ratio is highest
    min_level_db: float = -np.inf  # of the sources, relative to the machine's broadband level
    machine_gains_db: tuple[float, float] = (0.0, 0.0)

    def reverse(self) -> Self:
        kind, gains_db = self.kind and REVERSED[self.kind], self.machine_gains_db[::-1]
        return replace(self, kind=kind, sources=self.sources[::-1], machine_gains_db=gains_db)

    def build_structure(self, machine: Machine) -> ParsedCaption:
        """Return the structured label. Its first word describes the sound before the change."""
        words = [source.derive_word(self.category) for source in self.sources if source]
        if not words:  # the machine itself changed
            words = [onomatopoeia_rules.derive_word(machine.acoustics)]
        words = words[: count_word_slots(self.kind or NONE)]
        label = ChangeLabel(None, self.kind or NONE, to_romaji(words[0]) if words else None)
        return ParsedCaption((label,), tuple(words), render_caption(self.kind, "WORD", "WORD"))


class ChangeSampler:
    """`data.variety=plain`: clearly audible changes, with probability 0.8 per category."""

    adds_reversed_pairs = True  # to the training split, which needs no more audio
    unchanged_source_probability = 0.5  # that "no change" has the same source in both clips
    machine_louder_db = (6.0, 12.0)
    louder_db = (6.0, 12.0)
    higher_octaves = (0.35, 1.0)
    faster_ratio = (1.6, 2.6)

    def __init__(self, events: Sequence[FileClip] = ()) -> None:
        """`events` are the recorded events of one split."""
        self.events = events
        looped = (RecordedSound(clip, seconds=3.0, steady=True) for clip in events)
        self.steady_events = [sound for sound in looped if sound.has_steady_level()]

    def augment_machine(self, rng: np.random.Generator, machine: Machine) -> Machine:
        return machine

    def sample_kind(self, rng: np.random.Generator, category: str) -> str | None:
        return None if rng.random() < 0.2 else CHANGES[rng.integers(len(CHANGES))]

    def sample_event(
        self, rng: np.random.Generator, category: str, probability: float
    ) -> RecordedSound | None:
        """Return a recorded event with `probability`, scaled down for fewer than ten events."""
        count = len(self.steady_events if category == "stationary" else self.events)
        if rng.random() >= probability * min(count / 10, 1):
            return None
        if category == "stationary":
            return self.steady_events[int(rng.integers(count))]
        return RecordedSound(self.events[int(rng.integers(count))], MAX_SOUND_SECONDS[category])

    def sample_sound(self, rng: np.random.Generator, category: str) -> Sound:
        event = self.sample_event(rng, category, probability=0.4)
        return event or SyntheticSound.sample(rng, MAX_SOUND_SECONDS[category])

    def sample_source(self, rng: np.random.Generator, category: str, cyclic: bool) -> MixtureSource:
        sound = self.sample_sound(rng, category)
        return MixtureSource(sound, sample_log_uniform(rng, *RATES_HZ[category]) if cyclic else 0)

    def sample_levels(
        self, rng: np.random.Generator, category: str, sound: Sound
    ) -> tuple[float, float]:
        """Return `snr_db` and `min_level_db`."""
        return rng.uniform(12, 22), -np.inf

    def sample_change(self, rng: np.random.Generator, category: str) -> ChangeSpec:
        kind = self.sample_kind(rng, category)
        if kind in ("disappeared", "quieter", "lower", "slower"):
            return self._sample_spec(rng, category, REVERSED[kind]).reverse()
        return self._sample_spec(rng, category, kind)

    def _sample_spec(self, rng: np.random.Generator, category: str, kind: str | None) -> ChangeSpec:
        cyclic = kind == "faster" or category == "periodic" or rng.random() < 0.3
        before = after = self.sample_source(rng, category, cyclic)
        snr_db, min_level_db = self.sample_levels(rng, category, after.sound)
        spec = ChangeSpec(category, kind, (None, None), snr_db, min_level_db)
        match kind:
            case None if rng.random() >= self.unchanged_source_probability:
                return spec
            case "appeared":
                return replace(spec, sources=(None, after))
            case "louder" if category == "stationary" and rng.random() < 0.6:
                gain_db = rng.uniform(*self.machine_louder_db)
                return replace(spec, machine_gains_db=(-gain_db / 2, gain_db / 2))
            case "louder":
                before = replace(before, gain_db=-3)
                after = replace(after, gain_db=rng.uniform(*self.louder_db) - 3)
            case "higher":
                ratio = 2 ** rng.uniform(*self.higher_octaves)
                headroom = MAX_FREQUENCY_HZ / ratio / before.sound.acoustics.frequency
                before = replace(before, sound=before.sound.shift_pitch(min(headroom, 1)))
                after = replace(after, sound=before.sound.shift_pitch(ratio))
            case "faster":
                after = replace(after, rate=after.rate * rng.uniform(*self.faster_ratio))
            case "changed":  # between tonal and noisy, so that it differs from a change of pitch
                while after.sound.acoustics.noisy == before.sound.acoustics.noisy:
                    after = replace(after, sound=self.sample_sound(rng, category))
        return replace(spec, sources=(before, after))
