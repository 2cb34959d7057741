"""New runs, from the command line to the files in the run directory."""

import shutil

import pytest
import torch
from helpers import (
    TINY_CAPTIONER,
    TINY_TRANSCRIBER,
    assert_equal_weights,
    make_white_noise,
    read_metadata,
    read_metrics,
    read_weights,
    run_training,
    write_audio,
)

from onocap import metrics
from onocap.errors import InputError
from onocap.experiments.overrides import compose_config
from onocap.models.files import load_model

pytestmark = pytest.mark.usefixtures("feature_cache")


@pytest.fixture
def single_example(monkeypatch):
    monkeypatch.setattr("onocap.reports.pictures.EXAMPLE_COUNT", 1)


def test_run_directory_contains_the_documented_files(captioner_run):
    names = ["config.yaml", "train.log", "loss.png", "examples.html", "csv/version_0/metrics.csv"]
    for name in names:
        assert (captioner_run / name).stat().st_size > 0
    assert list(captioner_run.glob("tensorboard/version_0/events*"))
    config_text = (captioner_run / "config.yaml").read_text()
    assert "${" not in config_text
    assert "onocap." not in config_text
    report, metadata = read_metrics(captioner_run), read_metadata(captioner_run)
    assert report["run"]["steps"] == 6 * 4
    parameters = load_model(captioner_run).parameters()
    assert report["run"]["parameters"] == sum(parameter.numel() for parameter in parameters)
    assert "simulated" in report["data"]["description"]
    assert report["test"].keys() == report["controls"]["constant"].keys()
    assert metadata["format_version"] == 2
    assert metadata["packages"]["torch"] == torch.__version__.partition("+")[0]
    assert {"git_commit", "hardware"} <= metadata.keys()
    rescored = metrics.score_sets({"": metrics.read_items(captioner_run)}, "fast")[""]
    assert report["test"] == rescored.scores


def test_checkpoint_is_from_the_last_epoch_and_loads_without_pickle(captioner_run):
    (path,) = (captioner_run / "checkpoints").iterdir()
    assert path.name == "last.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    assert checkpoint["global_step"] == read_metrics(captioner_run)["run"]["steps"]


def test_test_split_affects_neither_vocabulary_nor_normalization(
    tmp_path, manifest_overrides, skip_figures
):
    run = run_training(tmp_path / "run 音", *manifest_overrides, "trainer.max_epochs=1")
    model = load_model(run)
    assert " known" in model.vocabulary.tokens
    assert " secret" not in model.vocabulary.tokens
    training_mean = model.frontend.extract(make_white_noise(0, level=0.003)).astype("f4").mean()
    assert float(model.mean.mean()) == pytest.approx(training_mean, abs=1)
    assert [item.id for item in metrics.read_items(run)] == ["008", "009", "010"]


def test_seed_changes_the_weights_but_not_the_data(tmp_path, captioner_run, skip_figures):
    """test_resume.py checks that an equal seed gives equal weights."""
    run = run_training(tmp_path, "category=all", *TINY_CAPTIONER, "seed=1")
    with pytest.raises(AssertionError, match="not equal"):
        assert_equal_weights(run, captioner_run)
    assert read_metrics(run)["data"] == read_metrics(captioner_run)["data"]


def test_output_dir_with_a_run_is_rejected(captioner_run):
    timestamps = {path: path.stat().st_mtime_ns for path in captioner_run.rglob("*")}
    with pytest.raises(InputError, match="already contains a run"):
        run_training(captioner_run, "category=all", *TINY_CAPTIONER)
    with pytest.raises(InputError, match="already contains"):
        run_training(captioner_run, "-m", "seed=0,1")
    assert timestamps == {path: path.stat().st_mtime_ns for path in captioner_run.rglob("*")}


def test_default_output_dir_is_unique_within_one_second():
    assert compose_config([]).output_dir != compose_config([]).output_dir


