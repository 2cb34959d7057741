"""Decoding an onomatopoeia phoneme by phoneme, so that it need not occur in the training data."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from onocap.models.decoding.beam_search import beam_search
from onocap.models.transformer import Frames, TransformerDecoder
from onocap.text.kana import Phonemes
from onocap.text.phonotactics import is_well_formed
from onocap.text.vocabulary import Vocabulary

EOS_INDEX, BOS_INDEX = 0, 1
MAX_PHONEMES = 40
HIDDEN_SIZE = 64


class PhonemeDecoder(nn.Module):
    """Each of N words is conditioned on an embedding [N, input_size] of its sound."""

    def __init__(
        self, phonemes: Sequence[str], input_size: int, beam_size: int, **decoder_config: Any
    ) -> None:
        super().__init__()
        self.beam_size = beam_size
        self.vocabulary = Vocabulary(["<end>", "<start>"], phonemes)
        self.memory = nn.Sequential(
            nn.Linear(input_size, 2 * HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(2 * HIDDEN_SIZE, 2 * HIDDEN_SIZE),
            nn.Unflatten(1, (2, HIDDEN_SIZE)),
        )
        self.decoder = TransformerDecoder(len(self.vocabulary), HIDDEN_SIZE, **decoder_config)

    def encode_word(self, word: Phonemes) -> list[int]:
        return [*self.vocabulary.encode(word), EOS_INDEX]

    def compute_loss(self, embeddings: Tensor, words: Tensor) -> Tensor:
        """Return the summed cross entropy of `words` [N, L], padded with `IGNORE_INDEX`."""
        inputs = F.pad(words[:, :-1].clamp(min=EOS_INDEX), (1, 0), value=BOS_INDEX)
        logits, _ = self.decoder(inputs, Frames(self.memory(embeddings), None))
        return F.cross_entropy(logits.flatten(0, 1), words.flatten(), reduction="sum")

    def forward(self, embeddings: Tensor) -> list[Phonemes]:
        """Return the most probable well-formed word for each embedding."""
        memory, forbidden = Frames(self.memory(embeddings), None), [BOS_INDEX]
        tokens, _ = beam_search(
            self.decoder, memory, BOS_INDEX, EOS_INDEX, forbidden, self.beam_size, MAX_PHONEMES
        )
        return [max(map(self._decode_word, beams), key=is_well_formed) for beams in tokens.tolist()]

    def _decode_word(self, indices: list[int]) -> Phonemes:
        return tuple(self.vocabulary.decode(takewhile(BOS_INDEX.__lt__, indices)))
