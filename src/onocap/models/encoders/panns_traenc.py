"""PANNs + TraEnc: CNN14's frames of the two clips are concatenated, then pass a Transformer."""

from typing import Any

from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import Fraction, LayerCount, Size
from onocap.features.base import FrontEnd
from onocap.features.cnn14 import EMBEDDING_SIZE, Cnn14, Cnn14LogMel, load_cnn14
from onocap.models.encoders.base import ConcatAxis, PairEncoder
from onocap.models.transformer import Frames, TransformerEncoder


class PannsTraEnc(PairEncoder):
    """A frozen CNN14 is the model's front end, and is cached. A fine-tuned one is `cnn14`."""

    def __init__(
        self,
        cnn14: Cnn14 | None = None,
        width: Size = 64,
        layers: LayerCount = 3,
        heads: Size = 4,
        feed_forward: Size = 2048,
        dropout: Fraction = 0.1,
        join: ConcatAxis = "time",
    ) -> None:
        super().__init__(width, join)
        self.cnn14 = cnn14
        self.normalizes_input = cnn14 is not None
        self.projection = nn.Linear(EMBEDDING_SIZE, width)
        self.transformer = TransformerEncoder(width, layers, heads, feed_forward, dropout)

    def forward(self, clips: ClipBatch) -> Frames:
        if self.cnn14 is not None:
            clips = self.cnn14.embed(clips)
        joined = self.join(self.projection(clips.features), clips.valid())
        return Frames(self.transformer(*joined), joined.valid)

    def supports_cuda_graph(self) -> bool:
        return self.cnn14 is None  # `Cnn14.embed` reads the lengths


def build_frontend(weights: str, fine_tune: bool) -> FrontEnd:
    return Cnn14LogMel() if fine_tune else load_cnn14(weights).requires_grad_(False)


def build_encoder(weights: str, fine_tune: bool, **config: Any) -> PannsTraEnc:
    return PannsTraEnc(load_cnn14(weights) if fine_tune else None, **config)
