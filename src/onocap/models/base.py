"""The interface that training and inference expect of every model."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch, apply_mask
from onocap.component import Component
from onocap.errors import InputError
from onocap.features.base import FrontEnd
from onocap.models.change_detection import ComparisonInput, DetectionResult, detect_from_captions
from onocap.models.transfer import load_leading_blocks
from onocap.text.targets import ENGLISH, Target

IGNORE_INDEX = -100  # pads encoded targets; the default of `F.cross_entropy`

LabelledClips = Sequence[tuple[np.ndarray, Sequence[str]]]  # (features, words) tuples


class Hypothesis(NamedTuple):
    text: str
    probability: float


class Heatmap(NamedTuple):
    title: str
    values: np.ndarray  # [T, rows]
    rows: Sequence[str] = ()  # the row labels; empty for mel bands


class AudioToTextModel(Component):
    """Predicts one text for each of `target_names` from the clips of an item."""

    clips_per_item: int
    supports_english = False  # whether a transcriber can also learn English words
    max_frames: int | None = None  # longer clips are truncated in training and split in inference
    unsupported_target_reason = "too_long"  # why `supports_target` rejects; or "unparsed"

    def __init__(self, frontend: FrontEnd, target_names: Sequence[str]) -> None:
        super().__init__()
        if ENGLISH in target_names and not self.supports_english:
            raise InputError(f"the target {ENGLISH} needs model=word_classifier")
        self.frontend = frontend
        if self.clips_per_item == 1:  # a DC offset is inaudible, so it must not affect a word
            frontend.min_dc_offset = 0.0
        self.target_names = list(target_names)
        self.mean = nn.Buffer(torch.zeros(frontend.size))
        self.std = nn.Buffer(torch.ones(frontend.size))

    @staticmethod
    def tokenize(text: str) -> list[str]:
        return text.split()

    @classmethod
    def build_vocabulary(cls, targets: Iterable[Target]) -> dict[str, Any]:
        """Return the constructor arguments that depend on the training targets."""
        return {"tokens": sorted({token for t in targets for token in cls.tokenize(t.text)})}

    def supports_target(self, target: Target, frame_count: int) -> bool:
        """Return whether `target` is a valid training target for an input of `frame_count`."""
        return True

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        """Return each item's prediction, followed by up to `n_best - 1` alternatives."""
        raise NotImplementedError

    def detect_changes(self, inputs: Sequence[ComparisonInput]) -> list[DetectionResult]:
        """Compare each query with its references. By default, parse the captions of `predict`."""
        return detect_from_captions(self, inputs)

    def get_heatmaps(self, clips: ClipBatch) -> list[Heatmap]:
        """Return attention maps or alignments, from 0 to 1, for a batch of one item."""
        return []

    def get_provenance(self) -> dict[str, Any]:
        """Return the run metadata that identifies any pretrained weights."""
        return {}

    def load_parent_weights(self, parent: Self) -> None:
        """Start fine-tuning. The vocabulary extends the parent's, and `target_names` may differ."""
        load_leading_blocks(self, parent.state_dict())

    def fit_normalization(self, training_clips: Iterable[np.ndarray]) -> None:
        """Estimate each feature's mean and standard deviation."""
        count, sums = 0, torch.zeros(2, self.frontend.size, dtype=torch.float64)
        for clip in training_clips:
            frames = torch.tensor(clip).double()
            count += len(frames)
            sums += torch.stack([frames.sum(dim=0), frames.square().sum(dim=0)])
        mean, mean_square = sums / count
        variance = (mean_square - mean.square()).clamp(min=0)
        self.mean.copy_(mean)
        # The variance floor bounds a feature that is nearly constant in training only.
        self.std.copy_((variance + 0.01 * variance.mean() + 1e-12).sqrt())

    def is_out_of_distribution(self, features: np.ndarray) -> bool:
        """Return whether a clip's mean z-score is more than 3 from that of the training clips."""
        clip_mean = torch.tensor(features).to(self.mean).mean(dim=0)
        return bool(((clip_mean - self.mean) / self.std).mean().abs() > 3)

    def normalize_features(self, clips: ClipBatch) -> Tensor:
        return apply_mask((clips.features - self.mean).div_(self.std), clips.valid())


class NeuralModel(AudioToTextModel):
    """A model that is trained by gradient descent."""

    def encode_targets(self, targets: Sequence[Target]) -> list[list[int]]:
        """Encode one item's targets as K integer sequences. This runs once, before training."""
        raise NotImplementedError

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        """Return the mean loss for encoded `targets` [B, K, L], padded with `IGNORE_INDEX`."""
        raise NotImplementedError

    def supports_cuda_graph(self, clips: ClipBatch, targets: Tensor) -> bool:
        """Return whether `compute_loss` runs without host syncs and ignores `clips.lengths`."""
        return False


class NonGradientModel(AudioToTextModel):
    """A model whose parameters are estimated from all training clips at once."""

    def fit_parameters(self, train: LabelledClips, validation: LabelledClips) -> dict[str, Any]:
        """Fit to `train`, and return run metadata."""
        raise NotImplementedError
