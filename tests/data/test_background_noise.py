import numpy as np
from helpers import make_white_noise
from scipy.signal import welch

from onocap.data.synthesis.background_noise import add_background_noise


def test_add_background_noise_usually_changes_spectrum_and_keeps_input():
    waveform, rng = make_white_noise(0, 3), np.random.default_rng(0)
    noisy = np.array([add_background_noise(waveform, rng) for _ in range(40)])
    np.testing.assert_array_equal(waveform, make_white_noise(0, 3))
    gains_db = 10 * np.log10(welch(noisy)[1] / welch(waveform)[1])
    assert 0.5 < np.mean(np.ptp(gains_db, axis=1) > 2) < 1
    assert gains_db.min() > -1.5  # no band is attenuated
