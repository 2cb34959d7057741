"""The built-in transcriber, on signals that its training synthesizer did not generate."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers import (
    make_impulse,
    make_tone,
    make_white_noise,
    parse_json_lines,
    read_metrics,
    run_training,
    write_audio,
)

import onocap
from onocap.cli import onocap as command
from onocap.errors import InputError
from onocap.inference.loading import get_builtin_directory


def make_knocks(count, frequency=400):
    seconds = 0.3 * count + 0.5
    knocks = sum(make_impulse(0.2 + 0.3 * n, seconds, frequency) for n in range(count))
    return knocks + make_white_noise(count, seconds, 0.001)


def test_builtin_model_is_smaller_than_15_megabytes():
    assert sum(path.stat().st_size for path in get_builtin_directory(1).iterdir()) < 15e6


def test_builtin_model_counts_knocks():
    results = onocap.transcribe(map(make_knocks, [1, 2, 3, 4]), sample_rate=16_000)
    assert [result.kana for result in results] == ["コン" * count for count in (1, 2, 3, 4)]
    assert results[2].english == "knock knock knock"


def test_builtin_model_distinguishes_duration_pitch_and_noise():
    sounds = [make_tone(1500, 0.1), make_tone(1500, 1.5), make_tone(120, 1.5)]
    sounds += [make_white_noise(0, 2), make_knocks(2, 80), np.zeros(800, "f4")]
    results = onocap.transcribe([np.pad(sound, 3200) for sound in sounds], sample_rate=16_000)
    assert [result.kana for result in results] == ["ピッ", "ピー", "ブー", "ザー", "ドンドン", ""]
    assert [results[n].english for n in (0, 1, 5)] == ["beep", "beeeep", ""]


def test_arrays_and_tensors_give_the_result_of_their_file(tmp_path):
    samples = make_tone(2000, 0.5, rate=44_100)
    path = write_audio(tmp_path / "a.wav", samples, 44_100, subtype="FLOAT")
    stereo = torch.from_numpy(np.stack([samples, samples]))
    expected, *results = onocap.transcribe([path, samples, stereo], n_best=3, sample_rate=44_100)
    assert [result.audio for result in results] == ["array 1", "array 2"]
    for result in [*results, *onocap.transcribe(stereo, n_best=3, sample_rate=44_100)]:
        assert (result.kana, result.end) == (expected.kana, 0.5)
        assert result.n_best[0].probability == pytest.approx(expected.n_best[0].probability, 1e-3)
    with pytest.raises(InputError, match="sample_rate="):
        onocap.transcribe(samples)


def test_command_prints_english_only_for_a_model_that_has_it(tmp_path, transcriber_run):
    arguments = ["transcribe", str(write_audio(tmp_path / "a.wav", make_knocks(2)))]
    columns = CliRunner().invoke(command, arguments).stdout.strip().split("\t")
    assert columns[1:] == ["コンコン", "konkon", "k o N k o N", "knock knock"]
    result = CliRunner().invoke(command, [*arguments, "--json", "--model", str(transcriber_run)])
    assert parse_json_lines(result.stdout)[0]["english"] is None


@pytest.mark.parametrize("parent", ["null", "builtin"])
@pytest.mark.usefixtures("feature_cache", "skip_figures")
def test_training_on_english_words(tmp_path, parent):
    rows = ["audio,english,split"]
    for n in range(12):
        sound = make_tone(900 + n, 0.3) if n % 2 else make_white_noise(n, 0.3)
        word, split = "Zing zing" if n % 2 else "fshh", "test" if n > 9 else "train"
        rows.append(f"{write_audio(tmp_path / f'{n}.wav', sound).name},{word},{split}")
    (tmp_path / "words.csv").write_text("\n".join(rows))
    run = run_training(
        tmp_path / "run",
        *("model=word_classifier", "task.target_names=[english]", f"init_from={parent}"),
        *("data=manifest", f"data.path={tmp_path / 'words.csv'}", "data.split.validation=0"),
        *("trainer.max_epochs=25", "trainer.enable_checkpointing=false", "logger=[]"),
    )
    assert read_metrics(run)["test"]["per"] == 0
    assert read_metrics(run)["controls"]["shuffled_audio"]["per"] == pytest.approx(16 / 12)
    (result,) = onocap.transcribe(tmp_path / "11.wav", run, n_best=1)
    assert (result.kana, result.english, result.n_best[0].english) == ("", "Zing zing", "Zing zing")
