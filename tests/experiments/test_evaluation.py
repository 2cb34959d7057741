from pathlib import Path

import pytest
import soundfile
from helpers import make_tone, read_metrics, run_training, write_audio

from onocap.errors import InputError
from onocap.experiments.evaluation import evaluate_run
from onocap.experiments.stored_config import read_stored_settings
from onocap.runs.directory import RunDirectory

pytestmark = pytest.mark.usefixtures("feature_cache", "skip_figures")


def test_evaluate_run_completes_missing_metrics_and_loses_none(
    tmp_path, manifest_overrides, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("onocap.metrics.scoring.tokenize", lambda *_, **__: 1 / 0)
        run = run_training(tmp_path / "run", *manifest_overrides, "trainer.max_epochs=1")
    assert "bleu_4" not in read_metrics(run)["test"]
    assert "ZeroDivisionError" in read_metrics(run)["missing"]["bleu_4"]
    assert read_metrics(run)["complete_with"] == f"onocap evaluate {run}"
    evaluate_run(run)
    complete_report = read_metrics(run)
    assert "bleu_4" in complete_report["test"]
    assert not complete_report["missing"]
    assert list(evaluate_run(run, ["metrics=[rouge_l]"]).test.scores) == ["rouge_l"]
    assert evaluate_run(run, ["scoring.sound_words=[secret]"]).report != complete_report
    assert read_metrics(run) == complete_report


def test_evaluate_run_writes_results_on_other_data_to_a_new_directory(tmp_path, manifest_overrides):
    run = run_training(tmp_path / "run", *manifest_overrides, "trainer.max_epochs=1")
    report = read_metrics(run)
    assert evaluate_run(run, manifest_overrides[:2]).test.scores == report["test"]
    rows = ["old,00.wav,01.wav,A.", "new,80.wav,81.wav,A.", "new2,90.wav,91.wav,B."]
    (tmp_path / "other.csv").write_text("\n".join(["id,before,after,stationary", *rows]))
    result = evaluate_run(run, [f"data.path={tmp_path / 'other.csv'}"])
    assert [item.id for item in result.test.items] == ["new", "new2"]
    result = evaluate_run(run, ["data=simulated", "data.size=20", "data.seconds=1"])
    assert "simulated" in result.report["data"]["description"]
    assert read_metrics(run) == report
    assert len(list(run.glob("evaluations/*/metrics.json"))) == 3


def test_evaluate_run_rejects_changed_data(stored_run, tmp_path):
    write_audio(stored_run.parent / "audio/0a.wav", make_tone(440))
    with pytest.raises(InputError, match="data has changed"):
        evaluate_run(stored_run, [f"output_dir={tmp_path / 'again'}"])


def test_evaluate_run_rejects_model_overrides(stored_run):
    with pytest.raises(InputError, match=r"cannot set model\.beams"):
        evaluate_run(stored_run, ["model.beams=1"])


def test_mapped_manifest_trains_and_evaluation_excludes_seen_items(tmp_path, manifest_overrides):
    rows = [f"k{n},{n}0.wav,{n}1.wav,Add rain,Add more rain" for n in range(11)]
    header = "key,s1_fn,s2_fn,caption_1,caption_2"
    (path := tmp_path / "diff.csv").write_text("\n".join([header, *rows]))
    data = ["data=manifest", f"data.path={path}", "data.columns={id:key,before:s1_fn,after:s2_fn}"]
    options = [*manifest_overrides[2:], "category=caption", "trainer.max_epochs=1"]
    run = run_training(tmp_path / "run", *data, *options)
    assert read_metrics(run)["data"]["validation"] == 1
    expected = [item.id for item in evaluate_run(run).test.items]
    for audio_path in tmp_path.glob("*.wav"):
        write_audio(audio_path.with_suffix(".flac"), soundfile.read(audio_path, dtype="int16")[0])
    (copy := tmp_path / "copy.csv").write_text(path.read_text().replace(".wav", ".flac"))
    for table in path, copy:
        items = evaluate_run(run, [f"data.path={table}"]).test.items
        assert [item.id for item in items] == expected
        assert {tuple(item.references) for item in items} == {("Add rain", "Add more rain")}


@pytest.mark.slow
def test_allowed_leakage_is_recorded_and_not_inherited(tmp_path, manifest_overrides):
    path = tmp_path / "音 pairs.csv"
    path.write_text(path.read_text().replace("80.wav", "00.wav"))
    overrides = [*manifest_overrides, "trainer.max_epochs=1", "data.split.allow_leakage=true"]
    run = run_training(tmp_path / "run", *overrides)
    assert read_metrics(run)["data"]["leaked_items"] == 1
    assert "leakage: 1 held-out" in read_metrics(run)["data"]["description"]
    result = evaluate_run(run, [f"data.path={path}"])
    assert [item.id for item in result.test.items] == ["009", "010"]
    assert "leaked_items" not in result.report["data"]
    result = evaluate_run(run, [f"data.path={path}", "data.split.allow_leakage=true"])
    assert result.report["data"]["leaked_items"] == 1


def test_format_1_run_excludes_copies_of_its_training_clips(stored_run):
    assert read_stored_settings(RunDirectory(stored_run)).data.split.version == 1
    for path in Path("audio").glob("*.wav"):
        samples, rate = soundfile.read(path, dtype="int16")
        write_audio(path.with_suffix(".flac"), samples, rate)
    text = Path("pairs.csv").read_text().replace(".wav", ".flac").replace(",train,", ",test,")
    Path("copy.csv").write_text(text)
    result = evaluate_run(stored_run, ["data.path=copy.csv"])
    assert [item.id for item in result.test.items] == ["4", "5"]
