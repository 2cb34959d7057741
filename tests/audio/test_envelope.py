import numpy as np
import pytest
from helpers import make_impulse, make_tone, make_white_noise

from onocap.audio.envelope import CALLS, ENVELOPE_RATE, IMPACTS, compute_envelopes


def test_peaks_are_at_the_onsets_of_knocks_in_noise():
    onsets = [0.0, 0.3, 0.45, 1.2]
    waveform = sum(make_impulse(onset, 2) for onset in onsets) + make_white_noise(0, 2, 0.005)
    (envelope,) = compute_envelopes(waveform, IMPACTS)
    assert envelope.peaks / ENVELOPE_RATE == pytest.approx(onsets, abs=0.02)


@pytest.mark.parametrize("waveform", [make_tone(1000, 2), make_white_noise(0, 2)])
def test_steady_sound_is_one_repetition(waveform):
    for envelope in compute_envelopes(waveform, IMPACTS, CALLS):
        assert (len(envelope.peaks), envelope.event_seconds) == (1, pytest.approx(2, abs=0.02))


def test_event_seconds_excludes_the_gaps():
    (envelope,) = compute_envelopes(np.tile(np.pad(make_tone(900, 0.4), 4000), 3), IMPACTS)
    assert (len(envelope.peaks), envelope.event_seconds) == (3, pytest.approx(0.4, abs=0.03))
