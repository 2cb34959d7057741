"""One interface to the audio encoders of `transformers`: samples in, hidden states in time out."""

import json
from functools import partial
from importlib import import_module
from typing import Any, Self

import soxr
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel, SequenceFeatureExtractor
from transformers.initialization import no_init_weights
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from onocap.audio.io import SAMPLE_RATE
from onocap.audio.samples import check_sample_rate
from onocap.component import Component
from onocap.device import use_float32
from onocap.errors import InputError
from onocap.features.log_mel import LogMel

MIN_SAMPLES = SAMPLE_RATE // 5  # a shorter input is zero-padded to cover any convolution's kernel
DYNAMIC_RANGE_DB = 80  # of Whisper's input
# Config keys that select code, such as an attention kernel from the Hub, end in one of these.
_CODE_KEYS = ("implementation", "implementation_internal", "auto_map", "quantization_config")


def remove_code_keys(config: dict[str, Any]) -> dict[str, Any]:
    return json.loads(
        json.dumps(config),
        object_hook=lambda node: {k: v for k, v in node.items() if not k.endswith(_CODE_KEYS)},
    )


def get_layer_count_key(config: PreTrainedConfig) -> str:
    """In Moonshine's config, `num_hidden_layers` is the decoder's."""
    key = "encoder_num_hidden_layers"
    return key if hasattr(config, key) else "num_hidden_layers"


