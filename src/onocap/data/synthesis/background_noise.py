"""Factory noise. It can be strong, tonal and different in the two clips, but is never a change."""

import numpy as np

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.synthesis import dsp
from onocap.data.synthesis.dsp import ENVELOPE_OCTAVES, db_to_amplitude, sample_log_uniform


def sample_factory_envelope(rng: np.random.Generator) -> np.ndarray:
    """Return a spectral envelope in dB at each octave from 31 Hz to 8 kHz."""
    return rng.uniform(-6, -1) * np.arange(9) + rng.normal(0, 2.5, 9)


def generate_factory_noise(rng: np.random.Generator, length: int, envelope: np.ndarray) -> Waveform:
    noise = dsp.generate_noise(rng, length, lambda x: np.interp(x, ENVELOPE_OCTAVES, envelope))
    noise *= dsp.generate_drift(rng, length, 0.15)
    return noise


def add_background_noise(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Add random noise, so that a model cannot memorize the backgrounds of its recordings."""
    rms = dsp.compute_rms(waveform)
    if rng.random() < 0.75:
        drift = dsp.generate_drift(rng, len(waveform), 0.6 * rng.random() ** 2)
        gain = rms * db_to_amplitude(rng.uniform(-10, 5))
        waveform = waveform + gain * drift * _generate_similar_noise(waveform, rng)
    if rng.random() < 0.12:
        gain = rms * db_to_amplitude(rng.uniform(-25, -3))
        waveform = waveform + gain * _generate_air_blast(len(waveform), rng)
    return waveform


def _generate_similar_noise(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Return noise with the median spectrum of `waveform`, randomly shifted and equalized."""
    median_db = 10 * np.log10(np.median(dsp.compute_frame_spectra(waveform), axis=0)[1:] + 1e-14)
    bin_octaves = np.log2(np.arange(1, len(median_db) + 1) * SAMPLE_RATE / dsp.FFT_SIZE / 1000)
    shift, gains_db = rng.uniform(-0.8, 0.8), rng.normal(0, 4, 9) + rng.normal(0, 1) * np.arange(9)
    peaks = _sample_spectral_peaks(rng) if rng.random() < 0.35 else []

    def compute_envelope(octaves: np.ndarray) -> np.ndarray:
        levels = np.interp(octaves + shift, bin_octaves, median_db - median_db.max())
        levels += np.interp(octaves, ENVELOPE_OCTAVES, gains_db)
        for frequency, half_width, height in peaks:
            edges = np.log2((frequency + np.array([-half_width, half_width])) / 1e3)
            start, end = np.searchsorted(octaves, edges)
            levels[start:end] += height * np.hanning(end - start)
        return levels

    return dsp.generate_noise(rng, len(waveform), compute_envelope)


def _sample_spectral_peaks(rng: np.random.Generator) -> list[tuple[float, float, float]]:
    """Return each peak's frequency and half width in Hz, and its height in dB."""
    count, base_hz = int(rng.integers(1, 7)), sample_log_uniform(rng, 90, 1200)
    ratios = np.arange(1, count + 1) if rng.random() < 0.4 else [1, *rng.uniform(1, 6, count - 1)]
    return [(base_hz * r, sample_log_uniform(rng, 5, 40), rng.uniform(8, 30)) for r in ratios]


def _generate_air_blast(length: int, rng: np.random.Generator) -> Waveform:
    center, half_length = rng.uniform(0, 2.7), dsp.count_samples(rng.uniform(0.6, 3))
    noise = dsp.generate_noise(rng, length, lambda octaves: -4 * np.square(octaves - center))
    distance = np.abs(np.arange(length, dtype=np.float32) - int(rng.integers(length)))
    return noise * np.clip((half_length - distance) / dsp.count_samples(0.15), 0, 1)
