import json

import pytest
import torch
from helpers import run_process
from model_helpers import ENCODERS, build_captioner
from safetensors.torch import load_file, save

from onocap.errors import InputError
from onocap.models.files import load_model, save_model


@pytest.fixture
def directory(tmp_path):
    save_model(build_captioner("spaattn"), tmp_path / "model", "a test")
    return tmp_path / "model"


@pytest.mark.parametrize("encoder", [name for name in ENCODERS if "panns" not in name])
def test_saved_model_round_trips(tmp_path, encoder):
    save_model(model := build_captioner(encoder), tmp_path, "a test")
    assert load_model(tmp_path).get_config() == model.get_config()
    torch.testing.assert_close(load_model(tmp_path).state_dict(), model.state_dict())


def test_model_loads_without_hydra_or_lightning(directory, tmp_path):
    program = (
        "import sys; from onocap.models.files import load_model; load_model(sys.argv[1]); "
        "print(sorted({'hydra', 'omegaconf', 'pytorch_lightning'} & set(sys.modules)))"
    )
    assert run_process("-c", program, directory, cache=tmp_path).strip() == "[]"
    assert {path.name for path in directory.iterdir()} == {"model.json", "weights.safetensors"}


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"format_version": 99}, "version 99.*upgrade"),
        ({"model": {"component": "os.system", "command": "true"}}, "not part of onocap"),
        ({"model": {"component": "csv_logger", "save_dir": "."}}, "not part of onocap"),
        ({"model": {"component": "captioner"}}, "frontend is not set"),
        ({"model": {"component": "log_mel"}}, "LogMel, which is not a model"),
        ({"format_version": "one"}, "corrupt"),
        ({"trained_on": "x" * 2**24}, "larger than 16 MiB"),
    ],
)
def test_newer_or_foreign_metadata_is_rejected(directory, update, message):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | update))
    with pytest.raises(InputError, match=message):
        load_model(directory)


@pytest.mark.parametrize(
    ("component", "update", "message"),
    [
        (None, {"feed_forward": 10**9}, "far larger model"),
        (None, {"feed_forward": 10**6, "layers": 256}, "far larger model"),
        (None, {"layers": 10**9}, "captioner.layers=1000000000: .* 256"),
        (None, {"beams": 10**9}, "captioner.beams"),
        (None, {"frontend": 3}, "captioner.frontend=3"),
        ("encoder", {"channels": 10**9}, "far larger model"),
        ("encoder", {"width": "x"}, "spaattn.width=x: .*integer"),
        ("frontend", {"window_ms": 10**9}, "log_mel.window_ms"),
    ],
)
def test_sizes_inconsistent_with_weights_are_rejected(directory, component, update, message):
    metadata = json.loads((directory / "model.json").read_text())
    (metadata["model"][component] if component else metadata["model"]).update(update)
    (directory / "model.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=message):
        load_model(directory)


def test_nan_weights_are_rejected(directory):
    tensors = load_file(path := directory / "weights.safetensors")
    path.write_bytes(save(tensors | {"mean": tensors["mean"] * float("nan")}))
    with pytest.raises(InputError, match="NaN"):
        load_model(directory)


def test_truncated_weights_are_rejected(directory):
    path = directory / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="corrupt"):
        load_model(directory)
