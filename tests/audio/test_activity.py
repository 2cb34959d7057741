import numpy as np
import pytest
from helpers import make_tone, make_white_noise

from onocap.audio.activity import find_events, is_silent


@pytest.mark.parametrize(
    "waveform", [np.zeros(999, "f4"), np.full(999, 0.2, "f4"), make_white_noise(0, 1, 1e-4)]
)
def test_zeros_dc_offset_and_dither_are_silent(waveform):
    assert is_silent(waveform)
    assert find_events(waveform) == []


def test_find_events_locates_tones_in_noise():
    recording = make_white_noise(0, 10, level=0.002)
    for second in 1, 4, 8:
        recording[second * 16_000 :][:4000] += make_tone(900, 0.25)
    spans = [(event.start / 16_000, event.stop / 16_000) for event in find_events(recording)]
    np.testing.assert_allclose(spans, [(1, 1.25), (4, 4.25), (8, 8.25)], atol=0.17)


def test_find_events_returns_steady_sound_as_one_event():
    assert find_events(make_tone(440, 2)) == [slice(0, 32_000)]
