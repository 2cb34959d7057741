"""The encoders' shared output, [before : after : after - before]: equations 4 and 5 of paper 1."""

from typing import Literal

import torch
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch, apply_mask
from onocap.component import Component
from onocap.errors import InputError
from onocap.models.base import Heatmap
from onocap.models.transformer import Frames, sinusoids

ConcatAxis = Literal["time", "features"]


class PairEncoder(Component):
    """`forward` maps a `ClipBatch` of normalized pairs, zero at padding, to `Frames` [B, S, D]."""

    normalizes_input = False  # if true, `forward` receives the front end's raw features
    is_capturable = False  # true if `forward` never syncs, and ignores `clips.lengths`

    def __init__(self, width: int, join: str = "time") -> None:
        super().__init__()
        self.width = width
        if join not in JOINS:
            raise InputError(f"encoder.join={join}: choose from {', '.join(JOINS)}")
        self.join = JOINS[join](width)

    def get_heatmaps(self, clips: ClipBatch) -> list[Heatmap]:
        return []

    def supports_cuda_graph(self) -> bool:
        """Return false if this instance's settings make `forward` sync or read `clips.lengths`."""
        return True


def compute_difference(pair: Tensor, valid: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Return after - before [B, T, D] of `pair` [B, 2, T, D], and the mask of shared frames."""
    before, after = pair.unbind(1)
    shared = None if valid is None else valid.all(dim=1)
    return apply_mask(after - before, shared), shared


class JoinInTime(nn.Module):
    """Returns 3T frames, each with a positional encoding and a segment embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.segment_embedding = nn.Parameter(torch.randn(3, 1, width))

    def forward(self, pair: Tensor, valid: Tensor | None) -> Frames:
        difference, shared = compute_difference(pair, valid)
        embedding = self.segment_embedding + sinusoids(pair.shape[2], pair.shape[3], pair.device)
        joined = torch.cat([pair, difference[:, None]], dim=1) + embedding.to(pair.dtype)
        if valid is not None and shared is not None:
            valid = torch.cat([valid.flatten(1), shared], dim=1)
        return Frames(joined.flatten(1, 2), valid)


class JoinInFeatures(nn.Module):
    """Returns T frames, each a projection of the three concatenated feature vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(3 * width, width)

    def forward(self, pair: Tensor, valid: Tensor | None) -> Frames:
        difference, _ = compute_difference(pair, valid)
        joined = self.projection(torch.cat([*apply_mask(pair, valid).unbind(1), difference], dim=2))
        joined = joined + sinusoids(pair.shape[2], pair.shape[3], pair.device).to(joined.dtype)
        return Frames(joined, None if valid is None else valid.any(dim=1))


JOINS = {"time": JoinInTime, "features": JoinInFeatures}
