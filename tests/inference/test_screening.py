"""The built-in model with several references: thresholds, unsuitable files and long recordings."""

import csv
import shutil

import numpy as np
import pytest
import soxr
import torch
from click.testing import CliRunner
from helpers import FORMAT_1, make_impulse, make_tone, parse_json_lines, write_audio
from scipy import signal

import onocap
from onocap.cli import onocap as command
from onocap.errors import InputError
from onocap.inference.loading import BUILTIN_MODEL
from onocap.inference.screening import compute_threshold
from onocap.text.caption_parser import parse_change_labels

RATE = 16_000


def make_hum(seed, seconds=4, speed=1.0):
    times = np.arange(round(seconds * RATE)) / RATE
    harmonics = sum(np.sin(2 * np.pi * 120 * speed * n * times) / n for n in range(1, 9))
    return (0.02 * (harmonics + np.random.default_rng(seed).normal(0, 0.5, len(times)))).astype(
        "f4"
    )


def boost_band(waveform, band_hz, gain_db):
    sections = signal.butter(4, band_hz, "band", output="sos", fs=RATE)
    return waveform + (10 ** (gain_db / 20) - 1) * signal.sosfiltfilt(sections, waveform)


REFERENCES = [make_hum(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def model():
    return onocap.load_model(BUILTIN_MODEL)


@pytest.fixture
def explain(model):
    return lambda *clips, rate=RATE, **options: onocap.explain(
        *clips, model, sample_rate=rate, **options
    )


@pytest.fixture
def normal(tmp_path):
    for index, waveform in enumerate(REFERENCES):
        write_audio(tmp_path / f"normal/{index}.wav", waveform)
    return tmp_path / "normal"


def get_labels(result):
    return [f"{change.category} {change.change}" for change in result.changes]


@pytest.mark.parametrize("gain_db", [-7, 5])
def test_subtle_fault_is_described_by_measurement(explain, gain_db):
    result = explain(REFERENCES, query := boost_band(make_hum(9), (2000, 3500), gain_db))
    assert result.is_anomalous
    (change,) = result.changes
    assert (change.category, change.change) == (
        "stationary",
        "louder" if gain_db > 0 else "quieter",
    )
    (parsed,) = parse_change_labels(result.captions["stationary"])
    assert (parsed.change, parsed.word) == (change.change, change.onomatopoeia)
    low, high = change.evidence.band_hz
    assert 1800 < low < high < 3900
    before = REFERENCES[int(result.before.split()[1])]
    frequencies, (old, new) = signal.welch(np.stack([before, query]), RATE, nperseg=2048)
    in_band = (low <= frequencies) & (frequencies <= high)
    expected = 10 * np.log10(new[in_band].sum() / old[in_band].sum())
    assert change.evidence.decibels == pytest.approx(expected, abs=0.4)


def test_small_change_of_speed_is_described_as_pitch(explain):
    (change,) = explain(REFERENCES, make_hum(9, speed=1.06)).changes
    assert change.change == "higher"
    assert change.evidence.pitch_hz[1] / change.evidence.pitch_hz[0] == pytest.approx(
        1.06, abs=0.02
    )


def test_verdict_threshold_and_changes_agree_at_every_rate(model):
    queries = [boost_band(make_hum(9), (2000, 3500), gain) for gain in (0, 1, 2, 3, 6)]
    counts = []
    for rate in 1e-9, 0.05, 0.999:
        results = onocap.screen(REFERENCES, queries, model, sample_rate=RATE, false_alarm_rate=rate)
        for result in results:
            assert result.threshold == pytest.approx(-np.log10(rate))
            assert result.is_anomalous == (result.change_score > result.threshold)
            assert result.is_anomalous == bool(result.changes)
        counts.append(sum(result.is_anomalous for result in results))
    assert counts[0] < counts[1] < counts[2]
    assert (np.diff([result.change_score for result in results]) > 0).all()


def test_threshold_holds_the_rate_for_the_maximum_of_several_windows():
    scores = -np.log10(np.random.default_rng(0).random((40_000, 12)))
    assert (scores.max(axis=1) > compute_threshold(0.05, 12)).mean() == pytest.approx(
        0.05, abs=0.004
    )


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_references_give_no_threshold(explain, count):
    result = explain(REFERENCES[:count], make_hum(9) + make_tone(3000, 4, 0.05))
    assert (result.threshold, result.is_anomalous) == (None, None)
    assert get_labels(result) == ["stationary appeared"]


@pytest.mark.parametrize(
    ("waveform", "rate", "reason"),
    [
        (make_hum(7) + make_tone(1500, 4, 0.05), RATE, "outlier"),
        (3 * make_hum(7), RATE, "outlier"),
        (soxr.resample(make_hum(7), RATE, 8000), 8000, "sample rate is 8000 Hz"),
        (make_hum(9) + make_tone(5000, 4, 0.05), RATE, "copy"),
        (REFERENCES[0], RATE, "copy"),
        (np.zeros(RATE), RATE, "silent"),
    ],
)
def test_unsuitable_reference_is_excluded_and_named(explain, normal, waveform, rate, reason):
    query = write_audio(normal.parent / "query.wav", make_hum(9) + make_tone(5000, 4, 0.05))
    expected = explain(normal, query)
    path = write_audio(normal / "odd.wav", waveform, rate)
    result = explain(normal, query)
    assert get_labels(result) == ["stationary appeared"]
    assert result.change_score == pytest.approx(expected.change_score, rel=1e-4)
    assert str(path) not in result.references
    assert any(str(path) in notice and reason in notice for notice in result.notices)


@pytest.mark.parametrize(("position", "seconds"), [(0, 12), (1.3, 0.02), (2, 5), (4, 3)])
def test_dropout_is_excluded_with_a_notice(explain, position, seconds):
    query = np.insert(make_hum(9), round(position * RATE), np.zeros(round(seconds * RATE)))
    for result in (
        explain(REFERENCES, query),
        explain(REFERENCES[0], query),
        explain(query, REFERENCES[0]),
    ):
        assert not result.changes
        assert "dropouts" in result.notices[0]


def test_times_refer_to_the_file_with_its_dropouts(explain):
    query = np.r_[np.zeros(7 * RATE, "f4"), make_hum(9) + make_impulse(2, 4)]
    result = explain(REFERENCES, query)
    assert result.changes[0].evidence.seconds[0] == pytest.approx(9, abs=0.1)
    assert (result.segments[0].start, result.segments[-1].end) == pytest.approx((7, 11), abs=0.05)


@pytest.mark.parametrize("rate", [32_000, 44_100, 96_000])
def test_tone_above_8_khz_is_detected(explain, rate):
    before, after = (soxr.resample(make_hum(seed, 2), RATE, rate) for seed in (0, 9))
    whine = 0.02 * np.sin(2 * np.pi * 12_000 * np.arange(len(after)) / rate)
    assert not explain(before, after, rate=rate).changes
    (change,) = explain(before, after + whine, rate=rate).changes
    assert (change.change, change.evidence.pitch_hz) == (
        "appeared",
        (None, pytest.approx(12_000, abs=50)),
    )
    assert get_labels(explain(after + whine, before, rate=rate)) == ["stationary disappeared"]


@pytest.mark.parametrize("seconds", [1, 2, 4])
def test_two_samples_of_white_noise_have_no_change(explain, seconds):
    for pair in np.random.default_rng(1).normal(0, 0.02, (8, 2, seconds * RATE)):
        assert not explain(*pair).changes


def test_codec_cutoff_above_8_khz_is_no_change(explain):
    full_band, other = np.random.default_rng(0).normal(0, 0.02, (2, 96_000))
    cut_off = soxr.resample(soxr.resample(other, 48_000, 32_000), 32_000, 48_000)
    assert not explain(cut_off, full_band, rate=48_000).changes
    assert not explain(full_band, cut_off, rate=48_000).changes


@pytest.mark.parametrize("count", [1, 6])
def test_late_change_is_reported_with_its_start(explain, count):
    query = make_hum(9, 40)
    query[round(29.3 * RATE) :] *= 10 ** (9 / 20)
    result = explain(REFERENCES[:count], query)
    assert get_labels(result) == ["stationary louder"]
    assert result.changes[0].evidence.seconds == pytest.approx((29.3, 40), abs=0.2)
    assert result.changes[0].evidence.decibels == pytest.approx(9, abs=0.5)
    assert [(s.start, s.end) for s in result.segments] == [(n, n + 4) for n in range(0, 40, 4)]
    assert max(s.change_score for s in result.segments[:7]) < 1
    assert result.change_score == max(s.change_score for s in result.segments) > 2


@pytest.mark.parametrize("seconds", [0.6, 1.5, 25])
def test_normal_query_of_another_duration_is_not_flagged(explain, seconds):
    assert explain(REFERENCES, make_hum(9, seconds)).is_anomalous is False


def test_arrays_tensors_and_files_give_the_same_result(explain, tmp_path):
    clips = [*REFERENCES[:3], 3 * make_hum(9)]
    paths = [write_audio(tmp_path / f"{n}.wav", x, subtype="FLOAT") for n, x in enumerate(clips)]
    expected = explain(paths[:3], paths[3])
    result = explain([clips[0], torch.tensor(clips[1])[None], paths[2]], torch.tensor(clips[3]))
    assert (result.changes, result.change_score) == (expected.changes, expected.change_score)
    with pytest.raises(InputError, match="pass sample_rate="):
        explain(*clips[:2], rate=None)
    with pytest.raises(InputError, match=r"call onocap\.screen"):
        explain(paths[0], tmp_path)


@pytest.mark.parametrize(
    "name", [path.parent.name for path in sorted(FORMAT_1.glob("*/model.json"))]
)
def test_stored_captioner_finds_no_change_between_identical_files(name):
    if (stored := onocap.load_model(FORMAT_1 / name)).clips_per_item == 1:
        pytest.skip("a transcriber")
    result = onocap.explain(FORMAT_1 / "audio/5b.wav", FORMAT_1 / "audio/5b.wav", stored)
    assert (result.changes, result.change_score) == ([], pytest.approx(0, abs=1e-6))


def test_command_ranks_a_directory_and_keeps_files_that_it_must_not_replace(normal, monkeypatch):
    monkeypatch.chdir(normal.parent)
    for name, gain in ("=a", 1), ("b", 4), ("sub/b", 2):
        write_audio(normal.parent / f"suspects/{name}.wav", gain * make_hum(9))

    def invoke(*arguments):
        return CliRunner().invoke(command, ["explain", "normal", *arguments])

    lines = invoke("suspects", "--csv", "out.csv", "--report", "out.html").stdout.splitlines()
    assert [line.split()[1:3] for line in lines[1:4]] == [
        ["anomalous", "suspects/b.wav"],
        ["anomalous", "suspects/sub/b.wav"],
        ["normal", "suspects/=a.wav"],
    ]
    assert lines[-1] == "2 of 3 anomalous: the threshold is 1.30 for 5% false alarms."
    table, page = (normal.parent / name for name in ("out.csv", "out.html"))
    contents = table.read_text("utf-8-sig"), page.read_text("utf-8")
    assert [row["id"] for row in csv.DictReader(contents[0].splitlines())] == ["b", "sub/b", "'=a"]
    assert contents[1].index('href="#rank-1">suspects/b.wav') < contents[1].index("<section")
    assert [row["id"] for row in parse_json_lines(invoke("suspects", "--json").stdout)] == [
        "=a",
        "b",
        "sub/b",
    ]

    assert invoke("missing.wav", "--csv", "out.csv", "--report", "out.html").exit_code == 1
    assert (table.read_text("utf-8-sig"), page.read_text("utf-8")) == contents
    manifest = shutil.copy(FORMAT_1 / "model_outputs.json", "labels.csv")
    assert "is not a ranking" in str(invoke("suspects", "--csv", manifest).exception)
