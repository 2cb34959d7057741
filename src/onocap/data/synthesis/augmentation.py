"""`data.variety=wide`: augmentation for generalizing to unseen machines.

Changes range from just audible to dominant, and most categories have none. Extra machine
components, distractor sounds and microphone responses are added without a label.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads scipy.signal, which takes a second, only on first use

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import FileClip
from onocap.data.synthesis import dsp
from onocap.data.synthesis.background_noise import add_background_noise
from onocap.data.synthesis.changes import ChangeSampler, ChangeSpec, MixtureSource
from onocap.data.synthesis.dsp import compute_rms, db_to_amplitude, sample_log_uniform
from onocap.data.synthesis.machines import Machine, RecordedMachine, SimulatedMachine
from onocap.data.synthesis.mixing import mix_sources
from onocap.data.synthesis.onomatopoeia_rules import Acoustics
from onocap.data.synthesis.sounds import Sound, SyntheticSound
from onocap.text.templates import CATEGORIES, CHANGES

# Sampling weights of appeared, louder, higher and faster (also of their reverses), and changed.
KIND_WEIGHTS = {
    "stationary": (4, 3.5, 4, 0.5, 0.8),
    "periodic": (4, 0.8, 0.6, 3, 0.5),
    "non_periodic": (8, 0.35, 0.25, 0.35, 0.25),
}
RATES_HZ = {"stationary": (0.7, 8.0), "periodic": (0.8, 14.0), "non_periodic": (0.15, 0.4)}
SNR_DB = {"stationary": (3, 18), "periodic": (6, 20), "non_periodic": (11, 22)}
MIN_LEVEL_DB = {"stationary": (-14, 8), "periodic": (-22, 12), "non_periodic": (2, 24)}
DISTRACTOR_SNR_DB = {"stationary": (-6, 4), "periodic": (-8, 0), "non_periodic": (0, 10)}
DISTRACTOR_PROBABILITY = {"stationary": 0.1, "periodic": 0.1, "non_periodic": 0.22}
TRANSIENT_SECONDS = {"periodic": (0.002, 0.15), "non_periodic": (0.025, 1.2)}
EXCERPT_SECONDS = {"periodic": (0.03, 0.08, 0.2), "non_periodic": (0.2, 0.5, 1.0, 2.5)}
EVENT_PROBABILITY = {"stationary": 0.12, "periodic": 0.25, "non_periodic": 0.55}


@dataclass(frozen=True)
class AugmentedMachine:
    """A machine with unlabelled extra sounds, a random microphone response and random durations."""

    machine: Machine
    extra_sounds: tuple[ChangeSpec, ...]
    max_seconds: tuple[float, float]

    @property
    def recordings(self) -> tuple[FileClip, ...]:
        return self.machine.recordings

    @property
    def acoustics(self) -> Acoustics:
        return self.machine.acoustics

    def render(self, rng: np.random.Generator) -> list[Waveform]:
        pair = self.machine.render(rng)
        if rng.random() < 0.6:
            noisy = (add_background_noise(x, rng) for x in pair)
            pair = [y * (compute_rms(x) / compute_rms(y)) for x, y in zip(pair, noisy, strict=True)]
        if rng.random() < 0.7:
            sections = _sample_microphone_filter(rng)
            pair = [scipy.signal.sosfilt(sections, x).astype(np.float32) for x in pair]
        originals, pair = pair, [waveform.copy() for waveform in pair]
        for spec in self.extra_sounds:
            mix_sources(spec, pair, rng)
        if rng.random() < 0.3:  # the extra sounds pause, start or stop within the clip
            for waveform, original in zip(pair, originals, strict=True):
                pause = np.arange(len(waveform) * rng.uniform(0.06, 0.4), dtype=int)
                pause = (pause + rng.integers(len(waveform))) % len(waveform)
                waveform[pause] = original[pause]
        if rng.random() < 0.04:
            pair[1] = pair[0]
        # Levels agree within 0.05 dB in some corpora, but not in recordings from a factory floor.
        gap_db = np.clip(rng.normal(0, sample_log_uniform(rng, 0.03, 2.0)), -2.5, 2.5)
        pair[1] = pair[1] * (compute_rms(pair[0]) / compute_rms(pair[1]) * db_to_amplitude(gap_db))
        lengths = map(dsp.count_samples, self.max_seconds)
        return [x[:length] for x, length in zip(pair, lengths, strict=True)]


class AugmentedChangeSampler(ChangeSampler):
    adds_reversed_pairs = False  # ChangeClassifier is symmetric by construction
    change_probability = 0.42  # per category
    unchanged_source_probability = 0.1
    machine_louder_db = (4.0, 16.0)
    louder_db = (6.0, 16.0)
    higher_octaves = (0.12, 1.2)
    faster_ratio = (1.3, 3.0)

    def augment_machine(self, rng: np.random.Generator, machine: Machine) -> Machine:
        if isinstance(machine, RecordedMachine) and rng.random() < 0.12:
            machine = SimulatedMachine.sample(rng, machine.seconds)
        elif isinstance(machine, RecordedMachine) and rng.random() < 0.8:
            machine = replace(machine, speed=sample_log_uniform(rng, 0.6, 1.7))
        extras = [self._sample_component(rng, c) for c in CATEGORIES[:2] if rng.random() < 0.3]
        for category in CATEGORIES:
            if rng.random() < DISTRACTOR_PROBABILITY[category]:
                extras.append(self._sample_distractor(rng, category))
        first, second = (sample_log_uniform(rng, 1, 14) for _ in range(2))
        durations = [(60.0, 60.0), (first, first), (first, second)]
        return AugmentedMachine(machine, tuple(extras), durations[rng.choice(3, p=[0.8, 0.1, 0.1])])

    def sample_kind(self, rng: np.random.Generator, category: str) -> str | None:
        if rng.random() >= self.change_probability:
            return None
        weights = np.repeat(KIND_WEIGHTS[category], 2)[: len(CHANGES)]
        return CHANGES[rng.choice(len(CHANGES), p=weights / weights.sum())]

    def sample_sound(self, rng: np.random.Generator, category: str) -> Sound:
        if event := self.sample_event(rng, category, EVENT_PROBABILITY[category]):
            seconds = float(rng.choice(EXCERPT_SECONDS.get(category, [event.seconds])))
            return replace(event, seconds=seconds, speed=sample_log_uniform(rng, 0.7, 1.4))
        attack = duration = np.inf
        if category != "stationary":
            duration = sample_log_uniform(rng, *TRANSIENT_SECONDS[category])
            is_soft = duration > 0.04 and rng.random() < 0.2
            attack = rng.uniform(0.011, 0.04) if is_soft else sample_log_uniform(rng, 5e-5, 2e-3)
        noisy = rng.random() < (0.22 if category == "stationary" else 0.5)
        min_frequency = max(70, 2 / duration)  # a transient lasts at least two periods
        acoustics = Acoustics(sample_log_uniform(rng, min_frequency, 6500), noisy, attack, duration)
        width = sample_log_uniform(rng, 0.1, 12) if noisy else rng.random() * (rng.random() < 0.6)
        drift, gain = sample_log_uniform(rng, 1e-4, 0.015), sample_log_uniform(rng, 0.005, 0.7)
        return SyntheticSound(acoustics, width, int(rng.integers(1 << 32)), drift, noise_gain=gain)

    def sample_source(self, rng: np.random.Generator, category: str, cyclic: bool) -> MixtureSource:
        sound = self.sample_sound(rng, category)
        rate = sample_log_uniform(rng, *RATES_HZ[category]) if cyclic else 0
        if category == "periodic":  # overlapping transients would form a steady sound
            rate = min(rate, 0.6 / sound.acoustics.duration)
        jitter = sample_log_uniform(rng, 0.002, 0.1) * (rng.random() < 0.6)
        return MixtureSource(sound, rate, jitter=jitter)

    def sample_levels(
        self, rng: np.random.Generator, category: str, sound: Sound
    ) -> tuple[float, float]:
        # Factory noise fluctuates in wide bands, so steady noise needs a higher SNR than a tone.
        margin_db = 8 if category == "stationary" and sound.acoustics.noisy else 0
        return margin_db + rng.uniform(*SNR_DB[category]), rng.uniform(*MIN_LEVEL_DB[category])

    def _sample_component(self, rng: np.random.Generator, category: str) -> ChangeSpec:
        """Sample a sound of the machine itself, which varies slightly between the two clips."""
        before = self.sample_source(rng, category, category == "periodic" or rng.random() < 0.3)
        if category == "periodic" and rng.random() < 0.3:  # long strokes, as of a slide rail
            sound = self.sample_sound(rng, "non_periodic")
            before = replace(before, sound=sound, rate=min(0.6 / sound.acoustics.duration, 3))
        before = replace(before, rate=before.rate * rng.choice([1, 0.3]))
        variation = rng.random()
        after = MixtureSource(
            before.sound.shift_pitch(1 + variation * rng.uniform(-0.025, 0.025)),
            before.rate * (1 + variation * rng.uniform(-0.08, 0.08)),
            variation * rng.uniform(-2.5, 2.5),
            before.jitter,
        )
        return ChangeSpec(category, None, (before, after), rng.uniform(0, 22))

    def _sample_distractor(self, rng: np.random.Generator, category: str) -> ChangeSpec:
        """Sample a faint sound that occurs in only one clip."""
        source = self.sample_source(rng, category, category == "periodic" or rng.random() < 0.3)
        sources = (source, None) if rng.random() < 0.5 else (None, source)
        min_level_db = rng.uniform(-20, 0) if category == "non_periodic" else -np.inf
        snr_db = rng.uniform(*DISTRACTOR_SNR_DB[category])
        return ChangeSpec(category, None, sources, snr_db, min_level_db)


def _sample_microphone_filter(rng: np.random.Generator) -> np.ndarray:
    """Return second-order sections: a tilt, a resonance, and optional high and low cutoffs."""
    corners = [sample_log_uniform(rng, 150, 3000) for _ in range(2)]
    pole, zero = (np.exp(-2 * np.pi * frequency / SAMPLE_RATE) for frequency in corners)
    center, quality = sample_log_uniform(rng, 150, 6000), rng.uniform(1.2, 4)
    b, a = scipy.signal.iirpeak(center, quality, SAMPLE_RATE)
    sections = [[1, -zero, 0, 1, -pole, 0], [*(a + rng.uniform(-0.7, 3) * b), *a]]
    if rng.random() < 0.3:
        cutoff = sample_log_uniform(rng, 40, 400)
        sections.extend(scipy.signal.butter(2, cutoff, "high", output="sos", fs=SAMPLE_RATE))
    if rng.random() < 0.08:
        cutoff = rng.uniform(3800, 7000)
        sections.extend(scipy.signal.cheby2(8, 70, cutoff, "low", output="sos", fs=SAMPLE_RATE))
    return np.array(sections)
