"""The rules that derive an onomatopoeia from a sound's acoustics. See docs/data.md."""

from bisect import bisect
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from onocap.audio.activity import HOP_LENGTH, compute_frame_levels
from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.synthesis.dsp import FFT_SIZE, compute_frame_spectra
from onocap.text.kana import Phonemes

REGISTER_EDGES_HZ = (350, 1000, 2800)
SHARP_ATTACK_SECONDS = 0.02
SHORT_SECONDS, LONG_SECONDS = 0.12, 0.45

# By (noisy, sharp attack): one syllable per register, from low to high.
SYLLABLES = {
    (False, False): ("b u", "p o", "p u", "p i"),
    (True, False): ("g o", "z a", "sh a", "sh i"),
    (False, True): ("b o", "k o", "k a", "k i"),
    (True, True): ("d o", "t o", "t a", "ch i"),
}


@dataclass(frozen=True)
class Acoustics:
    frequency: float  # Hz
    noisy: bool
    attack: float  # seconds
    duration: float  # seconds; infinite for a steady sound


def select_syllable(acoustics: Acoustics) -> Phonemes:
    row = SYLLABLES[acoustics.noisy, acoustics.attack < SHARP_ATTACK_SECONDS]
    return tuple(row[bisect(REGISTER_EDGES_HZ, acoustics.frequency)].split())


def derive_word(acoustics: Acoustics, repeat_count: int = 1) -> Phonemes:
    """Return a word that ends in `q`, `N` or a long vowel, by increasing duration."""
    consonant, vowel = select_syllable(acoustics)
    if acoustics.duration < SHORT_SECONDS:
        return (consonant, vowel) * repeat_count + ("q",) * (repeat_count == 1)
    if acoustics.duration < LONG_SECONDS:
        return (consonant, vowel, "N") * repeat_count
    return (consonant, f"{vowel}:", *("N",) * (not acoustics.noisy)) * repeat_count


def estimate_steady_word(waveform: Waveform) -> Phonemes:
    return derive_word(estimate_acoustics(waveform, steady=True))


def estimate_acoustics(waveform: Waveform, steady: bool) -> Acoustics:
    """Measure the steady component of `waveform` if `steady`, and otherwise its loudest event."""
    spectra = compute_frame_spectra(waveform)
    spectrum = (np.median(spectra, axis=0) if steady else spectra.mean(axis=0))[4:] + 1e-15
    frequencies = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)[4:]
    frequency = float(np.exp(np.average(np.log(frequencies), weights=spectrum)))
    peak_power = spectrum[spectrum > 4 * median_filter(spectrum, 21, mode="mirror")].sum()
    noisy = bool(peak_power < 0.5 * spectrum.sum())
    if steady:
        return Acoustics(frequency, noisy, attack=np.inf, duration=np.inf)
    levels = compute_frame_levels(waveform)
    active = np.flatnonzero(levels > levels.max() - 25)
    attack = (np.argmax(levels > levels.max() - 6) - active[0]) * HOP_LENGTH / SAMPLE_RATE
    return Acoustics(frequency, noisy, attack, len(active) * HOP_LENGTH / SAMPLE_RATE)
