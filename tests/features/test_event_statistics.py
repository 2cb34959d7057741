import numpy as np
import pytest
from helpers import make_impulse, make_tone, make_white_noise

from onocap.features.event_statistics import EventStatistics


@pytest.mark.parametrize(("length", "frame_count"), [(1, 1), (200, 1), (160_001, 2)])
@pytest.mark.parametrize("level", [0, 0.1])
def test_output_is_finite_with_one_frame_per_window(length, frame_count, level):
    frontend = EventStatistics()
    features = frontend.extract(make_white_noise(0, 11, level)[:length])
    assert features.shape == (frame_count, frontend.size)
    assert np.isfinite(features).all()


def test_output_is_invariant_to_gain_and_digital_silence():
    frontend, waveform = EventStatistics(), make_impulse(0, 0.5) + make_tone(2000, 0.5, 0.01)
    actual = frontend.extract(np.pad(waveform / 64, (1600, 16_000)))
    np.testing.assert_allclose(actual, frontend.extract(waveform), atol=0.01)
