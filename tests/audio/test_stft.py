import numpy as np
from helpers import make_white_noise
from scipy.signal import spectrogram

from onocap.audio.stft import compute_stft


def test_compute_stft_matches_scipy():
    waveform, window = make_white_noise(0), np.hanning(256).astype(np.float32)
    *_, expected = spectrogram(
        waveform, window=window, noverlap=176, detrend=False, scaling="spectrum", mode="complex"
    )
    actual = compute_stft(waveform, window, hop_length=80)
    assert actual.dtype == np.complex64
    np.testing.assert_allclose(actual, expected.T * window.sum(), atol=1e-5)
