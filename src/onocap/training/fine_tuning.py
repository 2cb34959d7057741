"""Initializing a model from a stored one, its parent."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from onocap.data.items import Corpus
from onocap.errors import InputError
from onocap.models.base import AudioToTextModel, NeuralModel
from onocap.models.files import MODEL_FILES, find_model_directory, load_model
from onocap.runs.directory import RunDirectory
from onocap.storage import compute_file_hash, read_json, write_atomically

log = logging.getLogger(__name__)

# Constructor arguments that may differ from the parent's, as its weights do not depend on them.
TUNABLE_ARGUMENTS = frozenset(
    {"dropout", "noise", "label_smoothing", "word_weight", "learning_rate_scale"}
    | {"beams", "length_penalty", "margins", "temperature", "softmin_temperature"}
    | {"secondary_margin", "kernel_gamma", "ridge", "neighbours", "romaji_version"}
)


@dataclass(frozen=True)
class Parent:
    directory: Path  # the model directory
    model: AudioToTextModel
    trained_on: str
    provenance: dict[str, Any]  # of the pretrained weights that the parent itself contains

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is a model directory or a run directory."""
        model, directory = load_model(path), find_model_directory(path)
        metadata = read_json(directory / "model.json")
        trained_on = str(metadata.pop("trained_on", "unknown data"))
        provenance = {k: v for k, v in metadata.items() if k not in ("format_version", "model")}
        return cls(directory, model, trained_on, provenance)

    def summarize(self, path: str) -> dict[str, str]:
        """Return the run metadata that identifies this parent, which `init_from=path` selected."""
        weights_hash = compute_file_hash(self.directory / "weights.safetensors")
        return {"path": path, "weights_sha256": weights_hash, "trained_on": self.trained_on}

    def read_seen_sources(self) -> frozenset[str]:
        """Return the sources that it or an ancestor trained on. Only a run directory has them."""
        run = RunDirectory(self.directory.resolve().parent)
        return run.read_seen_sources() if self.directory.resolve() == run.model else frozenset()

    def copy_files(self, directory: Path) -> None:
        for name in MODEL_FILES:
            with write_atomically(directory / name) as temporary_path:
                shutil.copyfile(self.directory / name, temporary_path)

    def extend_vocabulary(self, vocabulary: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        """Return the parent's tokens and templates, followed by the new ones of `vocabulary`."""
        config, extended = self.model.get_config(), {}
        for name, entries in vocabulary.items():
            by_text = {_get_text(entry): entry for entry in (*config[name], *entries)}
            extended[name] = list(by_text.values())
        return extended

    def initialize_model(self, model: AudioToTextModel) -> None:
        """Copy the weights into `model`, or into its encoder if that wraps the parent's class."""
        target = model if type(model) is type(self.model) else _get_encoder(model)
        if type(target) is not type(self.model):
            names = (m.get_config()["component"] for m in (self.model, model))
            raise InputError("init_from: the parent is a {}, and the model a {}".format(*names))
        assert isinstance(target, AudioToTextModel)
        config, parent_config = target.get_config(), self.model.get_config()
        derived_names = "target_names", *self.model.build_vocabulary([])
        config |= {name: parent_config[name] for name in derived_names}
        if conflicts := list(_find_conflicts("model", config, parent_config)):
            raise InputError(format_conflict(conflicts[0]))
        target.load_parent_weights(self.model)


def format_conflict(description: str) -> str:
    return f"{description}. With init_from, the architecture is the parent's; remove the override"


def freeze_encoder(model: AudioToTextModel) -> None:
    """Lightning restores each module's mode after validation, so dropout stays disabled."""
    encoder = _get_encoder(model)
    if not isinstance(model, NeuralModel) or encoder is None:
        raise InputError("freeze_encoder=true needs a neural model with an `encoder` module")
    encoder.requires_grad_(False).eval()


def exclude_seen_items(corpus: Corpus, seen_sources: frozenset[str], allow_leakage: bool) -> Corpus:
    """Skip the test items that share a source with the parent's data, or else flag them."""
    test_items = corpus.split("test")
    seen_ids = {item.id for item in test_items if not seen_sources.isdisjoint(item.sources)}
    if not seen_ids:
        return corpus
    reason = "share a recording with the data that the parent (init_from) was trained on"
    if allow_leakage:
        log.warning("%d test items %s. Their scores are inflated.", len(seen_ids), reason)
        items = [replace(i, is_leaked=i.is_leaked or i.id in seen_ids) for i in corpus.items]
        return replace(corpus, items=items)
    if len(seen_ids) == len(test_items):
        raise InputError(
            f"all {len(seen_ids)} test items {reason}. "
            "Test on other recordings, or set ++data.split.allow_leakage=true"
        )
    log.warning("Skipped %d test items that %s", len(seen_ids), reason)
    return replace(corpus, items=[item for item in corpus.items if item.id not in seen_ids])


def _get_encoder(model: AudioToTextModel) -> nn.Module | None:
    """Return the encoder, or only its pretrained part if it wraps a whole model."""
    encoder = getattr(model, "encoder", None) or getattr(model, "blstm", None)
    children = () if encoder is None else encoder.children()
    return next((child for child in children if isinstance(child, AudioToTextModel)), encoder)


def _get_text(entry: str | Mapping[str, Any]) -> str:
    return entry if isinstance(entry, str) else entry["text"]


def _find_conflicts(key: str, value: Any, parent_value: Any) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(parent_value, dict):
        for name in (name for name in value | parent_value if name not in TUNABLE_ARGUMENTS):
            yield from _find_conflicts(f"{key}.{name}", value.get(name), parent_value.get(name))
    elif value != (list(parent_value) if isinstance(parent_value, tuple) else parent_value):
        key = key.replace("model.encoder.", "encoder.").replace("model.frontend.", "features.")
        yield f"{key}={value!s:.60} conflicts with the parent's {parent_value!s:.60}"
