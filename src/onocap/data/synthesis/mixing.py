"""Mixing a change's sources into the two waveforms of a machine."""

import numpy as np

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.synthesis.changes import ChangeSpec, MixtureSource
from onocap.data.synthesis.dsp import compute_band_powers, compute_frame_spectra, db_to_amplitude


def mix_sources(change: ChangeSpec, pair: list[Waveform], rng: np.random.Generator) -> None:
    """Add the sources to `pair` in place, at a common level that gives both `change.snr_db`."""
    if not any(change.sources):
        return
    backgrounds = np.array([compute_frame_spectra(mixture).mean(axis=0) for mixture in pair])
    masker = np.max([compute_band_powers(spectrum) for spectrum in backgrounds], axis=0)
    masker += masker.max() * 1e-4  # otherwise a faint sound has a high SNR in an empty band
    steady = change.category == "stationary"
    rendered, masking_level = [], 0.0
    for mixture, source in zip(pair, change.sources, strict=True):
        if source:
            sound = source.sound.render(rng, len(mixture))
            spectra = compute_frame_spectra(sound)
            spectrum = spectra.mean(axis=0) if steady else spectra[spectra.sum(axis=1).argmax()]
            power = float(spectrum.sum()) + 1e-12
            rendered.append((mixture, source, sound, power))
            masking_power = float((masker / compute_band_powers(spectrum)).min() * power)
            masking_level = max(masking_level, masking_power**0.5)
    min_level = float(backgrounds.sum(axis=1).max()) ** 0.5 * db_to_amplitude(change.min_level_db)
    level = max(masking_level * db_to_amplitude(change.snr_db), min_level)
    for mixture, source, sound, power in rendered:
        sound *= level * db_to_amplitude(source.gain_db) / power**0.5
        if steady:
            if source.rate:
                sound *= _generate_tremolo(source.rate, len(sound), rng)
            mixture += sound
            continue
        for onset in _sample_onsets(source, change.category, len(mixture), len(sound), rng):
            segment = mixture[onset : onset + len(sound)]
            segment += sound[: len(segment)] * rng.uniform(0.9, 1.1)


def _generate_tremolo(rate: float, length: int, rng: np.random.Generator) -> Waveform:
    phase = np.arange(length, dtype=np.float32) * (2 * np.pi * rate / SAMPLE_RATE)
    phase += rng.uniform(0, 2 * np.pi)
    return 1 + 0.7 * np.sin(phase, out=phase)


def _sample_onsets(
    source: MixtureSource, category: str, length: int, sound_length: int, rng: np.random.Generator
) -> np.ndarray:
    if category == "periodic":
        period = SAMPLE_RATE / source.rate
        onsets = np.arange(rng.uniform(0, min(period, length / 2)), length, period)
        if source.jitter:
            offsets = rng.normal(0, source.jitter * period, len(onsets))
            onsets += offsets if rng.random() < 0.5 else offsets.cumsum()
        return onsets[(onsets >= 0) & (onsets < length)].astype(int)
    # The count assumes at least 10 s, so that "faster" means more onsets in a short clip too.
    onset_count = max(round(source.rate * max(length / SAMPLE_RATE, 10)), 1)
    return rng.integers(max(length - sound_length, length // 2, 1), size=onset_count)
