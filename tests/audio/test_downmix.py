import numpy as np
import pytest
from helpers import make_tone, make_white_noise, write_audio

from onocap.audio.io import read_audio, to_waveform

HUM = make_tone(120, 1, 0.05) + make_white_noise(0, 1, 0.01)
DITHER = make_white_noise(1, 1, 2**-15)
ZEROS = np.zeros_like(HUM)


@pytest.mark.parametrize(
    "channels",
    [
        [HUM, -HUM],
        [HUM, ZEROS],
        [DITHER, HUM],
        [ZEROS + 0.3, HUM],
        [HUM, make_white_noise(2, 1, 0.001)],
        [*[HUM] * 7, ZEROS],
        [-HUM, *[HUM] * 7],
        [ZEROS, HUM, -HUM, HUM],
        [*[ZEROS] * 7, HUM],
    ],
)
def test_dead_and_inverted_channels_do_not_affect_the_downmix(tmp_path, channels):
    path = write_audio(tmp_path / "a.wav", np.stack(channels, axis=1), 44_100, subtype="FLOAT")
    blocks = []
    actual = read_audio(path, on_block=blocks.append)
    np.testing.assert_array_equal(actual, to_waveform(HUM, 44_100))
    assert sum(map(len, blocks)) == len(HUM)


def test_nearly_inverted_channel_is_corrected():
    other = 0.9 * np.roll(HUM, 1) + make_white_noise(1, 1, 0.003)
    np.testing.assert_allclose(to_waveform([HUM, -other], 16_000), (HUM + other) / 2, atol=1e-7)


@pytest.mark.parametrize(
    "channels",
    [[HUM, 0.1 * HUM], [HUM, make_white_noise(1, 1, 0.01)], [ZEROS, ZEROS], [ZEROS + 0.3, ZEROS]],
)
def test_ordinary_channels_give_their_mean(channels):
    expected = np.mean(channels, axis=0, dtype=np.float64).astype(np.float32)
    np.testing.assert_array_equal(to_waveform(channels, 16_000), expected)


def test_level_is_continuous_in_channel_gain_and_phase():
    tone, times = make_tone(100), np.arange(16_000) / 16_000
    by_gain = [tone * 10 ** (decibels / 20) for decibels in np.arange(-40, 0, 0.5)]
    phases = np.radians(range(181))
    by_phase = [tone.max() * np.sin(2 * np.pi * 100 * times + phase) for phase in phases]
    for channels in by_gain, by_phase:
        levels = [20 * np.log10(to_waveform([tone, c], 16_000).std()) for c in channels]
        assert np.abs(np.diff(levels)).max() < 1.5