class AudioNetwork(Component):
    """An encoder that takes any length and returns [1, T, D], such as wav2vec 2.0 or w2v-BERT.

    `config` and `preprocessor` are the JSON configs of the encoder and of its feature extractor.
    `architecture` is the encoder's class in `transformers`. The weights are uninitialized.
    """

    max_samples = 30 * SAMPLE_RATE  # per forward pass, because attention is quadratic
    band_count = 80  # of the spectrogram that `encode_excerpt` receives

    def __init__(
        self, config: dict[str, Any], architecture: str, preprocessor: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        settings = AutoConfig.for_model(**remove_code_keys(config))
        with no_init_weights():
            self.encoder: Any = self.resolve_class(settings, architecture)(settings)
        self.width: int = settings.hidden_size
        self.state_count: int = getattr(settings, get_layer_count_key(settings))
        self.provenance: dict[str, str] = {}
        if preprocessor is not None:
            name = preprocessor["feature_extractor_type"]
            check_sample_rate(name, preprocessor["sampling_rate"])
            extractor_class = _get_subclass(transformers, name, SequenceFeatureExtractor)
            self.preprocessor = extractor_class(**preprocessor)
        self.eval()

    @staticmethod
    def resolve_class(config: PreTrainedConfig, architecture: str) -> Any:
        module_name = type(config).__module__.replace(".configuration_", ".modeling_")
        model_class = _get_subclass(import_module(module_name), architecture, PreTrainedModel)
        if model_class.main_input_name not in ("input_values", "input_features"):
            raise InputError(f"{architecture} takes {model_class.main_input_name}, and not audio")
        return model_class

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, which disables dropout, LayerDrop and batch statistics."""
        return super().train(False)

    def forward(self, waveform: Tensor, first_state: int = 0) -> list[Tensor]:
        """Return the layers' outputs [T, width] from index `first_state`, for samples [N].

        Clips are never batched, because most of these encoders cannot mask padding.
        """
        encode: Any = self._encode_window
        if torch.is_grad_enabled():  # stores the activations of only one window at a time
            encode = partial(checkpoint, encode, use_reentrant=False)
        waveform = F.pad(waveform, (0, max(MIN_SAMPLES - len(waveform), 0)))
        windows = waveform.tensor_split(-(-len(waveform) // self.max_samples))
        outputs = [encode(window)[first_state:] for window in windows]
        return [torch.cat(states) for states in zip(*outputs, strict=True)]

    def encode_excerpt(self, waveform: Tensor, decibels: Tensor) -> list[Tensor]:
        """Like `forward`, for a caller that also has the log-mel [T, band_count] of `waveform`."""
        return self(waveform)

    def _encode_window(self, waveform: Tensor) -> list[Tensor]:
        outputs = self.encoder(**self._preprocess(waveform), output_hidden_states=True)
        return [state[0] for state in (*outputs.hidden_states[1:-1], outputs.last_hidden_state)]

    def _preprocess(self, waveform: Tensor) -> dict[str, Tensor]:
        samples, rate = waveform.numpy(force=True), self.preprocessor.sampling_rate
        if rate != SAMPLE_RATE:
            samples = soxr.resample(samples, SAMPLE_RATE, rate)
        with torch.autocast("cpu", enabled=False):
            inputs = self.preprocessor(samples, sampling_rate=rate, return_tensors="pt")
        return inputs.to(waveform.device, dtype=torch.float32)


class AstNetwork(AudioNetwork):
    """The Audio Spectrogram Transformer, whose input has a fixed length.

    Its patches are averaged over frequency. Its two class tokens and the padding are dropped.
    """

    HOP = SAMPLE_RATE // 100  # of its filter bank

    @property
    def max_samples(self) -> int:  # type: ignore[override]
        return self.encoder.config.max_length * self.HOP

    def _encode_window(self, waveform: Tensor) -> list[Tensor]:
        config = self.encoder.config
        frame_count = (
            max(len(waveform) // self.HOP - config.patch_size, 0) // config.time_stride + 1
        )
        shape = self.encoder.embeddings.get_shape(config)  # (frequency, time)
        grids = (state[2:].unflatten(0, shape) for state in super()._encode_window(waveform))
        return [grid[:, :frame_count].mean(dim=0) for grid in grids]


class ClapNetwork(AudioNetwork):
    """CLAP's audio encoder, whose input has a fixed length. Its stages differ in width.

    Only its last feature map is returned, averaged over frequency and without the padding.
    """

    def __init__(
        self, config: dict[str, Any], architecture: str, preprocessor: dict[str, Any]
    ) -> None:
        super().__init__(config, architecture, preprocessor)
        self.state_count = 1
        self.max_samples = self.preprocessor.max_length_s * SAMPLE_RATE

    def _encode_window(self, waveform: Tensor) -> list[Tensor]:
        frames = self.encoder(**self._preprocess(waveform)).last_hidden_state[0].mean(dim=1).T
        return [frames[: -(-len(frames) * len(waveform) // self.max_samples)]]


class TruncatedEncoder(WhisperEncoder):
    """The first layers of Whisper's encoder, for an input of any length up to 30 s."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        del self.layer_norm  # the front ends normalize each state

    def forward(self, log_mel: Tensor) -> list[Tensor]:
        """Return each layer's output [T / 2, D] for Whisper's scaled log-mel [T, bands].

        `WhisperEncoder.forward` requires padding to 30 s, which costs 30 times more for 1 s.
        """
        x = F.gelu(self.conv2(F.gelu(self.conv1(log_mel.T)))).T
        states = [x + self.embed_positions.weight[: len(x)]]
        for layer in self.layers:
            states.append(layer(states[-1][None], attention_mask=None)[0])
        return states[1:]


class WhisperNetwork(AudioNetwork):
    """Whisper (Radford et al. 2022). Its log-mel is computed on the device, and is not padded."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config, TruncatedEncoder.__name__)
        self.band_count = self.encoder.num_mel_bins
        self.log_mel = build_log_mel(self.band_count)
        self.max_samples = 2 * self.encoder.max_source_positions * self.log_mel.hop

    @staticmethod
    def resolve_class(config: PreTrainedConfig, architecture: str) -> Any:
        return TruncatedEncoder

    def encode_excerpt(self, waveform: Tensor, decibels: Tensor) -> list[Tensor]:
        return self.encoder(decibels / 40 + 1)

    def _encode_window(self, waveform: Tensor) -> list[Tensor]:
        with use_float32(waveform.device):
            decibels = limit_dynamic_range(self.log_mel(waveform)[:-1])
        return self.encode_excerpt(waveform, decibels)


def build_log_mel(band_count: int) -> LogMel:
    return LogMel(band_count, window_ms=25, shift_ms=10, padding="reflect")


def limit_dynamic_range(decibels: Tensor) -> Tensor:
    return decibels.clamp(min=decibels.max() - DYNAMIC_RANGE_DB)


def _get_subclass(module: Any, name: str, base: type) -> Any:
    """`name` may come from an untrusted `model.json`."""
    if not (isinstance(value := getattr(module, name, None), type) and issubclass(value, base)):
        raise InputError(f"{name} is not a {base.__name__} of {module.__name__}")
    return value
