"""The built-in model, on synthetic sounds with known changes."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import soxr
import torch
from helpers import (
    make_impulse,
    make_pulse_train,
    make_tone,
    make_white_noise,
    run_process,
    write_audio,
)
from scipy.signal import lfilter, spectrogram

import onocap
from onocap.audio.io import read_audio
from onocap.component import build_from_config
from onocap.errors import InputError
from onocap.experiments.config import resolve_config
from onocap.experiments.overrides import compose_config
from onocap.inference.change_measurement import Evidence
from onocap.inference.loading import BUILTIN_MODEL
from onocap.inference.predict import predict
from onocap.models.files import load_model
from onocap.text.caption_parser import parse_change_labels
from onocap.text.kana import has_kana
from onocap.text.templates import REVERSED


def make_machine_sound(seed, seconds=10):
    noise = lfilter([0.2], [1, -0.95], make_white_noise(seed, seconds, 0.02)).astype("f4")
    return noise + make_tone(120, seconds, 0.005)


@pytest.fixture(scope="module")
def builtin_model():
    return load_model(BUILTIN_MODEL)


@pytest.fixture
def explain(tmp_path, builtin_model):
    def explain(before, after, **options):
        paths = (
            write_audio(tmp_path / f"{n}.wav", x, subtype="FLOAT")
            for n, x in enumerate([before, after])
        )
        return onocap.explain(*paths, builtin_model, **options)

    return explain


def get_labels(result):
    return {(change.category, change.change) for change in result.changes}


def compute_band_gain(clips, band_hz, frame_size, quantile):
    """Return the gain in dB of a quantile over time of the power in `band_hz`, by SciPy's STFT."""
    powers = []
    for clip in clips:
        frequencies, _, power = spectrogram(clip, 16_000, "hann", frame_size, 3 * frame_size // 4)
        in_band = (band_hz[0] <= frequencies) & (frequencies <= band_hz[1])
        powers.append(np.quantile(power[in_band].sum(axis=0), quantile))
    return 10 * np.log10(powers[1] / powers[0])


# The frame size and the quantile over time at which each category's level is defined.
LEVEL_DEFINITIONS = {"stationary": (4096, 0.5), "periodic": (256, 0.985), "non_periodic": (1024, 1)}
MAX_BAND_RATIOS = {"stationary": 1.1, "periodic": 4.1, "non_periodic": 2.1}  # high edge / low edge
# By label: the signals added before and after, the frequency of the change, and its evidence.
INJECTED_CHANGES = {
    "stationary louder": (
        0,
        1.5 * make_machine_sound(1),
        None,
        {"decibels": pytest.approx(20 * np.log10(2.5), abs=0.2)},
    ),
    "stationary appeared": (
        0,
        make_tone(1500, 10, 0.02),
        1500,
        {"pitch_hz": (None, pytest.approx(1500, abs=4))},
    ),
    "stationary higher": (
        make_tone(600, 10, 0.02),
        make_tone(850, 10, 0.02),
        850,
        {"pitch_hz": pytest.approx((600, 850), abs=4)},
    ),
    "periodic appeared": (
        0,
        make_pulse_train(5, 10, level=0.1),
        3000,
        {"rate_hz": (None, pytest.approx(5, rel=0.02))},
    ),
    "periodic faster": (
        make_pulse_train(3, 10, level=0.1),
        make_pulse_train(6, 10, level=0.1),
        3000,
        {"rate_hz": pytest.approx((3, 6), rel=0.02)},
    ),
    # The impulse starts at 4 s, and decays by 29 dB in 0.1 s.
    "non_periodic appeared": (
        0,
        make_impulse(4, 10),
        400,
        {"seconds": pytest.approx((4, 4.1), abs=0.05)},
    ),
}


@pytest.mark.parametrize("label", INJECTED_CHANGES)
def test_explain_detects_and_measures_one_change_in_both_orders(explain, label):
    (category, change), (before, after, hertz, expected) = label.split(), INJECTED_CHANGES[label]
    clips = make_machine_sound(0) + before, make_machine_sound(1) + after
    forward, backward = explain(*clips), explain(*clips[::-1])
    assert get_labels(forward) == {(category, change)}
    assert get_labels(backward) == {(category, REVERSED[change])}
    assert forward.change_score == pytest.approx(backward.change_score, abs=1e-3)
    assert forward.change_score > explain(make_machine_sound(0), make_machine_sound(1)).change_score
    (detected,), (parsed,) = forward.changes, parse_change_labels(forward.captions[category])
    assert (parsed.change, parsed.word) == (detected.change, detected.onomatopoeia)

    evidence, reverse = detected.evidence, backward.changes[0].evidence
    if hertz:
        low, high = evidence.band_hz
        assert low < hertz < high < MAX_BAND_RATIOS[category] * low
        expected = expected | {"band_hz": (low, high)}
    if change == "appeared":
        gain = compute_band_gain(clips, evidence.band_hz, *LEVEL_DEFINITIONS[category])
        tolerance = 0.3 if category == "stationary" else 3  # noise peaks depend on the band layout
        expected = expected | {"decibels": pytest.approx(gain, abs=tolerance)}
    assert asdict(evidence) == asdict(Evidence()) | expected
    assert (reverse.clip, reverse.band_hz, reverse.seconds) == (
        "before",
        evidence.band_hz,
        evidence.seconds,
    )
    assert reverse.decibels == (evidence.decibels and -evidence.decibels)
    assert reverse.pitch_hz == (evidence.pitch_hz and evidence.pitch_hz[::-1])
    assert reverse.rate_hz == (evidence.rate_hz and evidence.rate_hz[::-1])


@pytest.mark.parametrize("label", INJECTED_CHANGES)
def test_explain_matches_predict_even_under_autocast(explain, builtin_model, label):
    (category, _), (before, after, *_) = label.split(), INJECTED_CHANGES[label]
    clips = make_machine_sound(0) + before, make_machine_sound(1) + after
    expected = explain(*clips)
    with torch.autocast("cpu"):
        assert explain(*clips) == expected
        features = list(map(builtin_model.frontend.extract, clips))
        ((best,),) = predict(builtin_model, [features], category)
    confidence = pytest.approx(expected.changes[0].confidence, rel=1e-4)
    assert best == (expected.captions[category], confidence)


REWORDING_PROGRAM = """
import json, sys
from onocap.text import templates
templates.TEMPLATES.update({change: f"Reworded {change}." for change in templates.TEMPLATES})
templates.NO_CHANGE = "Reworded."
from onocap import explain
print(json.dumps([explain(sys.argv[1], path).captions for path in sys.argv[2:]]))
"""


def test_builtin_captions_do_not_depend_on_source_templates(builtin_model, tmp_path):
    clips = make_machine_sound(0, 2), make_machine_sound(1, 2) + make_tone(900, 2), np.zeros(16_000)
    before, *queries = (write_audio(tmp_path / f"{n}.wav", x) for n, x in enumerate(clips))
    output = run_process("-c", REWORDING_PROGRAM, before, *queries, cache=tmp_path)
    expected = [onocap.explain(before, query, builtin_model).captions for query in queries]
    assert json.loads(output.splitlines()[-1]) == expected
    assert [captions["stationary"].split()[-1] for captions in expected] == [
        "appeared.",
        "disappeared.",
    ]


def test_empty_recording_uses_stored_templates(builtin_model, tmp_path):
    config = builtin_model.get_config()
    templates = [t | {"text": f"{t['change']}: ワード"} for t in config["templates"]]
    model = build_from_config(config | {"templates": templates})
    machine = write_audio(tmp_path / "machine.wav", make_machine_sound(0, 2))
    empty = write_audio(tmp_path / "empty.wav", np.zeros(16_000))
    result = onocap.explain(empty, machine, model)
    assert has_kana(word := result.changes[0].onomatopoeia)
    assert list(result.captions.values()) == [f"appeared: {word}", *["none: ワード"] * 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_explain_on_cuda_matches_cpu(builtin_model, tmp_path):
    for index in range(3):
        write_audio(tmp_path / "normal" / f"{index}.wav", make_machine_sound(index, 20))
    query = write_audio(tmp_path / "query.wav", make_machine_sound(3, 30) + make_impulse(24, 30))
    actual, expected = (
        onocap.explain(tmp_path / "normal", query, model)
        for model in (load_model(BUILTIN_MODEL).cuda(), builtin_model)
    )
    assert (actual.captions, actual.before) == (expected.captions, expected.before)
    assert [c.evidence for c in actual.changes] == [c.evidence for c in expected.changes]
    assert actual.change_score == pytest.approx(expected.change_score, rel=1e-3)


@pytest.mark.parametrize("seconds", [(1, 1), (1, 10), (10, 3.3), (45, 10)])
def test_explain_detects_only_the_tone_for_any_durations(explain, seconds):
    before, after = make_machine_sound(0, seconds[0]), make_machine_sound(1, seconds[1])
    assert get_labels(explain(before, after)) == set()
    tone = make_tone(2000, seconds[1], 0.02)
    assert get_labels(explain(before, after + tone)) == {("stationary", "appeared")}


def test_explain_localizes_transient_in_long_recording(explain):
    (change,) = explain(
        make_machine_sound(0, 60), make_machine_sound(1, 120) + make_impulse(83, 120)
    ).changes
    assert (change.category, change.change) == ("non_periodic", "appeared")
    assert change.evidence.seconds[0] == pytest.approx(83, abs=0.1)


def test_change_score_increases_below_detection_threshold(explain):
    results = [
        explain(make_machine_sound(0), make_machine_sound(1) * gain) for gain in (1, 1.05, 1.15)
    ]
    identical = explain(make_machine_sound(0), make_machine_sound(0))
    assert not any(result.changes for result in (identical, *results))
    assert identical.change_score == pytest.approx(0, abs=1e-6)
    assert np.all(np.diff([result.change_score for result in (identical, *results)]) > 0)


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_explain_ignores_sample_rate_difference(tmp_path, builtin_model, rate):
    before = write_audio(tmp_path / "a.wav", make_white_noise(0, 10))
    after = write_audio(
        tmp_path / "b.flac", soxr.resample(make_white_noise(1, 10), 16_000, rate), rate
    )
    assert not onocap.explain(before, after, builtin_model).changes


def test_explain_reports_silent_clipped_and_short_recordings(explain):
    silence = np.zeros(32_000, "f4")
    result = explain(make_machine_sound(0), silence)
    assert get_labels(result) == {("stationary", "disappeared")}
    assert [notice[-15:] for notice in result.notices] == ["1.wav is silent"]
    assert not explain(silence, silence).changes
    for limit in 1, 0.2:
        (notice,) = explain(
            (60 * make_machine_sound(0)).clip(-limit, limit), make_tone(100, 2, 0.999)
        ).notices
        assert "0.wav is clipped" in notice
    with pytest.raises(InputError, match=r"1\.wav: the duration is 0\.10 s"):
        explain(make_machine_sound(0), make_machine_sound(1, 0.1))


def test_reference_variation_sets_detection_threshold(tmp_path, builtin_model):
    for n, gain in enumerate([1, 1, 1, 1.2, 3, 3.2]):
        write_audio(tmp_path / "normal" / f"{n}.wav", gain * make_machine_sound(n))
    write_audio(tmp_path / "normal" / "anomaly_0.wav", 10 * make_machine_sound(7))
    (tmp_path / "normal" / "broken.wav").write_bytes(b"RIFF")

    def explain_query(waveform, before="normal"):
        return onocap.explain(
            tmp_path / before, write_audio(tmp_path / "normal/z.wav", waveform), builtin_model
        )

    assert get_labels(explain_query(3 * make_machine_sound(8), "normal/0.wav")) == {
        ("stationary", "louder")
    }
    normal_result = explain_query(3 * make_machine_sound(8))
    assert (normal_result.changes, normal_result.before[-5:]) == ([], "4.wav")
    assert "broken.wav" in normal_result.notices[0]
    assert get_labels(explain_query(10 * make_machine_sound(8))) == {("stationary", "louder")}
    assert get_labels(
        explain_query(make_machine_sound(8) + make_pulse_train(5, 10, level=0.1))
    ) == {("periodic", "appeared")}


def test_transcriber_replaces_word_of_new_sound(explain, transcriber_run, monkeypatch):
    clips = make_machine_sound(0), make_machine_sound(1) + make_impulse(4, 10)
    (change,) = explain(*clips, transcriber=transcriber_run).changes
    assert change.onomatopoeia.isalpha()
    monkeypatch.setattr("onocap.inference.naming.transcribe_segment", lambda *_: ("g", "a", "q"))
    result = explain(*clips, transcriber=transcriber_run)
    assert result.captions["non_periodic"] == 'A "gaq" sound appeared.'


def test_change_score_ranks_real_faults_above_normal_recordings(real_data, builtin_model, explain):
    directory = real_data / "machines" / "mimii_dg" / "valve" / "test"
    normal, anomalous = (
        sorted(directory.glob(f"*_{k}_*pat_00*"))[:6] for k in ("normal", "anomaly")
    )
    normal_results, anomalous_results = (
        [onocap.explain(normal[0], path, builtin_model) for path in paths]
        for paths in (normal[1:], anomalous)
    )
    # A known false alarm: one normal recording has a background tone, 19 dB above the reference.
    pitches = [change.evidence.pitch_hz for result in normal_results for change in result.changes]
    assert pitches in ([], [(None, pytest.approx(1719, abs=4))])
    assert max(r.change_score for r in normal_results) < min(
        r.change_score for r in anomalous_results
    )
    with_impulse = explain(
        read_audio(normal[0]), read_audio(normal[1]) + make_impulse(5, 10, level=0.1)
    )
    assert get_labels(with_impulse) == {("non_periodic", "appeared")}


def test_builtin_model_matches_its_experiment_config(builtin_model):
    config = resolve_config(compose_config(["experiment=explain_best"]))
    stored = builtin_model.get_config()
    assert config.encoder.width == stored["encoder"]["width"]
    for name in config.model.keys() - {"_target_", "frontend", "encoder"}:
        assert config.model[name] == stored[name], name


def test_builtin_transcriber_names_only_non_periodic_sounds_by_default(builtin_model, monkeypatch):
    monkeypatch.setattr("onocap.inference.naming.transcribe_segment", lambda *_: ("g", "a", "q"))
    before, after = make_machine_sound(0), make_machine_sound(1)
    for added, model, is_renamed in [
        (make_impulse(4, 10), None, True),
        (make_impulse(4, 10), builtin_model, False),
        (make_tone(1500, 10, 0.02), None, False),
    ]:
        (change,) = onocap.explain(before, after + added, model, sample_rate=16_000).changes
        assert (change.onomatopoeia == "gaq") == is_renamed
