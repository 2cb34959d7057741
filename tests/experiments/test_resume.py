import shutil

import pytest
from helpers import (
    TINY_CAPTIONER,
    assert_equal_weights,
    make_tone,
    read_metrics,
    run_training,
    write_audio,
)
from omegaconf import OmegaConf
from pytorch_lightning import Callback

from onocap.errors import InputError
from onocap.experiments.app import main
from onocap.experiments.config import resolve_config
from onocap.experiments.overrides import compose_config
from onocap.experiments.stored_config import merge_resume_config
from onocap.runs.directory import RunDirectory

pytestmark = pytest.mark.usefixtures("feature_cache", "skip_figures")


class FailAtStep(Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            raise OSError("the disk is full")


def test_resumed_run_ends_with_the_uninterrupted_weights(tmp_path, captioner_run, monkeypatch):
    monkeypatch.setattr("helpers.FailAtStep", FailAtStep, raising=False)
    callbacks = "+trainer.callbacks=[{_target_:helpers.FailAtStep,step:14}]"
    with pytest.raises(OSError, match="disk"):
        run_training(tmp_path, "category=all", *TINY_CAPTIONER, callbacks)
    arguments = [f"resume={tmp_path}", "trainer.callbacks=[]"]
    with pytest.raises(InputError, match="seed=5 differs"):
        main([*arguments, "seed=5"])
    main(arguments)
    assert_equal_weights(tmp_path, captioner_run)
    assert (tmp_path / "train.log").read_text().count("Epoch 1 of") == 1
    assert read_metrics(tmp_path)["run"]["steps"] == 24


@pytest.mark.parametrize(
    "override", ["category=periodic", "encoder=contrast", "experiment=tsubaki2023"]
)
def test_resume_rejects_another_config_group_option(stored_run, override):
    with pytest.raises(InputError, match=f"{override} differs"):
        main([f"resume={stored_run}", override])


def test_resume_accepts_the_category_and_the_experiment_of_the_run(tmp_path):
    config = resolve_config(compose_config(["experiment=explain_best"]))
    OmegaConf.save(config, tmp_path / "config.yaml")
    RunDirectory(tmp_path).update_metadata(overrides=["experiment=explain_best"])
    overrides = [f"resume={tmp_path}", "experiment=explain_best", "category=all"]
    assert merge_resume_config(compose_config(overrides), overrides, []).task == config.task


def test_resume_rejects_changed_data(tmp_path, manifest_overrides):
    run = run_training(tmp_path / "run", *manifest_overrides, "trainer.max_epochs=1")
    write_audio(tmp_path / "00.wav", make_tone(440))
    with pytest.raises(InputError, match="data has changed"):
        main([f"resume={run}", "trainer.max_epochs=2"])


def test_setting_rejected_in_training_is_rolled_back(tmp_path):
    with pytest.raises(InputError, match="limit_train_batches"):
        run_training(tmp_path, *TINY_CAPTIONER, "trainer.limit_train_batches=0.01")
    run_training(tmp_path, *TINY_CAPTIONER, "trainer.max_epochs=3")
    report = read_metrics(tmp_path)
    with pytest.raises(InputError, match="max_epochs"):
        main([f"resume={tmp_path}", "trainer.max_epochs=1"])
    with pytest.raises(InputError, match="onocap evaluate"):
        main([f"resume={tmp_path}", "metrics=[rouge_l]"])
    main([f"resume={tmp_path}"])
    assert read_metrics(tmp_path)["test"] == report["test"]


def test_copied_run_resumes_in_its_new_directory(tmp_path, captioner_run):
    copy = shutil.copytree(captioner_run, tmp_path / "copy")
    main([f"resume={copy}", "trainer.max_epochs=7", f"output_dir={copy}"])
    assert read_metrics(copy)["run"]["steps"] == 28
    assert (copy / "csv/version_1").exists()
    assert (copy / "tensorboard/version_1").exists()
    assert not (captioner_run / "csv/version_1").exists()
    with pytest.raises(InputError, match=r"output_dir=.* differs"):
        main([f"resume={copy}", f"output_dir={tmp_path / 'other'}"])


@pytest.mark.slow
def test_run_with_every_recipe_option_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("helpers.FailAtStep", FailAtStep, raising=False)
    overrides = [*TINY_CAPTIONER, "trainer.max_epochs=3", "optimizer=sgd", "scheduler=cosine"]
    overrides += ["model.label_smoothing=0.1", "model.length_penalty=1"]
    plain = run_training(tmp_path / "plain", *overrides)
    overrides += ["schedule.spec_augment.time_masks=2", "schedule.spec_augment.frequency_masks=2"]
    expected, run = run_training(tmp_path / "expected", *overrides), tmp_path / "run"
    with pytest.raises(OSError, match="disk"):
        run_training(run, *overrides, "+trainer.callbacks=[{_target_:helpers.FailAtStep,step:6}]")
    main([f"resume={run}", "trainer.callbacks=[]"])
    assert_equal_weights(run, expected)
    assert read_metrics(run)["validation"]["loss"] != read_metrics(plain)["validation"]["loss"]
    with pytest.raises(InputError, match="spec_augment needs log-mel features"):
        main(
            ["encoder=contrast", "data.size=10", overrides[-1], f"output_dir={tmp_path / 'other'}"]
        )
