import numpy as np
import pytest
from helpers import make_impulse, make_pulse_train, make_tone, make_white_noise

from onocap.inference.change_measurement import measure_change
from onocap.inference.source_separation import separate_source

BEFORE, AFTER = make_white_noise(0, 10, 0.01), make_white_noise(1, 10, 0.01)


@pytest.mark.parametrize("hertz", [110, 997, 5200])
def test_measure_change_finds_tone_frequency(hertz):
    evidence = measure_change("stationary", "appeared", BEFORE, AFTER + make_tone(hertz, 10, 0.02))
    assert evidence.pitch_hz == (None, pytest.approx(hertz, abs=4))
    assert evidence.band_hz[0] < hertz < evidence.band_hz[1] < 1.5 * evidence.band_hz[0]


def test_measure_change_orders_pitches_by_clip():
    low, high = BEFORE + make_tone(440, 10, 0.02), AFTER + make_tone(523, 10, 0.02)
    assert measure_change("stationary", "higher", low, high).pitch_hz == pytest.approx(
        (440, 523), abs=4
    )
    lower = measure_change("stationary", "lower", high, low)
    assert (lower.clip, lower.pitch_hz) == ("before", pytest.approx((523, 440), abs=4))
    assert measure_change("stationary", "higher", high, low).pitch_hz is None  # a false detection


def test_measure_change_finds_overall_or_band_gain():
    overall = measure_change("stationary", "quieter", BEFORE, AFTER / 2)
    assert (overall.band_hz, overall.decibels) == (None, pytest.approx(-6.0, abs=0.1))
    assert str(overall) == "-6.0 dB overall"
    in_band = measure_change(
        "stationary", "louder", BEFORE + make_tone(800, 10, 0.05), AFTER + make_tone(800, 10, 0.2)
    )
    assert in_band.band_hz[0] < 800 < in_band.band_hz[1]
    assert in_band.decibels == pytest.approx(12.0, abs=0.5)


@pytest.mark.parametrize(("slow", "fast"), [(1, 1.5), (2.5, 5), (4, 11), (9, 18)])
def test_measure_change_finds_fundamental_modulation_rate(slow, fast):
    before, after = BEFORE + make_pulse_train(slow, 10), AFTER + make_pulse_train(fast, 10)
    faster = measure_change("periodic", "faster", before, after)
    assert faster.rate_hz == pytest.approx((slow, fast), rel=0.03)
    disappeared = measure_change("periodic", "disappeared", before, AFTER)
    assert disappeared.rate_hz == (pytest.approx(slow, rel=0.03), None)


def test_transient_is_localized_and_separated():
    evidence = measure_change(
        "non_periodic", "appeared", BEFORE, AFTER + make_impulse(6.3, 10), offsets=(0, 20)
    )
    assert 26.2 < evidence.seconds[0] <= 26.3 < evidence.seconds[1] < 26.6
    assert evidence.band_hz[0] < 400 < evidence.band_hz[1]
    clips = [side + make_tone(2000, 10, 0.2) for side in (BEFORE, AFTER + make_impulse(6.3, 10))]
    source = separate_source(
        *clips[::-1], measure_change("non_periodic", "appeared", *clips), is_stationary=False
    )
    assert len(source) < 16_000
    assert np.abs(np.fft.rfft(source, 16_000)).argmax() == pytest.approx(400, abs=10)


def test_separate_source_extracts_stationary_tone():
    clips = (
        BEFORE + make_tone(200, 10, 0.2),
        AFTER + make_tone(200, 10, 0.2) + make_tone(900, 10, 0.05),
    )
    source = separate_source(
        *clips[::-1], measure_change("stationary", "appeared", *clips), is_stationary=True
    )
    assert np.abs(np.fft.rfft(source, 16_000)).argmax() == pytest.approx(900, abs=2)
