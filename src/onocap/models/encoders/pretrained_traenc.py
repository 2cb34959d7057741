"""`encoder=pretrained`: PANNs + TraEnc, with a Hugging Face audio encoder in place of CNN14."""

from typing import Any

from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import (
    Fraction,
    LayerCount,
    Milliseconds,
    NonNegative,
    Size,
    validate_arguments,
)
from onocap.features.base import FrontEnd
from onocap.features.pretrained.frontends import FrameEmbedding, SampleFrames
from onocap.features.pretrained.loading import load_network, read_config
from onocap.models.encoders.base import ConcatAxis, PairEncoder
from onocap.models.transformer import Frames, TransformerEncoder

_KEYS = "encoder.name", "encoder.pretrained_layers"


class PretrainedTraEnc(PairEncoder):
    """A frozen network is the model's front end, and is cached. A fine-tuned one is `embedding`."""

    def __init__(
        self,
        embedding_size: Size,
        embedding: FrameEmbedding | None = None,
        learning_rate_scale: NonNegative = 0.02,
        width: Size = 64,
        layers: LayerCount = 3,
        heads: Size = 4,
        feed_forward: Size = 2048,
        dropout: Fraction = 0.1,
        join: ConcatAxis = "time",
    ) -> None:
        super().__init__(width, join)
        self.embedding, self.normalizes_input = embedding, embedding is not None
        if embedding is not None:
            embedding.requires_grad_(True).learning_rate_scale = learning_rate_scale
        self.projection = nn.Linear(embedding_size, width)
        self.transformer = TransformerEncoder(width, layers, heads, feed_forward, dropout)

    def forward(self, clips: ClipBatch) -> Frames:
        if self.embedding is not None:
            clips = self.embedding.embed(clips)
        joined = self.join(self.projection(clips.features), clips.valid())
        return Frames(self.transformer(*joined), joined.valid)

    def supports_cuda_graph(self) -> bool:
        return self.embedding is None  # `FrameEmbedding.embed` reads the lengths


def build_frontend(
    name: str, pretrained_layers: LayerCount | None, frame_ms: Milliseconds, fine_tune: bool
) -> FrontEnd:
    if fine_tune:
        return SampleFrames()
    return FrameEmbedding(load_network(_KEYS, name, pretrained_layers), frame_ms)


def build_encoder(
    name: str,
    pretrained_layers: LayerCount | None,
    frame_ms: Milliseconds,
    fine_tune: bool,
    **config: Any,
) -> PretrainedTraEnc:
    validate_arguments(PretrainedTraEnc, config, "encoder.", skip=["embedding_size", "embedding"])
    if not fine_tune:
        return PretrainedTraEnc(read_config(_KEYS[0], name).hidden_size + 1, **config)
    embedding = FrameEmbedding(load_network(_KEYS, name, pretrained_layers), frame_ms)
    return PretrainedTraEnc(embedding.size, embedding, **config)
