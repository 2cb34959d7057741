import librosa
import numpy as np
import pytest
import torch
from helpers import make_tone, make_white_noise

from onocap.features import log_mel
from onocap.features.log_mel import LogMel


@pytest.mark.parametrize("chunk_size", [2048, 100, 156])
@pytest.mark.parametrize(("bands", "window_ms", "frame_count"), [(64, 64, 313), (40, 40, 501)])
def test_log_mel_equals_librosa(bands, window_ms, frame_count, chunk_size, monkeypatch):
    monkeypatch.setattr(log_mel, "FRAME_CHUNK_SIZE", chunk_size)
    waveform = make_white_noise(0, 10) + make_tone(440, 10)
    power = np.abs(librosa.stft(waveform, n_fft=16 * window_ms, hop_length=8 * window_ms)) ** 2
    mel = librosa.filters.mel(sr=16_000, n_fft=16 * window_ms, n_mels=bands) @ power
    actual = LogMel(bands, window_ms, window_ms // 2)(torch.from_numpy(waveform))
    assert actual.shape == (frame_count, bands)
    np.testing.assert_allclose(actual, librosa.power_to_db(mel, top_db=None).T, atol=0.01)


@pytest.mark.parametrize("padding", ["constant", "reflect"])
def test_batch_equals_single_clips(padding):
    frontend = LogMel(padding=padding)
    waveforms = torch.from_numpy(np.stack([make_white_noise(seed) for seed in range(3)]))
    torch.testing.assert_close(frontend(waveforms), torch.stack(list(map(frontend, waveforms))))


def test_features_preserve_gain():
    quiet, loud = (LogMel().extract(make_white_noise(0) * gain) for gain in (1, 2))
    np.testing.assert_allclose(loud - quiet, 6.02, atol=0.05)


def test_extract_ignores_autocast():
    expected = LogMel().extract(make_white_noise(0))
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(LogMel().extract(make_white_noise(0)), expected)
