"""The change captioner of Tsubaki et al. 2023: a pair encoder and a Transformer decoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from onocap.audio.batch import ClipBatch
from onocap.config_validation import BeamSize, Fraction, LayerCount, Size
from onocap.errors import InputError
from onocap.features.base import FrontEnd
from onocap.models.base import Heatmap, Hypothesis, NeuralModel
from onocap.models.decoding.beam_search import beam_search
from onocap.models.encoders.base import PairEncoder
from onocap.models.transfer import load_leading_blocks, select_target_rows
from onocap.models.transformer import Frames, TransformerDecoder
from onocap.text.targets import Target
from onocap.text.vocabulary import Vocabulary, tokenize_caption

EOS_INDEX = 0
MAX_CAPTION_TOKENS = 256
MIN_Z_SCORE = -3.0  # digital silence would otherwise lie far below all other input

LengthPenalty = Annotated[float, Field(ge=0, le=10)]


class Captioner(NeuralModel):
    """Each category has its own start token, so one model can caption all three."""

    clips_per_item = 2
    tokenize = staticmethod(lru_cache(maxsize=1 << 16)(tokenize_caption))

    def __init__(
        self,
        frontend: FrontEnd,
        encoder: PairEncoder,
        target_names: Sequence[str],
        tokens: Sequence[str],
        layers: LayerCount = 3,
        heads: Size = 4,
        feed_forward: Size = 2048,
        dropout: Fraction = 0.1,
        beams: BeamSize = 4,
        length_penalty: LengthPenalty = 0.0,
        label_smoothing: Fraction = 0.0,
    ) -> None:
        super().__init__(frontend, target_names)
        if encoder.width % (2 * heads):
            raise InputError(f"encoder.width={encoder.width} must be a multiple of {2 * heads}")
        self.vocabulary = Vocabulary(["<end>", *(f"<{name}>" for name in target_names)], tokens)
        self.start_indices = {name: index for index, name in enumerate(target_names, 1)}
        self.beam_size, self.length_penalty = beams, length_penalty
        self.label_smoothing = label_smoothing
        self.encoder = encoder
        self.decoder = TransformerDecoder(
            len(self.vocabulary), encoder.width, layers, heads, feed_forward, dropout
        )

    def normalize_features(self, clips: ClipBatch) -> Tensor:
        return super().normalize_features(clips).clamp_(min=MIN_Z_SCORE)

    def encode(self, clips: ClipBatch) -> Frames:
        return self.encoder(self._prepare_encoder_input(clips))

    def compute_logits(self, tokens: Tensor, memory: Frames) -> Tensor:
        return self.decoder(tokens, memory)[0]

    def supports_target(self, target: Target, frame_count: int) -> bool:
        return len(self.tokenize(target.text)) < MAX_CAPTION_TOKENS

    def encode_targets(self, targets: Sequence[Target]) -> list[list[int]]:
        return [
            [self.start_indices[name], *self.vocabulary.encode(self.tokenize(text)), EOS_INDEX]
            for name, text, _ in targets
        ]

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        """Return the cross entropy per token. The K captions of a pair share one encoder pass."""
        tokens = targets.flatten(0, 1)
        logits = self.compute_logits(tokens[:, :-1].clamp(min=EOS_INDEX), self.encode(clips))
        smoothing = self.label_smoothing * self.training  # validation losses stay comparable
        labels = tokens[:, 1:].flatten()
        return F.cross_entropy(logits.flatten(0, 1), labels, label_smoothing=smoothing)

    def supports_cuda_graph(self, clips: ClipBatch, targets: Tensor) -> bool:
        return self.encoder.supports_cuda_graph()

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        memory, start = self.encode(clips), self.start_indices[target_name]
        forbidden = list(self.start_indices.values())
        tokens, log_probs = beam_search(
            self.decoder,
            memory,
            start,
            EOS_INDEX,
            forbidden,
            self.beam_size,
            MAX_CAPTION_TOKENS,
            self.length_penalty,
        )
        return [
            list(map(Hypothesis, map(self._detokenize, beams[:n_best]), probabilities))
            for beams, probabilities in zip(tokens.tolist(), log_probs.exp().tolist(), strict=True)
        ]

    def get_heatmaps(self, clips: ClipBatch) -> list[Heatmap]:
        return self.encoder.get_heatmaps(self._prepare_encoder_input(clips))

    def get_provenance(self) -> dict[str, Any]:
        entries = (getattr(module, "provenance", {}) for module in self.modules())
        return {key: value for entry in entries for key, value in entry.items()}

    def load_parent_weights(self, parent: Self) -> None:
        state, sizes = parent.state_dict(), (1, 1 + len(parent.target_names))
        for name in "decoder.embedding.weight", "decoder.output.weight", "decoder.output.bias":
            end, starts, tokens = state[name].tensor_split(sizes)
            starts = select_target_rows(starts, parent.target_names, self.target_names)
            state[name] = torch.cat([end, starts, tokens])
        load_leading_blocks(self, state)

    def _prepare_encoder_input(self, clips: ClipBatch) -> ClipBatch:
        if self.encoder.normalizes_input:
            return clips
        return replace(clips, features=self.normalize_features(clips))

    def _detokenize(self, indices: list[int]) -> str:
        return "".join(self.vocabulary.decode(takewhile(EOS_INDEX.__ne__, indices))).strip()
