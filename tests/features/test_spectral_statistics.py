import numpy as np
import pytest
from helpers import make_impulse, make_pulse_train, make_tone, make_white_noise

from onocap.features.spectral_statistics import (
    FEATURE_SIZE,
    RATE_EDGES,
    SPECTRUM_BAND_COUNT,
    SpectralStatistics,
    compute_band_edges,
    split_windows,
)


def test_spectrum_gives_noise_variance_and_tone_band():
    statistics = SpectralStatistics.from_waveform(
        make_white_noise(0, 10, 0.1) + make_tone(1000, 10)
    )
    mean = statistics.spectrum[:, -2]
    assert np.median(mean) == pytest.approx(-20, abs=0.3)
    assert mean.argmax() == np.searchsorted(compute_band_edges(SPECTRUM_BAND_COUNT), 1000) - 1


def test_gain_shifts_levels_and_preserves_modulation_spectrum():
    waveform = make_white_noise(0, 3) + make_pulse_train(4, 3)
    quiet, loud = (
        SpectralStatistics.from_waveform(waveform),
        SpectralStatistics.from_waveform(10 * waveform),
    )
    for field in "spectrum", "band_levels", "transient_levels", "level":
        np.testing.assert_allclose(getattr(loud, field) - getattr(quiet, field), 20, atol=0.01)
    np.testing.assert_allclose(loud.modulation_spectrum, quiet.modulation_spectrum, atol=0.01)


def test_band_levels_are_invariant_to_impulse_time():
    early, late = (
        SpectralStatistics.from_waveform(make_white_noise(0, 10, 0.01) + make_impulse(onset, 10))
        for onset in (1.23, 8.5)
    )
    background = SpectralStatistics.from_waveform(make_white_noise(0, 10, 0.01))
    assert (
        np.abs(late.band_levels - early.band_levels).max()
        < 6
        < 20
        < (late.band_levels - background.band_levels).max()
    )


def test_modulation_spectrum_peaks_at_pulse_rate():
    waveform = make_white_noise(0, 10, 0.01) + make_pulse_train(5, 10)
    statistics = SpectralStatistics.from_waveform(waveform)
    _, onset_depth, autocorrelation = statistics.modulation_spectrum[-2].T
    assert (onset_depth * autocorrelation).argmax() == np.searchsorted(RATE_EDGES, 5) - 1


@pytest.mark.parametrize(
    "waveform", [np.zeros(16_000, "f4"), np.ones(1, "f4"), make_white_noise(0, 14.9)]
)
def test_statistics_are_finite_and_unflatten_inverts_flatten(waveform):
    statistics = SpectralStatistics.from_waveform(waveform)
    assert statistics.flatten().shape == (FEATURE_SIZE,)
    assert np.isfinite(statistics.flatten()).all()
    for field, restored in zip(
        statistics, SpectralStatistics.unflatten(statistics.flatten()), strict=True
    ):
        np.testing.assert_allclose(restored, field, rtol=1e-6)


def test_split_windows_gives_about_ten_seconds_per_window():
    assert [len(split_windows(np.zeros(16_000 * n))) for n in (1, 11, 16, 600)] == [1, 1, 2, 60]
