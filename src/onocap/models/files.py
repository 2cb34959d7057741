"""A model directory: `model.json` contains the config, `weights.safetensors` the tensors."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch.overrides import TorchFunctionMode

from onocap.component import build_from_config
from onocap.errors import InputError
from onocap.models.base import AudioToTextModel
from onocap.models.migrations import FORMAT_1_MIN_DC_OFFSET, migrate_config, migrate_state_dict
from onocap.storage import read_json, write_atomically, write_json

FORMAT_VERSION = 2
MODEL_FILES = ("weights.safetensors", "model.json")
MAX_METADATA_BYTES = 16 * 2**20


def save_model(
    model: AudioToTextModel, directory: Path, trained_on: str, **provenance: Any
) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    metadata = {"format_version": FORMAT_VERSION, "trained_on": trained_on}
    metadata |= {**provenance, **model.get_provenance(), "model": model.get_config()}
    # model.json marks the directory as a model, so it is written last.
    with write_atomically(directory / "weights.safetensors") as temporary_path:
        temporary_path.write_bytes(save(tensors))
    write_json(directory / "model.json", metadata)


def find_model_directory(path: Path) -> Path:
    """Return `path`, or its model directory if it is a run directory."""
    return path / "model" if (path / "model").is_dir() else path


def load_model(path: str | Path) -> AudioToTextModel:
    """Load the model of a model directory or a run directory, in evaluation mode."""
    directory = find_model_directory(Path(path))
    for name in reversed(MODEL_FILES):
        if not (directory / name).is_file():
            raise InputError(f"{directory}: not a model directory (it has no {name})")
    if (directory / "model.json").stat().st_size > MAX_METADATA_BYTES:
        raise InputError(f"{directory}: model.json is larger than {MAX_METADATA_BYTES >> 20} MiB")
    metadata = read_json(directory / "model.json")
    try:
        return _build_stored_model(metadata, directory / "weights.safetensors")
    except InputError as error:
        raise InputError(f"{directory}: {error}") from None
    except Exception as error:  # untrusted arguments can make a constructor raise anything
        raise InputError(f"{directory}: the model is corrupt ({error!r:.300})") from error


def _build_stored_model(metadata: dict[str, Any], weights_path: Path) -> AudioToTextModel:
    version, config = metadata["format_version"], metadata["model"]
    if version > FORMAT_VERSION:
        supported = f"this onocap reads up to {FORMAT_VERSION}"
        raise InputError(f"the model has format version {version}, and {supported}: upgrade onocap")
    tensors = load_file(weights_path)
    if any(tensor.isnan().any() for tensor in tensors.values()):
        raise InputError("the model is corrupt: its weights contain NaN")
    with _AllocationLimit(sum(tensor.numel() for tensor in tensors.values())):
        model = build_from_config(migrate_config(config) if version == 1 else config)
    if not isinstance(model, AudioToTextModel):
        raise InputError(f"model.json describes a {type(model).__name__}, which is not a model")
    model.load_state_dict(migrate_state_dict(model, tensors) if version == 1 else tensors)
    if version == 1 and model.frontend.min_dc_offset is not None:
        model.frontend.min_dc_offset = FORMAT_1_MIN_DC_OFFSET
    return model.eval()


class _AllocationLimit(TorchFunctionMode):
    """Aborts the construction of a model once it is far larger than its stored weights.

    The meta device cannot replace this, because filter banks are computed from real values.
    """

    FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
    EXTRA_ELEMENTS = 2**24  # for non-persistent buffers
    MIN_TENSOR_COST = 1024  # in elements; accounts for the Python objects of a tiny tensor

    def __init__(self, stored_element_count: int) -> None:
        super().__init__()
        self.remaining = 2 * stored_element_count + self.EXTRA_ELEMENTS

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in self.FACTORIES and args:
            shape = args[0] if isinstance(args[0], tuple | list) else args
            self.remaining -= max(math.prod(map(int, shape)), self.MIN_TENSOR_COST)
            if self.remaining < 0:
                raise InputError("model.json describes a far larger model than its weights contain")
        return func(*args, **(kwargs or {}))
