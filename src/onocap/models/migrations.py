"""Upgrading a stored model from format 1: first its config, then the keys of its state dict."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from onocap.component import Component
from onocap.registry import FORMAT_1_CLASSES, REGISTRY
from onocap.text.format_1.caption_parser import parse_change_labels
from onocap.text.kana import is_phoneme

# Format 1 transcribers were trained with their clips' DC offsets. Retaining offsets below one step
# of 8-bit PCM preserves their outputs for ordinary recordings.
FORMAT_1_MIN_DC_OFFSET = 2**-7
# Format 1 named a component by its class.
_COMPONENT_NAMES = {path.rpartition(".")[2]: name for path, name in FORMAT_1_CLASSES.items()} | {
    "PannsTraEnc": "panns_traenc",
    "Cnn14": "cnn14",
    "Cnn14LogMel": "cnn14_log_mel",
    "WhisperEmbedding": "clip_embedding",
}
_RENAMED_ARGUMENTS = {
    "topics": "target_names",
    "sharpness": "kernel_gamma",
    "softness": "softmin_temperature",
}
_WHISPER_CONFIG_KEYS = {
    "bands": "num_mel_bins",
    "width": "d_model",
    "heads": "encoder_attention_heads",
    "layers": "encoder_layers",
}
# Format 1 did not store these templates, but its classifier has a logit for each.
_IMPLICIT_TEMPLATES = {
    "There was no change.": "none",
    'A "WORD" sound appeared.': "appeared",
    'The "WORD" sound disappeared.': "disappeared",
    'The "WORD" sound became louder.': "louder",
    'The "WORD" sound became quieter.': "quieter",
    'The pitch of the "WORD" sound became higher.': "higher",
    'The pitch of the "WORD" sound became lower.': "lower",
    'The rhythm of the "WORD" sound became faster.': "faster",
    'The rhythm of the "WORD" sound became slower.': "slower",
    'The "WORD" sound changed to a "WORD" sound.': "changed",
}
# By the current name of the class that defines the attribute, so a plugin's keys are unaffected.
_RENAMED_ATTRIBUTES = {
    "AudioToTextModel": {"deviation": "std"},
    "ChangeClassifier": {
        "liking": "template_logits",
        "asked": "change_embedding",
        "facts": "classifier",
        "speller": "phoneme_decoder",
    },
    "DifferenceEncoder": {
        "lines": "spectrum_encoder",
        "bands": "band_projection",
        "beats": "modulation_encoder",
        "rates": "rate_projection",
        "whole": "global_projection",
        "summary": "output_mlp",
    },
    "PositionalProjection": {"marks": "position_embedding"},
    "ResidualConvBlock": {
        "near": "conv",
        "overall": "global_projection",
        "mix": "output_projection",
    },
    "JoinInTime": {"parts": "segment_embedding"},
    "SpatialAttention": {"first": "conv1", "second": "conv2"},
    "GmmHmm": {"stay": "self_loop_probability"},
    "ClipEmbedding": {"network": "network.encoder"},
    "WhisperEncoderLayer": {
        "linear1": "fc1",
        "linear2": "fc2",
        "norm1": "self_attn_layer_norm",
        "norm2": "final_layer_norm",
    },
}


def migrate_config(config: Any) -> Any:
    """Return the current form of a format 1 `model.json`'s `model` entry."""
    if not (isinstance(config, dict) and "component" in config):
        return config
    arguments = {key: migrate_config(value) for key, value in config.items()}
    class_name = arguments.pop("component")
    # In format 1, an imported plugin's class took precedence over onocap's of the same name.
    for name, cls in reversed(Component.subclasses.items()):
        if cls.__name__ == class_name and not (name in REGISTRY or name.startswith("onocap.")):
            return {"component": name, **arguments}
    name = _COMPONENT_NAMES.get(class_name, class_name)
    return {"component": name, **migrate_arguments(name, arguments)}


def migrate_arguments(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the current arguments of the registered component `name`, from those of format 1."""
    migrated = {_RENAMED_ARGUMENTS.get(key, key): value for key, value in arguments.items()}
    if name == "change_classifier" and "tokens" in migrated:
        texts = [token for token in migrated["tokens"] if not is_phoneme(token)]
        migrated["tokens"] = list(filter(is_phoneme, migrated["tokens"]))
        all_texts = dict.fromkeys([*texts, *_IMPLICIT_TEMPLATES])
        migrated["templates"] = list(map(_migrate_template, all_texts))
        migrated["romaji_version"] = 1
    if name == "clip_embedding":
        config = {new: migrated[old] for old, new in _WHISPER_CONFIG_KEYS.items()}
        config |= {"model_type": "whisper", "encoder_ffn_dim": 4 * migrated["width"]}
        return {"network": {"component": "whisper_network", "config": config}}
    return migrated


def migrate_state_dict(model: nn.Module, state_dict: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a format 1 state dict to the keys and shapes of `model`."""
    migrated = {_migrate_key(model, key): tensor for key, tensor in state_dict.items()}
    for prefix, module in model.named_modules():
        if type(module).__name__ == "WhisperAttention" and f"{prefix}.in_proj_weight" in migrated:
            for kind in "weight", "bias":
                chunks = migrated.pop(f"{prefix}.in_proj_{kind}").chunk(3)
                migrated |= zip((f"{prefix}.{p}_proj.{kind}" for p in "qkv"), chunks, strict=True)
            del migrated[f"{prefix}.k_proj.bias"]  # Whisper has none; format 1 stored zeros
    return migrated


def _migrate_template(text: str) -> dict[str, str | None]:
    if text in _IMPLICIT_TEMPLATES:
        return {"text": text, "change": _IMPLICIT_TEMPLATES[text], "category": None}
    if not (labels := parse_change_labels(text)):  # it keeps its logit, but is never selected
        return {"text": text, "change": None, "category": None}
    return {"text": text, "change": labels[0].change, "category": labels[0].category}


def _migrate_key(module: Any, key: str) -> str:
    name, separator, remainder = key.partition(".")
    for cls in type(module).__mro__:
        if cls.__module__.startswith(("onocap.", "transformers.")):
            name = _RENAMED_ATTRIBUTES.get(cls.__name__, {}).get(name, name)
    for attribute in name.split("."):
        module = getattr(module, attribute, None)
    return name + separator + (remainder and _migrate_key(module, remainder))
