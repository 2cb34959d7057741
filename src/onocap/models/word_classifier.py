"""`model=word_classifier`: a distribution over whole words, decoded by minimum Bayes risk.

A word's embedding is the sum of hashed embeddings of its n-grams, length and repetition count,
as in fastText (Bojanowski et al. 2017). Similar words therefore share what they learn, and no
weight belongs to one word, so the vocabulary can grow without changing the weights.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import Fraction, Size
from onocap.errors import InputError
from onocap.features.base import FrontEnd
from onocap.models.base import IGNORE_INDEX, Hypothesis, NeuralModel
from onocap.models.decoding.mbr import compute_error_rates
from onocap.text.targets import ENGLISH, Target
from onocap.text.vocabulary import Vocabulary

CANDIDATE_COUNT = 100  # the most probable words, which are also the pseudo-references
MAX_Z_SCORE = 5.0


class WordClassifier(NeuralModel):
    """A token is a target name and a word, as in `english:woof woof`."""

    clips_per_item = 1
    max_frames = 1  # the front end returns one embedding per window of a long clip
    supports_english = True

    def __init__(
        self,
        frontend: FrontEnd,
        target_names: Sequence[str],
        tokens: Sequence[str],
        width: Size = 384,
        embedding_size: Size = 96,
        buckets: Size = 8192,
        dropout: Fraction = 0.3,
        softmin_temperature: Annotated[float, Field(gt=0)] = 0.25,
    ) -> None:
        super().__init__(frontend, target_names)
        self.vocabulary = Vocabulary([], tokens)
        self.softmin_temperature = softmin_temperature
        self.encoder = nn.Sequential(
            nn.Dropout(dropout / 2),
            nn.Linear(frontend.size, width),
            nn.LayerNorm(width),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(width, width),
            nn.GELU(),
        )
        self.output = nn.Linear(width, embedding_size)
        self.subword_embeddings = nn.EmbeddingBag(buckets, embedding_size, mode="sum")
        nn.init.normal_(self.subword_embeddings.weight, std=0.02)
        subwords = [_hash_subwords(token, buckets) for token in tokens]
        offsets = list(accumulate(map(len, subwords[:-1]), initial=0))
        self.subword_indices = nn.Buffer(torch.tensor([*chain(*subwords)]), persistent=False)
        self.subword_offsets = nn.Buffer(torch.tensor(offsets), persistent=False)
        names = [token.partition(":")[0] for token in tokens]
        if missing_names := set(target_names) - set(names):
            raise InputError(f"the training data has no {min(missing_names)} labels")
        is_word = torch.tensor([[name == target for name in names] for target in target_names])
        self.is_word = nn.Buffer(is_word, persistent=False)  # [target names, tokens]

    @classmethod
    def build_vocabulary(cls, targets: Iterable[Target]) -> dict[str, Any]:
        return {"tokens": sorted({f"{target.name}:{target.text}" for target in targets})}

    def encode_targets(self, targets: Sequence[Target]) -> list[list[int]]:
        """Return the token indices of each target name's words."""
        return [
            self.vocabulary.encode(f"{name}:{t.text}" for t in targets if t.name == name)
            for name in self.target_names
        ]

    def forward(self, clips: ClipBatch) -> Tensor:
        """Return log-probabilities [B, target names, tokens]."""
        features = self.normalize_features(clips)[:, 0, 0].clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        words = self.subword_embeddings(self.subword_indices, self.subword_offsets)
        logits = (self.output(self.encoder(features)) @ words.T).float()
        return torch.where(self.is_word, logits[:, None], -torch.inf).log_softmax(dim=2)

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood per word."""
        is_target = targets != IGNORE_INDEX
        log_probs = self(clips).gather(2, targets.clamp(min=0))
        return -torch.where(is_target, log_probs, 0).sum() / is_target.sum().clamp(min=1)

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        """Return the word of minimum risk, then the most probable other words."""
        if target_name not in self.target_names:
            raise InputError(f"the model was not trained on {target_name} labels")
        row = self.target_names.index(target_name)
        count = min(CANDIDATE_COUNT, int(self.is_word[row].sum()))
        log_probs, token_indices = self(clips)[:, row].topk(count)
        results = []
        for weights, indices in zip(log_probs.exp().tolist(), token_indices.tolist(), strict=True):
            words = [self._symbol_strings[index] for index in indices]
            similarities = np.exp(-compute_error_rates(words, words) / self.softmin_temperature)
            best = int((similarities @ weights).argmax())
            ranks = list(dict.fromkeys([best, *range(count)]))[:n_best]
            tokens = self.vocabulary.decode(indices[rank] for rank in ranks)
            texts = [token.partition(":")[2] for token in tokens]
            results.append(list(map(Hypothesis, texts, (weights[rank] for rank in ranks))))
        return results

    @cached_property
    def _symbol_strings(self) -> list[str]:
        """Each token's word, with one character per symbol."""
        words = list(map(_split_symbols, self.vocabulary.tokens))
        alphabet = Vocabulary([], sorted(set(chain(*words))))
        return ["".join(map(chr, alphabet.encode(word))) for word in words]


def _split_symbols(token: str) -> list[str]:
    """Return the letters of an English word, or the phonemes of a Japanese one."""
    name, _, word = token.partition(":")
    return list(word) if name == ENGLISH else word.split()


def _hash_subwords(token: str, bucket_count: int) -> list[int]:
    symbols = _split_symbols(token)
    padded = ["<", *symbols, ">"]
    ngrams = [" ".join(padded[i : i + n]) for n in (1, 2, 3) for i in range(len(padded) - n + 1)]
    name, _, word = token.partition(":")
    units = word.split() if name == ENGLISH else [f"{a} {b}" for a, b in pairwise(padded)]
    repeat_count = max(Counter(units).values())
    keys = {token, *ngrams, f"{name} length {len(symbols) // 2}", f"{name} repeats {repeat_count}"}
    return sorted(zlib.crc32(key.encode()) % bucket_count for key in keys)