@pytest.mark.slow
def test_fine_tuning_updates_cnn14_weights_but_not_batch_statistics(tmp_path, single_example):
    overrides = ["encoder=panns_traenc", "encoder.weights=random", "encoder.fine_tune=true"]
    overrides += ["data.size=5", "trainer.max_epochs=1", "schedule.learning_rate=1e-4"]
    overrides += ["trainer.enable_checkpointing=false"]
    run = run_training(tmp_path / "run", *TINY_CAPTIONER, *overrides)
    batch_norm = load_model(run).encoder.cnn14.conv_block1.bn1  # both tensors start at zero
    assert batch_norm.bias.any()
    assert not batch_norm.running_mean.any()
    shutil.rmtree(run)


@pytest.mark.parametrize(
    "encoder",
    [
        "encoder=traenc",
        pytest.param("encoder=panns_traenc encoder.weights=random", marks=pytest.mark.slow),
    ],
)
def test_encoder_trains(tmp_path, single_example, encoder):
    overrides = ["category=all", "data.size=10", "trainer.max_epochs=2", "model.dropout=0"]
    overrides += ["schedule.learning_rate=1e-3", *encoder.split()]
    run = run_training(tmp_path / "run", *TINY_CAPTIONER, *overrides)
    first, last = read_metadata(run)["history"]
    assert last["train_loss"] < first["train_loss"]
    expected_weights = "random" if "panns" in encoder else None
    assert read_metrics(run)["run"].get("cnn14_weights") == expected_weights
    assert load_model(run).target_names == ["stationary", "periodic", "non_periodic"]
    shutil.rmtree(run)


def test_paper_protocol_selects_the_last_epoch(tmp_path, manifest_overrides, skip_figures):
    run = run_training(tmp_path / "run", "experiment=tsubaki2023", *manifest_overrides)
    assert read_metrics(run)["run"]["selected_epoch"] == 6
    assert read_metrics(run)["data"]["validation"] == 0


def test_patience_stops_early(tmp_path, manifest_overrides, skip_figures):
    overrides = [*manifest_overrides, "schedule.learning_rate=0", "schedule.patience=2"]
    assert read_metrics(run_training(tmp_path / "run", *overrides))["run"]["epochs"] == 3


def test_target_too_long_for_its_clip_is_counted_and_logged(tmp_path, skip_figures):
    rows = ["id,audio,split,onomatopoeia"]
    for n, seconds in enumerate([0.05, 0.5, 8, 0.5]):
        write_audio(tmp_path / f"{n}.wav", make_white_noise(n, seconds))
        rows.append(f"clip{n},{n}.wav,{'test' if n == 3 else 'train'},カタカタ")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    overrides = [override for override in TINY_TRANSCRIBER if not override.startswith("data.")]
    overrides += ["data=manifest", f"data.path={tmp_path}/m.csv", "trainer.max_epochs=1"]
    run = run_training(tmp_path / "run", *overrides)
    summary = read_metrics(run)["run"]
    assert summary["too_long_targets"] == summary["cut_clips"] == 1
    assert "skipped: clip0" in (run / "train.log").read_text()
    assert all(tensor.isfinite().all() for tensor in read_weights(run).values())


def test_gmm_hmm_beats_the_controls(tmp_path, single_example):
    run = run_training(tmp_path, "model=gmm_hmm", "data.size=300", "trainer.max_epochs=4")
    report = read_metrics(run)
    assert report["test"]["per"] < min(c["per"] for c in report["controls"].values()) - 0.1


def test_steps_after_the_last_validation_can_be_selected(tmp_path, skip_figures):
    run = run_training(tmp_path, *TINY_CAPTIONER, "trainer.max_steps=7", "logger=null")
    summary = read_metrics(run)["run"]
    assert (summary["steps"], summary["selected_epoch"]) == (7, 2)


def test_unlimited_epochs_keep_a_nonzero_learning_rate(tmp_path, skip_figures):
    overrides = ["trainer.max_epochs=-1", "schedule.patience=1", "schedule.steps=40"]
    history = read_metadata(run_training(tmp_path, *TINY_CAPTIONER, *overrides))["history"]
    assert history[-1]["train_loss"] < history[0]["train_loss"] / 2
