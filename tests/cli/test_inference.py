import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_tone, make_white_noise, parse_json_lines, run_process, write_audio

import onocap
from onocap.cli import onocap as command
from onocap.data.corpora import simulated
from onocap.data.splits import Split
from onocap.errors import InputError
from onocap.metrics import read_items
from onocap.models.base import Hypothesis
from onocap.models.change_detection import parse_hypotheses
from onocap.text.kana import to_kana
from onocap.text.templates import CATEGORIES


def invoke_json(*arguments):
    result = CliRunner().invoke(command, [*map(str, arguments), "--json"], catch_exceptions=False)
    return result, parse_json_lines(result.stdout)


def export_test_clips(target_names, size, directory):
    """Write the test items of a tiny run to files, and return their paths."""
    items = simulated.load(target_names, Split(375, 200), size, seconds=1).split("test")
    return [
        [
            write_audio(directory / f"{item.id}_{n}.wav", c.read(), subtype="FLOAT")
            for n, c in enumerate(item.clips)
        ]
        for item in items
    ]


def test_cli_import_does_not_import_torch(tmp_path):
    program = "import sys, onocap.cli; print({'torch', 'numpy', 'hydra'} & set(sys.modules))"
    assert run_process("-c", program, cache=tmp_path).strip() == "set()"


def test_explain_matches_run_predictions_and_continues_after_missing_file(captioner_run, tmp_path):
    pairs = export_test_clips(CATEGORIES, 45, tmp_path)
    rows = [f"{9 - n:03},{before.name},{after}" for n, (before, after) in enumerate(pairs)]
    (tmp_path / "pairs.csv").write_text(
        "\n".join(["id,before,after", "x,missing.wav,missing.wav", *rows, rows[0]])
    )
    result, lines = invoke_json(
        "explain", "--pairs", tmp_path / "pairs.csv", "--model", captioner_run / "model"
    )
    assert result.exit_code == 1
    assert "missing.wav" in result.stderr
    assert [line["id"] for line in lines] == [f"{9 - n:03}" for n in range(9)]
    captions = [line["captions"][category] for line in lines for category in CATEGORIES]
    assert captions == [item.candidate for item in read_items(captioner_run)]
    _, (single,) = invoke_json("explain", *pairs[0], "--model", captioner_run)
    assert single["change_score"] == pytest.approx(lines[0]["change_score"], abs=1e-4)
    assert onocap.explain(*pairs[0], model=captioner_run).captions == single["captions"]


def test_parse_hypotheses_derives_changes_and_confidences():
    louder, none = 'The "buun" sound became louder.', "There was no change."
    result = parse_hypotheses(
        0,
        {
            "stationary": [Hypothesis(louder, 0.6), Hypothesis(none, 0.2)],
            "periodic": [Hypothesis(none, 0.9), Hypothesis(louder, 0.1)],
        },
    )
    (change,) = result.changes
    assert (change.category, change.change, change.word) == ("stationary", "louder", "buun")
    assert (change.confidence, result.score) == pytest.approx((0.75, 0.85))


def test_transcribe_matches_run_predictions_for_any_batch(transcriber_run, tmp_path):
    clips = export_test_clips(["onomatopoeia"], 60, tmp_path)
    _, lines = invoke_json("transcribe", tmp_path, "--model", transcriber_run, "--n-best", 3)
    assert [" ".join(line["phonemes"]) for line in lines] == [
        i.candidate for i in read_items(transcriber_run)
    ]
    for (clip,), line in zip(clips[:3], lines, strict=False):
        (single,) = onocap.transcribe(clip, transcriber_run, n_best=3)
        assert (line["audio"], line["kana"]) == (str(clip), to_kana(single.phonemes))
        probabilities = [word["probability"] for word in line["n_best"]]
        assert [word.probability for word in single.n_best] == pytest.approx(
            probabilities, rel=1e-3
        )
        assert len({word.kana for word in single.n_best}) > 1
        assert 0 < sum(probabilities) <= 1


def test_transcribe_returns_no_word_for_silence_and_continues_after_corrupt_file(
    transcriber_run, tmp_path
):
    write_audio(tmp_path / "a.wav", np.zeros(8000))
    (tmp_path / "b.wav").touch()
    write_audio(tmp_path / "c.wav", make_tone(440, 0.001))
    result, lines = invoke_json("transcribe", tmp_path, "--model", transcriber_run)
    assert (result.exit_code, len(lines)) == (1, 2)
    assert "b.wav" in result.stderr
    assert (lines[0]["kana"], lines[0]["romaji"], lines[0]["phonemes"]) == ("", "", [])


def test_transcribe_returns_one_word_or_timed_events_for_long_recording(transcriber_run, tmp_path):
    recording = make_white_noise(0, 30, 0.001)
    for second in 3, 20:
        recording[second * 16_000 :][:4000] += make_tone(900, 0.25)
    path = write_audio(tmp_path / "long.wav", recording)
    assert [line.end for line in onocap.transcribe(path, transcriber_run, n_best=2)] == [30]
    starts = [line.start for line in onocap.transcribe(path, transcriber_run, events=True)]
    assert starts == pytest.approx([3, 20], abs=0.1)


def test_transcribe_rejects_captioning_model(captioner_run):
    with pytest.raises(InputError, match="for `onocap explain`"):
        onocap.transcribe("a.wav", captioner_run)


def test_transcribe_ignores_silent_segments_of_long_recording(transcriber_run, tmp_path):
    waveform = np.pad(make_tone(900, 0.3), (0, 107_200))  # one window of 7 s
    paths = (
        write_audio(tmp_path / "a.wav", waveform),
        write_audio(tmp_path / "b.wav", np.pad(waveform, (0, 4 * len(waveform)))),
    )
    short, long = onocap.transcribe(paths, transcriber_run)
    assert short.phonemes == long.phonemes


def test_explain_warns_about_out_of_distribution_level(captioner_run, tmp_path, caplog):
    loud = write_audio(tmp_path / "loud.wav", make_white_noise(0, level=100), subtype="FLOAT")
    onocap.explain(loud, write_audio(tmp_path / "zeros.wav", np.zeros(16_000)), captioner_run)
    assert "loud.wav is far louder" in caplog.text
    assert "zeros.wav is silent" in caplog.text
