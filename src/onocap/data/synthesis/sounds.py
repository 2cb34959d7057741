"""Single steady or transient sounds, synthesized or excerpted from a recording."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import soxr

from onocap.audio.activity import HOP_LENGTH, compute_frame_levels
from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import FileClip
from onocap.data.synthesis import dsp
from onocap.data.synthesis.dsp import compute_rms, count_samples, sample_log_uniform
from onocap.data.synthesis.onomatopoeia_rules import Acoustics, estimate_acoustics

MAX_FREQUENCY_HZ = 7000
WAVETABLE_BITS = 12


@dataclass(frozen=True)
class SyntheticSound:
    """A steady hum, whine or hiss, or a transient tick, knock, ring, beep or scrape."""

    acoustics: Acoustics
    bandwidth: float  # 0: a pure tone or narrow noise; 1: many overtones or wide noise; unbounded
    seed: int
    pitch_drift: float = 0.003  # a tone's maximum relative deviation
    noise_gain: float = 0.0  # of the white noise in an impact

    @classmethod
    def sample(cls, rng: np.random.Generator, max_seconds: float = np.inf) -> Self:
        """Sample a transient, or a steady sound if `max_seconds` is infinite."""
        attack = duration = np.inf
        if max_seconds < np.inf:
            duration = sample_log_uniform(rng, 0.03, max_seconds)
            is_soft = duration > 0.08 and rng.random() < 0.4
            attack = rng.uniform(0.03, 0.06) if is_soft else sample_log_uniform(rng, 0.0005, 0.005)
        frequency = sample_log_uniform(rng, 110, 6000)
        acoustics = Acoustics(frequency, rng.random() < 0.5, attack, duration)
        return cls(acoustics, rng.random(), int(rng.integers(1 << 32)))

    def shift_pitch(self, ratio: float) -> Self:
        frequency = self.acoustics.frequency * ratio
        return replace(self, acoustics=replace(self.acoustics, frequency=frequency))

    def render(self, rng: np.random.Generator, length: int) -> Waveform:
        """Return `length` samples of a steady sound, or one complete transient."""
        attack, duration = self.acoustics.attack, self.acoustics.duration
        if duration == np.inf:
            return (self._render_noise if self.acoustics.noisy else self._render_tone)(rng, length)
        time = np.arange(count_samples(1.5 * duration), dtype=np.float32) / SAMPLE_RATE
        if attack > 0.01:  # sustained, like a beep or a scrape
            envelope = np.clip(np.minimum(time, duration - time) / attack, 0, 1)
            carrier = self._render_tone
        else:  # an impact, which decays by 30 dB in `duration`
            envelope = np.minimum(time / attack, 1) * np.exp(-3.45 * time / duration)
            carrier = self._render_modes
        return (self._render_noise if self.acoustics.noisy else carrier)(rng, len(time)) * envelope

    def compute_noise_envelope(self, octaves: np.ndarray) -> np.ndarray:
        """Return the level in dB at `octaves` above 1 kHz."""
        center, width = float(np.log2(self.acoustics.frequency / 1000)), 0.2 + 0.5 * self.bandwidth
        return -6 * np.square((octaves - center) / width)

    def _render_noise(self, rng: np.random.Generator, length: int) -> Waveform:
        return dsp.generate_noise(rng, length, self.compute_noise_envelope)

    def _render_tone(self, rng: np.random.Generator, length: int) -> Waveform:
        frequency_ratios = dsp.generate_drift(rng, length, self.pitch_drift)
        phase_steps = frequency_ratios * (self.acoustics.frequency * 2**32 / SAMPLE_RATE)
        phase = phase_steps.astype(np.uint32)
        np.cumsum(phase, out=phase)  # overflows once per period
        phase >>= 32 - WAVETABLE_BITS
        return _compute_wavetable(self).take(phase, mode="wrap")

    def _render_modes(self, rng: np.random.Generator, length: int) -> Waveform:
        ratios = np.array([1, *np.random.default_rng(self.seed).uniform(1.3, 4.5, 3)])
        modes = self.acoustics.frequency * ratios
        amplitudes = np.array([1, *(0.7 * self.bandwidth / ratios[1:])]) * (modes < SAMPLE_RATE / 2)
        phases = np.outer(np.arange(length), 2 * np.pi * modes / SAMPLE_RATE).astype(np.float32)
        waveform = np.sin(phases) @ amplitudes.astype(np.float32)
        if self.noise_gain:
            waveform += self.noise_gain * rng.standard_normal(length, np.float32)
        return waveform


@dataclass(frozen=True)
class RecordedSound:
    """The loudest `seconds` of a recorded event, looped if `steady`."""

    clip: FileClip
    seconds: float
    steady: bool = False
    speed: float = 1.0

    @property
    def acoustics(self) -> Acoustics:
        original = _measure_excerpt(self.clip, self.seconds, self.steady)
        return replace(original, frequency=original.frequency * self.speed)

    def shift_pitch(self, ratio: float) -> Self:
        return replace(self, speed=self.speed * ratio)

    def has_steady_level(self) -> bool:
        levels = compute_frame_levels(_read_excerpt(self.clip, self.seconds))
        return len(levels) > 100 and bool(np.ptp(np.percentile(levels, [3, 100])) < 12)

    def render(self, rng: np.random.Generator, length: int) -> Waveform:
        excerpt = _read_excerpt(self.clip, self.seconds)
        waveform = soxr.resample(excerpt, SAMPLE_RATE * self.speed, SAMPLE_RATE, quality="LQ")
        if self.steady:
            return dsp.read_looped(waveform, int(rng.integers(len(waveform))), length)
        ramp = np.arange(len(waveform), dtype=np.float32)
        return waveform * np.minimum(np.minimum(ramp / 32, ramp[::-1] * 4 / len(waveform)), 1)


Sound = SyntheticSound | RecordedSound


@lru_cache(maxsize=64)
def _compute_wavetable(sound: SyntheticSound) -> Waveform:
    """Return one period of a harmonic tone, with unit RMS."""
    max_harmonic = min(1 + 10 * sound.bandwidth**2, MAX_FREQUENCY_HZ / sound.acoustics.frequency)
    harmonics, size = np.arange(1, max_harmonic + 0.01), 1 << WAVETABLE_BITS
    amplitudes = np.random.default_rng(sound.seed).uniform(0.4, 1, len(harmonics)) / harmonics
    period = np.sin(np.outer(np.arange(size) * 2 * np.pi / size, harmonics)) @ amplitudes
    return (period / compute_rms(period)).astype(np.float32)


@lru_cache(maxsize=2048)
def _read_excerpt(clip: FileClip, seconds: float) -> Waveform:
    waveform, length = clip.read(), count_samples(seconds)
    peak_index = int(compute_frame_levels(waveform).argmax()) * HOP_LENGTH
    start = max(min(peak_index - count_samples(seconds / 6), len(waveform) - length), 0)
    excerpt = waveform[start : start + length]
    padding = (0, max(HOP_LENGTH - len(excerpt), 0))
    return np.pad(excerpt - excerpt.mean(), padding) / compute_rms(excerpt)


@lru_cache(maxsize=1 << 16)
def _measure_excerpt(clip: FileClip, seconds: float, steady: bool) -> Acoustics:
    return estimate_acoustics(_read_excerpt(clip, seconds), steady)
