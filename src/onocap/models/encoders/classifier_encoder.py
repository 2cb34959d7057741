"""A pretrained change classifier as the encoder of a captioner, for fine-tuning on free text."""

import torch
from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import Fraction, NonNegative, Size
from onocap.models.change_classifier import ChangeClassifier
from onocap.models.encoders.base import PairEncoder
from onocap.models.phoneme_decoder import HIDDEN_SIZE
from onocap.models.transformer import Frames
from onocap.text.templates import CHANGES


class ClassifierEncoder(PairEncoder):
    """Returns three frames: the kinds of change, their categories, and the sound that changed.

    A decoder learns to word these from a few dozen captions. In training, `noise` and the
    `dropout` of the whole sound frame keep it from memorizing individual pairs.
    """

    normalizes_input = True

    def __init__(
        self,
        classifier: ChangeClassifier,
        width: Size = 64,
        dropout: Fraction = 0.5,
        noise: NonNegative = 1.0,
    ) -> None:
        super().__init__(width)
        del self.join
        self.classifier, self.dropout, self.noise = classifier, dropout, noise
        classifier.requires_grad_(False)  # DDP rejects trainable parameters that no loss uses
        for module in classifier.encoder, classifier.classifier:
            module.requires_grad_(True)
        self.change_embedding = nn.Parameter(torch.randn(len(CHANGES), width))
        self.category_embedding = nn.Parameter(torch.randn(len(classifier.target_names), width))
        size = 2 * HIDDEN_SIZE
        self.sound_projection = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, width))

    def forward(self, clips: ClipBatch) -> Frames:
        probabilities, sounds = self.classifier.embed_pairs(clips)
        changes = probabilities[..., :-1].sum(dim=1) @ self.change_embedding
        categories = (1 - probabilities[..., -1]) @ self.category_embedding
        frames = torch.stack([changes, categories, self.sound_projection(sounds)], dim=1)
        if not self.training:
            return Frames(frames, None)
        valid = torch.ones(frames.shape[:2], dtype=torch.bool, device=frames.device)
        valid[:, -1].bernoulli_(1 - self.dropout)
        return Frames(frames + self.noise * torch.randn_like(frames), valid)

    def supports_cuda_graph(self) -> bool:
        return False  # the classifier matches windows on the host
