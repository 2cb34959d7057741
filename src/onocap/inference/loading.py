"""Loading a model for `explain` or `transcribe`."""

from pathlib import Path

from onocap.device import get_default_device
from onocap.errors import InputError
from onocap.models.base import AudioToTextModel
from onocap.models.files import load_model

BUILTIN_MODEL = Path(__file__).parents[1] / "pretrained"  # the model of experiment=explain_best
_COMMANDS = {1: "transcribe", 2: "explain"}  # by `clips_per_item`

ModelSource = AudioToTextModel | str | Path  # a model, or its directory


def get_builtin_directory(clips_per_item: int) -> Path:
    return BUILTIN_MODEL if clips_per_item == 2 else BUILTIN_MODEL / "transcriber"


def prepare_model(model: ModelSource, clips_per_item: int) -> AudioToTextModel:
    if not isinstance(model, AudioToTextModel):
        model = load_model(model).to(get_default_device())
    if model.clips_per_item != clips_per_item:
        actual, expected = _COMMANDS[model.clips_per_item], _COMMANDS[clips_per_item]
        raise InputError(f"this model is for `onocap {actual}`, not for `onocap {expected}`")
    return model.eval()
