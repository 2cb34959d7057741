import numpy as np
import pytest
from helpers import make_white_noise
from hypothesis import given, settings
from hypothesis import strategies as st

from onocap.audio.dropouts import remove_dropouts


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 63_000), st.integers(80, 4000)), max_size=4))
def test_spliced_samples_map_to_their_original_times(dropouts):
    waveform = make_white_noise(0, 4)
    for start, length in dropouts:
        waveform[start : start + length] = 0
    spliced, timeline = remove_dropouts(waveform, 16_000)
    assert np.count_nonzero(spliced == 0) < 64
    indices = np.interp((np.arange(len(spliced)) + 0.01) / 16_000, *timeline) * 16_000
    assert np.mean(waveform[indices.round().astype(int).clip(max=63_999)] == spliced) > 0.9
    assert spliced.std() == pytest.approx(make_white_noise(0, 4).std(), rel=0.02)


def test_short_events_in_silence_keep_their_rhythm():
    waveform = make_white_noise(0, 4) * (np.arange(64_000) % 16_000 < 4000)
    assert remove_dropouts(waveform, 16_000)[0] is waveform
