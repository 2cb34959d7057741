"""A stored run's config is untrusted input."""

import re
import sys
from importlib import import_module

import pytest
import yaml
from helpers import read_metrics, read_tree
from omegaconf import OmegaConf

from onocap.errors import InputError
from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run
from onocap.experiments.stored_config import load_run_config
from onocap.runs.directory import RunDirectory

PLUGIN_SOURCE = """
import os
from os import mkdir
from pathlib import Path
from pytorch_lightning import Callback

class Logged(Callback):
    class Nested: ...
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "callback_plugin.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield "callback_plugin"
    sys.modules.pop("callback_plugin", None)


def edit_config(run, key, value):
    config = OmegaConf.load(run / "config.yaml")
    OmegaConf.update(config, key, value, merge=False)
    OmegaConf.save(config, run / "config.yaml")


def load_config(run, overrides=None, plugins=()):
    """Load as `resume=` does, without the cost of composing a command line."""
    command_line = OmegaConf.create()
    for key, value in (overrides or {}).items():
        OmegaConf.update(command_line, key, value)
    for name in plugins:
        import_module(name)
    return load_run_config(RunDirectory(run), command_line, overrides or (), plugins, True)


@pytest.mark.parametrize("command", [evaluate_run, lambda run: main([f"resume={run}"])])
def test_commands_reject_an_import_path_before_importing_it(stored_run, plugin, command):
    edit_config(stored_run, "trainer.callbacks", [{"_target_": f"{plugin}.Logged"}])
    files = read_tree(stored_run)
    with pytest.raises(InputError, match=rf"trainer\.callbacks\[0\]\._target_.*--plugin {plugin}$"):
        command(stored_run)
    assert plugin not in sys.modules
    assert read_tree(stored_run) == files


@pytest.mark.parametrize(
    "key",
    [
        *("data", "model", "model.encoder", "model.frontend.extra", "encoder", "features"),
        *("schedule.steps", "logger.csv", "trainer.logger", "trainer.profiler", "task.extra"),
        "unused.a.b",
    ],
)
def test_import_path_is_rejected_at_any_key(stored_run, key):
    edit_config(stored_run, key, {"_target_": "os.getcwd"})
    with pytest.raises(InputError, match=rf"{key}\._target_=os\.getcwd .* --plugin os$"):
        load_config(stored_run)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("data._target_", "csv_logger", "data._target_=csv_logger does not fit; expected simul"),
        ("model._target_", "simulated", "model._target_=simulated does not fit"),
        ("model.encoder._target_", "log_mel", "expected spaattn"),
        ("model.frontend._target_", "traenc", "expected log_mel"),
        ("model.heads", {"_target_": "wandb_logger"}, "model.heads._target_=wandb_logger does not"),
        ("trainer.plugins", [[{"_target_": "csv_logger"}]], "trainer.plugins[0][0]._target_"),
        ("model._target_", "onocap.storage.write_text", "--plugin onocap.storage"),
        ("model.encoder._target_", ["traenc"], "not a registered name"),
        ("model._args_", [1], "model._args_ is only allowed for a plugin"),
        ("model.encoder._partial_", True, "model.encoder._partial_ is only allowed"),
        ("data.path", "${oc.env:HOME}", "data.path has an interpolation"),
        ("trainer.callbacks", ["${oc.create:{a:1}}"], "trainer.callbacks[0] has an interpolation"),
    ],
)
def test_invalid_node_is_rejected(stored_run, key, value, message):
    edit_config(stored_run, key, value)
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(stored_run)


@pytest.mark.parametrize(
    "suffix", ["a: &a [1]\nb: [*a, *a]", "a: !!python/name:os.getcwd", "a: " + "[" * 5000]
)
def test_yaml_beyond_plain_data_is_rejected(stored_run, suffix):
    path = stored_run / "config.yaml"
    path.write_text(path.read_text() + suffix)
    with pytest.raises(InputError, match=r"config\.yaml is corrupt"):
        load_config(stored_run)


@pytest.mark.parametrize("name", ["Logged", "Logged.Nested"])
def test_plugin_allows_what_it_defines(stored_run, plugin, name):
    callbacks = [{"_target_": f"{plugin}.{name}", "_args_": []}]
    edit_config(stored_run, "trainer.callbacks", callbacks)
    assert load_config(stored_run, plugins=[plugin]).trainer.callbacks == callbacks


@pytest.mark.parametrize(
    "name", ["os.mkdir", "mkdir", "Path", "Path.mkdir", "Logged.__class__", "Logged.setup", "Typo"]
)
def test_plugin_does_not_allow_what_it_imports(stored_run, plugin, name):
    edit_config(stored_run, "trainer.callbacks", [{"_target_": f"{plugin}.{name}"}])
    with pytest.raises(InputError, match="is not defined in a plugin"):
        load_config(stored_run, plugins=[plugin])


def test_plugin_arguments_are_validated(stored_run, plugin):
    node = {"_target_": f"{plugin}.Logged", "_args_": [{"_target_": "os.getcwd"}]}
    edit_config(stored_run, "trainer.callbacks", [node])
    with pytest.raises(InputError, match=r"_args_\[0\]\._target_=os\.getcwd"):
        load_config(stored_run, plugins=[plugin])


def test_plugin_package_allows_its_submodules(stored_run):
    callbacks = [{"_target_": "pytorch_lightning.callbacks.LearningRateMonitor"}]
    edit_config(stored_run, "trainer.callbacks", callbacks)
    with pytest.raises(InputError, match=r"--plugin pytorch_lightning\.callbacks$"):
        load_config(stored_run)
    load_config(stored_run, plugins=["pytorch_lightning.callbacks"])


def test_override_is_trusted_and_replaces_the_stored_value(stored_run):
    edit_config(stored_run, "trainer.callbacks", [{"_target_": "stored.Callback"}])
    overrides = {"trainer.callbacks": [{"_target_": "typed.Callback"}]}
    assert load_config(stored_run, overrides).trainer.callbacks == overrides["trainer.callbacks"]
    with pytest.raises(InputError, match="--plugin stored"):
        load_config(stored_run, {"trainer.max_epochs": 61})


@pytest.mark.parametrize(
    "logger",
    [
        {"_target_": "wandb_logger"},
        {"_target_": "mlflow_logger"},
        {"_target_": "csv_logger", "save_dir": ".", "name": "../outside"},
        {"_target_": "csv_logger", "save_dir": ".", "version": "/outside"},
        {"_target_": "tensorboard_logger", "save_dir": ".", "sub_dir": "$HOME"},
        {"_target_": "tensorboard_logger", "save_dir": ".", "filename_suffix": "a"},
    ],
)
def test_external_logger_is_ignored_unless_passed_again(stored_run, caplog, logger):
    edit_config(stored_run, "logger", {"extra": logger})
    assert load_config(stored_run).logger == {}
    assert "pass logger=[extra]" in caplog.text
    assert load_config(stored_run, {"logger": {"extra": logger}}).logger == {"extra": logger}


def test_resume_writes_only_inside_the_run_directory(stored_run, tmp_path, skip_figures, caplog):
    outside = str(tmp_path / "outside")
    logger = {"_target_": "pytorch_lightning.loggers.CSVLogger", "save_dir": outside, "name": "csv"}
    for key in "output_dir", "trainer.default_root_dir", "trainer.model_registry":
        edit_config(stored_run, key, outside)
    edit_config(stored_run, "logger.csv", logger)
    edit_config(stored_run, "trainer.logger", logger)
    main([f"resume={stored_run}", "trainer.max_epochs=61"])
    assert not (tmp_path / "outside").exists()
    assert (stored_run / "csv/version_0/metrics.csv").exists()
    assert caplog.text.count("Ignoring the stored trainer.") == 3


def test_resume_accepts_a_logger_override(stored_run, skip_figures):
    main([f"resume={stored_run}", "trainer.max_epochs=61", "logger=[csv]"])
    assert (stored_run / "csv/version_0/metrics.csv").exists()
    assert list(yaml.safe_load((stored_run / "config.yaml").read_text())["logger"]) == ["csv"]


@pytest.mark.parametrize("name", ["train.log", "csv", "csv/version_0/hparams.yaml"])
def test_resume_rejects_links_out_of_the_run_directory(stored_run, tmp_path, name):
    edit_config(
        stored_run, "logger.csv", {"_target_": "csv_logger", "save_dir": ".", "name": "csv"}
    )
    (stored_run / name).parent.mkdir(parents=True, exist_ok=True)
    (stored_run / name).symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match=f"{name} links outside"):
        load_config(stored_run)


def test_evaluate_run_rejects_links_out_of_the_run_directory(stored_run, tmp_path):
    (stored_run / "evaluations").symlink_to(tmp_path)
    with pytest.raises(InputError, match="evaluations links outside"):
        evaluate_run(stored_run, ["data=simulated"])


def test_stored_sbert_model_needs_confirmation_only_when_used(stored_run):
    edit_config(stored_run, "scoring.sbert_model", "captioner_run/sbert")
    assert evaluate_run(stored_run).test.scores == read_metrics(stored_run)["test"]
    with pytest.raises(InputError, match=r"add scoring\.sbert_model=captioner_run/sbert"):
        load_config(stored_run, {"metrics": "all"})
    load_config(stored_run, {"metrics": "all", "scoring.sbert_model": "captioner_run/sbert"})


def test_stored_data_name_cannot_select_a_config_file(stored_run):
    edit_config(stored_run, "data_name", "../logger/csv")
    with pytest.raises(InputError, match="invalid data_name"):
        evaluate_run(stored_run, ["data.path=pairs.csv"])
