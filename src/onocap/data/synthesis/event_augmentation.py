"""Sound events for training a transcriber: a sound is repeated, and played in a random room."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import soxr
from scipy import fft

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import FileClip
from onocap.data.synthesis import dsp
from onocap.data.synthesis.background_noise import sample_factory_envelope
from onocap.data.synthesis.dsp import count_samples, db_to_amplitude, sample_log_uniform
from onocap.data.synthesis.keys import compute_clip_key
from onocap.data.synthesis.sounds import MAX_FREQUENCY_HZ, SyntheticSound

_read_clip = lru_cache(maxsize=16)(FileClip.read)  # a recording's variants are adjacent


@dataclass(frozen=True)
class Excerpt:
    clip: FileClip
    start: int  # samples
    stop: int
    speed: float

    def render(self, rng: np.random.Generator, length: int) -> Waveform:
        excerpt = _read_clip(self.clip)[self.start : self.stop]
        waveform = soxr.resample(excerpt, SAMPLE_RATE * self.speed, SAMPLE_RATE, quality="LQ")
        return _apply_fades(waveform, 0.002, 0.01)


@dataclass(frozen=True)
class Tone:
    frequency: float  # Hz, at the middle of the sweep
    seconds: float
    fade_seconds: float
    rolloff: float  # harmonic n has the amplitude n ** -rolloff
    sweep_octaves: float = 0.0
    vibrato_octaves: float = 0.0
    vibrato_hz: float = 0.0

    def render(self, rng: np.random.Generator, length: int) -> Waveform:
        time = np.arange(count_samples(self.seconds), dtype=np.float32) / SAMPLE_RATE
        octaves = self.sweep_octaves * (time / self.seconds - 0.5)
        octaves += self.vibrato_octaves * np.sin(2 * np.pi * self.vibrato_hz * time)
        frequencies = np.minimum(self.frequency * np.exp2(octaves), MAX_FREQUENCY_HZ)
        harmonics = np.arange(1, min(MAX_FREQUENCY_HZ / frequencies.max(), 60) + 0.01)
        harmonics = harmonics[:: rng.choice([1, 2])].astype(int)  # sawtooth or square
        spectrum = np.zeros(2049, complex)
        spectrum[harmonics] = 1j * harmonics ** -float(self.rolloff)
        cycles = np.cumsum(frequencies, dtype=float) / SAMPLE_RATE
        waveform = fft.irfft(spectrum).astype(np.float32)[(cycles % 1 * 4096).astype(int)]
        return _apply_fades(waveform, self.fade_seconds, self.fade_seconds)


@dataclass(frozen=True)
class AugmentedEvent:
    """`count` sounds, taken in turn from `sounds`, whose onsets are `interval` seconds apart."""

    sounds: tuple[Excerpt | Tone | SyntheticSound, ...]
    count: int
    interval: float
    seed: int

    @cached_property
    def key(self) -> str:
        return compute_clip_key(self)

    def read(self) -> Waveform:
        rng = np.random.default_rng(self.seed)
        sounds = [sound.render(rng, 0) for sound in self.sounds]
        irregularity = 0.15 * rng.random() ** 2
        times = np.arange(self.count) + rng.uniform(-irregularity, irregularity, self.count)
        margins = [count_samples(sample_log_uniform(rng, 0.01, 1.5)) for _ in range(2)]
        onsets = margins[0] + ((times - times[0]) * self.interval * SAMPLE_RATE).astype(int)
        waveform = np.zeros(onsets[-1] + max(map(len, sounds)) + margins[1], np.float32)
        for index, onset in enumerate(onsets):
            sound = sounds[index % len(sounds)]
            waveform[onset : onset + len(sound)] += sound * rng.uniform(1 - 3 * irregularity, 1)
        if rng.random() < 0.6:
            waveform = _apply_room(waveform, rng)
        if self.count == 1 and rng.random() < 0.5:  # a steady sound fills its clip
            waveform = waveform[margins[0] : -margins[1]]
        waveform /= np.abs(waveform).max() + 1e-9
        if rng.random() < 0.6:
            envelope = sample_factory_envelope(rng) * rng.uniform(0, 1.2)
            noise = dsp.generate_noise(
                rng, len(waveform), lambda x: np.interp(x, dsp.ENVELOPE_OCTAVES, envelope)
            )
            waveform += noise * db_to_amplitude(rng.uniform(-65, -28))
        return waveform * 0.5


def _apply_fades(waveform: Waveform, in_seconds: float, out_seconds: float) -> Waveform:
    time = np.arange(1, len(waveform) + 1, dtype=np.float32) / SAMPLE_RATE
    return waveform * np.minimum(np.minimum(time / in_seconds, time[::-1] / out_seconds), 1)


def _apply_room(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Apply a random equalizer, and sometimes reverberation or a telephone's bandwidth."""
    size = fft.next_fast_len(len(waveform) + SAMPLE_RATE // 2, real=True)
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 30) / 1000)
    gains_db = np.interp(octaves, dsp.ENVELOPE_OCTAVES, rng.normal(0, 4, 9))
    if rng.random() < 0.1:
        gains_db -= 400 * np.maximum(octaves - rng.uniform(1.7, 2.5), 0)
    spectrum = fft.rfft(waveform, size) * np.exp(gains_db * (np.log(10) / 20), dtype=np.float32)
    if rng.random() < 0.4:
        length = count_samples(rng.uniform(0.1, 0.5))  # of a decay by 60 dB
        response = rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
        response *= db_to_amplitude(rng.uniform(-20, -3)) / np.linalg.norm(response)
        spectrum *= 1 + fft.rfft(response.astype(np.float32), size)
    return fft.irfft(spectrum, size)[: len(waveform)]
