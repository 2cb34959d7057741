"""TraEnc: one Transformer encoder processes each clip, and then the two are concatenated."""

from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import BandCount, Fraction, LayerCount, Size
from onocap.models.encoders.base import ConcatAxis, PairEncoder
from onocap.models.encoders.stem import ConvStem, StemType
from onocap.models.transformer import Frames, TransformerEncoder, sinusoids


class TraEnc(PairEncoder):
    def __init__(
        self,
        bands: BandCount = 64,
        width: Size = 64,
        layers: LayerCount = 3,
        heads: Size = 4,
        feed_forward: Size = 2048,
        dropout: Fraction = 0.1,
        join: ConcatAxis = "time",
        stem: StemType = "linear",
    ) -> None:
        super().__init__(width, join)
        self.stem = ConvStem(bands) if stem == "conv" else None
        self.projection = nn.Linear(self.stem.output_size if self.stem else bands, width)
        self.transformer = TransformerEncoder(width, layers, heads, feed_forward, dropout)

    def forward(self, clips: ClipBatch) -> Frames:
        pair, valid = clips.features, clips.valid()  # [B, 2, T, F], [B, 2, T]
        if self.stem:
            pair, valid = self.stem(pair, valid)
        x = self.projection(pair.flatten(3).flatten(0, 1))  # [2B, T, D]
        x = x + sinusoids(x.shape[1], x.shape[2], x.device)
        x = self.transformer(x, None if valid is None else valid.flatten(0, 1))
        return self.join(x.unflatten(0, (-1, 2)), valid)
