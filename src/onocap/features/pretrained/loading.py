"""Loading an `AudioNetwork` from the Hugging Face Hub or a directory, without running its code."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, PreTrainedConfig
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES
from transformers.models.auto.feature_extraction_auto import (
    FEATURE_EXTRACTOR_MAPPING_NAMES,
    get_feature_extractor_config,
)
from transformers.utils import logging as transformers_logging

from onocap.audio.io import SAMPLE_RATE
from onocap.errors import InputError
from onocap.features.hub import clamp_hub_timeout
from onocap.features.pretrained.networks import (
    AstNetwork,
    AudioNetwork,
    ClapNetwork,
    TruncatedEncoder,
    WhisperNetwork,
    get_layer_count_key,
    remove_code_keys,
)

_CLAP = "clap_audio_model"
_NETWORKS_BY_MODEL_TYPE = {"audio-spectrogram-transformer": AstNetwork, _CLAP: ClapNetwork}
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
# These keys do not affect the output, so they stay out of model.json and of the cache key.
_METADATA_KEYS = (
    "_name_or_path",
    "id2label",
    "label2id",
    "processor_class",
    "transformers_version",
)


def read_config(key: str, name: str) -> Any:
    """Return the config of the audio model `name`. Errors name the setting `key`."""
    with _resolve_source(key, name) as source:
        content = PreTrainedConfig.get_config_dict(source)[0]
        if not content:
            raise InputError("it has no config.json")
        model_type = content.get("model_type")
        if model_type not in CONFIG_MAPPING_NAMES and "auto_map" in content:
            raise InputError("it needs trust_remote_code, and onocap runs no code from a model")
        if model_type not in CONFIG_MAPPING_NAMES:
            raise InputError(f"transformers does not support its model_type, {model_type!r:.60}")
        if model_type not in (*FEATURE_EXTRACTOR_MAPPING_NAMES, _CLAP):
            raise InputError(f"it is a {model_type} model, which takes no audio input")
        config = AutoConfig.for_model(**remove_code_keys(content))
        config = config.audio_config if model_type == "clap" else config
        if not hasattr(config, "hidden_size") or not hasattr(config, "num_hidden_layers"):
            raise InputError(f"it is a {model_type} model, and not a standalone audio encoder")
        return config


def load_network(
    keys: tuple[str, str], name: str, layers: int | None, min_layers: int = 1
) -> AudioNetwork:
    """Load the first `layers` of the model `name`, or all. `keys` name these two settings."""
    config = read_config(keys[0], name)
    if layers is not None:
        if config.model_type == _CLAP:
            raise InputError(f"{keys[1]}={layers}: must be null, as CLAP cannot be truncated")
        max_layers = getattr(config, layer_count_key := get_layer_count_key(config))
        if not min_layers <= layers <= max_layers:
            raise InputError(f"{keys[1]}={layers}: must be from {min_layers} to {max_layers}")
        setattr(config, layer_count_key, layers)
    with _resolve_source(keys[0], name) as source, torch.random.fork_rng([]):
        network = _build_network(source, config).requires_grad_(False)
        _check_outputs(network)
    network.provenance = {
        "pretrained_encoder": Path(source).name if Path(source).is_dir() else name
    }
    return network


@contextmanager
def _resolve_source(key: str, name: str) -> Iterator[str]:
    """Yield an absolute directory or a Hub id, and prefix any error with the setting."""
    clamp_hub_timeout()
    verbosity, path = transformers_logging.get_verbosity(), Path(name).expanduser()
    transformers_logging.set_verbosity_error()  # it would list the weights of the unused head
    try:
        if not (path.is_dir() or (_HUB_ID.fullmatch(name) and not path.exists())):
            raise InputError("no such directory; expected a model's directory or its Hub id")
        yield str(path.resolve()) if path.is_dir() else name
    except InputError as error:
        raise InputError(f"{key}={name}: {error}") from None
    except Exception as error:  # the code of any model in transformers may raise anything
        reason = f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
        if path.is_dir() or not isinstance(error, OSError):
            raise InputError(
                f"{key}={name}: cannot load it as an audio encoder ({reason})"
            ) from error
        raise InputError(
            f"{key}={name}: no such directory, and the download from the Hub failed ({reason}). "
            f"Without network access, copy the model's files into a directory, and pass {key}=DIR"
        ) from error
    finally:
        transformers_logging.set_verbosity(verbosity)


def _build_network(source: str, config: Any) -> AudioNetwork:
    network: AudioNetwork
    if config.model_type == "whisper":  # neither its decoder nor its preprocessor is read
        mapping = {r"^(?:model\.)?encoder\.": ""}
        encoder = _load_weights(TruncatedEncoder, source, config, key_mapping=mapping)
        network = WhisperNetwork(_serialize_config(config.to_json_string(use_diff=False)))
    else:
        if not get_feature_extractor_config(source):
            raise InputError("it has no preprocessor_config.json, which gives its sampling rate")
        extractor = AutoFeatureExtractor.from_pretrained(source, trust_remote_code=False)
        if hasattr(config, "mask_time_prob"):  # many checkpoints omit the mask's embedding
            config.mask_time_prob = config.mask_feature_prob = 0.0
        if config.model_type == _CLAP:
            model_class = AudioNetwork.resolve_class(config, "ClapAudioModel")
            model = _load_weights(model_class, source, config, key_mapping={r"^audio_model\.": ""})
        else:
            model = _load_weights(AutoModel, source, config, trust_remote_code=False)
        encoder = model.get_encoder() if config.is_encoder_decoder else model
        network = _NETWORKS_BY_MODEL_TYPE.get(config.model_type, AudioNetwork)(
            _serialize_config(encoder.config.to_json_string(use_diff=False)),
            type(encoder).__name__,
            _serialize_config(extractor.to_json_string()),
        )
    network.encoder.load_state_dict(encoder.state_dict())
    return network


def _load_weights(model_class: Any, source: str, config: Any, **options: Any) -> Any:
    model, loading_info = model_class.from_pretrained(
        source, config=config, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing_keys := loading_info["missing_keys"]:
        raise InputError(
            f"its weights lack {len(missing_keys)} tensors, such as {min(missing_keys)}"
        )
    return model


def _serialize_config(text: str) -> dict[str, Any]:
    return {key: value for key, value in json.loads(text).items() if key not in _METADATA_KEYS}


@torch.no_grad()
def _check_outputs(network: AudioNetwork) -> None:
    """Reject an unsuitable architecture now, and not during the extraction of a corpus."""
    length = min(network.max_samples, SAMPLE_RATE)
    short, long = (network(0.1 * torch.randn(n)) for n in (length // 2, length))
    shapes = [list(state.shape) for state in long]
    if [shape[1:] for shape in shapes] != [[network.width]] * network.state_count:
        expected = f"{network.state_count} of [frames, {network.width}]"
        raise InputError(f"its hidden states have the shapes {shapes}; expected {expected}")
    if type(network) is AudioNetwork and len(short[-1]) >= len(long[-1]):
        raise InputError(f"it returns {len(long[-1])} frames for an input of any duration")
