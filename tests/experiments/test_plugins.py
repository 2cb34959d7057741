"""Custom encoders that users wrote for release 0.1.0, by following docs/training.md."""

import json
import sys
from importlib import import_module

import pytest
import torch
from click.testing import CliRunner
from helpers import FORMAT_1, TINY_CAPTIONER, read_metrics, run_training

from onocap.cli import onocap
from onocap.component import Component
from onocap.errors import InputError
from onocap.models.files import load_model

pytestmark = pytest.mark.usefixtures("feature_cache", "skip_figures")

# Verbatim copies of that release's models/encoders/traenc.py and configs/encoder/traenc.yaml.
ENCODER_SOURCE = '''\
"""TraEnc: one Transformer encoder reads each clip, and then the two are joined."""

from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.models.encoders.base import PairEncoder
from onocap.models.transformer import Frames, TransformerEncoder, sinusoids


class TraEnc(PairEncoder):
    def __init__(
        self,
        bands: int = 64,
        width: int = 64,
        layers: int = 3,
        heads: int = 4,
        feed_forward: int = 2048,
        dropout: float = 0.1,
        join: str = "time",
    ) -> None:
        super().__init__(width, join)
        self.projection = nn.Linear(bands, width)
        self.transformer = TransformerEncoder(width, layers, heads, feed_forward, dropout)

    def forward(self, clips: ClipBatch) -> Frames:
        valid = clips.valid()
        x = self.projection(clips.features.flatten(0, 1))  # [2B, T, D]
        x = x + sinusoids(*x.shape[1:], x.device)
        x = self.transformer(x, None if valid is None else valid.flatten(0, 1))
        return self.join(x.unflatten(0, (-1, 2)), valid)
'''
ENCODER_CONFIG = """\
# @package _global_
encoder:
  _target_: onocap.models.encoders.traenc.TraEnc
  bands: ${features.bands}
  width: 64
  layers: 3
  heads: 4
  feed_forward: ${model.feed_forward}
  dropout: ${model.dropout}
  join: time  # the axis of [before : after : after - before]; or features

paper_size:  # experiment=tsubaki2023 takes these, which give the paper's 10.8M parameters
  width: 384
  feed_forward: 1024
  learning_rate: 2.0e-4
"""
BUILTIN_TARGET = "onocap.models.encoders.traenc.TraEnc"


def unload_plugin():
    """Return to the state of a new process, which has not imported the plugin."""
    sys.modules.pop("my_module", None)
    for name in [name for name in Component.subclasses if name.startswith("my_module.")]:
        del Component.subclasses[name]


@pytest.fixture(params=["MyEncoder", "TraEnc"])
def class_name(request, tmp_path, monkeypatch):
    source = ENCODER_SOURCE.replace("class TraEnc", f"class {request.param}")
    (tmp_path / "my_module.py").write_text(source)
    (tmp_path / "configs/encoder").mkdir(parents=True)
    config = ENCODER_CONFIG.replace(BUILTIN_TARGET, f"my_module.{request.param}")
    (tmp_path / "configs/encoder/mine.yaml").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    yield request.param
    unload_plugin()


def run_command(*arguments):
    unload_plugin()
    result = CliRunner().invoke(onocap, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "command", ["train", "evaluate run", "explain a.wav b.wav", "transcribe a.wav --model run"]
)
def test_commands_reject_a_plugin_that_cannot_be_imported(command):
    with pytest.raises(InputError, match=r"--plugin absent.*PYTHONPATH"):
        run_command(*command.split(), "--plugin", "absent")


def test_custom_encoder_trains_resumes_evaluates_and_explains(tmp_path, class_name):
    overrides = ["--config-dir", tmp_path / "configs", "encoder=mine", *TINY_CAPTIONER]
    overrides += ["encoder.layers=1", "data.size=10", "trainer.max_epochs=1"]
    run, plugin = run_training(tmp_path / "run", *overrides), ["--plugin", "my_module"]
    for arguments in ["train", f"resume={run}"], ["evaluate", run]:
        with pytest.raises(InputError, match=r"encoder\._target_=my_module.* --plugin my_module$"):
            run_command(*arguments)
        assert "my_module" not in sys.modules
    run_command("train", f"resume={run}", *plugin, "trainer.max_epochs=2")
    report = read_metrics(run)
    assert report["run"]["epochs"] == 2
    (run / "predictions.jsonl").unlink()
    assert json.loads(run_command("evaluate", run, *plugin, "--json"))["test"] == report["test"]
    pair = [FORMAT_1 / f"audio/4{side}.wav" for side in "ab"]
    output = run_command("explain", *pair, "--model", run / "model", *plugin, "--json")
    assert list(json.loads(output)["captions"]) == ["stationary"]
    assert load_model(run).encoder.get_config()["component"] == f"my_module.{class_name}"


def test_format_1_model_with_a_plugin_class_loads(stored_run, class_name):
    directory = stored_run.parent / "models/traenc"
    expected = load_model(directory).state_dict()
    path = directory / "model.json"
    path.write_text(path.read_text().replace('"TraEnc"', f'"{class_name}"'))
    plugin = import_module("my_module")
    model = load_model(directory)
    assert type(model.encoder) is getattr(plugin, class_name)
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("class_name", ["MyEncoder"], indirect=True)
def test_format_1_run_with_a_plugin_class_resumes(stored_run, class_name):
    run = stored_run.with_name("simulated_run")
    path = run / "config.yaml"
    path.write_text(path.read_text().replace(BUILTIN_TARGET, "my_module.MyEncoder"))
    run_command("train", "--plugin=my_module", f"resume={run}")
    assert read_metrics(run)["run"]["epochs"] == 4
    assert "Epoch 1 of" not in (run / "train.log").read_text()


def test_custom_encoder_records_variadic_arguments(tmp_path, monkeypatch):
    (tmp_path / "my_module.py").write_text(
        "from onocap.models.encoders.spaattn import SpatialAttention\n"
        "class Scaled(SpatialAttention):\n"
        "    def __init__(self, scale=1, **shape):\n"
        "        super().__init__(**shape)\n"
    )
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder/mine.yaml").write_text("_target_: my_module.Scaled\nwidth: 8\nscale: 2")
    monkeypatch.syspath_prepend(tmp_path)
    overrides = ["encoder=mine", *TINY_CAPTIONER, "data.size=10", "trainer.max_epochs=1"]
    run = run_training(tmp_path / "run", "--config-dir", tmp_path, *overrides)
    config = load_model(run).encoder.get_config()
    unload_plugin()
    assert config == {"component": "my_module.Scaled", "scale": 2, "width": 16}
