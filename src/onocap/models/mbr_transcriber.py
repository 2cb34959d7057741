"""`model=consensus`: minimum Bayes risk (MBR) transcription, for few clips with many annotators.

Kernel ridge regression over clip embeddings weights the training clips that are nearest to the
input. A word's risk is its weighted phoneme error rate (PER) against their reference words. A
local search over well-formed words, seen in training or not, minimizes that risk.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import NonNegative, Size
from onocap.features.base import FrontEnd
from onocap.models.base import Hypothesis, LabelledClips, NonGradientModel
from onocap.models.decoding.mbr import compute_error_rates
from onocap.text.phonotactics import is_well_formed
from onocap.text.vocabulary import Vocabulary

MAX_REGRESSION_CLIPS = 128  # the regression is local, so its cost does not grow with the corpus
MAX_SEARCH_PHONEMES = 12
MAX_SEARCH_STEPS = 4
MAX_EDIT_LENGTH = 6  # the phonemes that one step may repeat or delete
RISK_TEMPERATURE = 0.02  # of the softmax that converts risks to probabilities

# A word is a string with one character per phoneme, which is the fastest form to compare.
WORD_SEPARATOR, CLIP_SEPARATOR = "\0", "\1"


class MbrTranscriber(NonGradientModel):
    clips_per_item = 1
    max_frames = 1  # the front end returns one embedding per window of a long clip

    def __init__(
        self,
        frontend: FrontEnd,
        target_names: Sequence[str],
        tokens: Sequence[str],
        kernel_gamma: NonNegative = 2.0,
        ridge: NonNegative = 0.2,
        neighbours: Size = 12,
        softmin_temperature: Annotated[float, Field(gt=0)] = 0.1,
    ) -> None:
        super().__init__(frontend, target_names)
        self.vocabulary = Vocabulary([WORD_SEPARATOR, CLIP_SEPARATOR], tokens)
        self.kernel_gamma, self.ridge = kernel_gamma, ridge
        self.neighbour_count, self.softmin_temperature = neighbours, softmin_temperature
        self.embeddings: Tensor = nn.Buffer(torch.empty(0, frontend.size))
        self.words: Tensor = nn.Buffer(torch.empty(0, dtype=torch.int16))
        self.parent_buffers: tuple[Tensor, Tensor] | None = None
        self.register_load_state_dict_pre_hook(_resize_buffers)

    def load_parent_weights(self, parent: Self) -> None:
        """`fit_parameters` then adds the new clips to the parent's."""
        self.load_state_dict(parent.state_dict())
        self.parent_buffers = self.embeddings, F.pad(self.words, (0, 1), value=ord(CLIP_SEPARATOR))

    def fit_parameters(self, train: LabelledClips, validation: LabelledClips) -> dict[str, Any]:
        self.embeddings = self._embed_clips(ClipBatch.pad([[clip[:1]] for clip, _ in train]))
        text = f" {CLIP_SEPARATOR} ".join(f" {WORD_SEPARATOR} ".join(words) for _, words in train)
        self.words = self.words.new_tensor(self.vocabulary.encode(text.split()))
        if self.parent_buffers:
            self.embeddings = torch.cat([self.parent_buffers[0], self.embeddings])
            self.words = torch.cat([self.parent_buffers[1], self.words])
        vars(self).pop("_references", None)
        return {"steps": 1}

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        results = []
        for embedding in self._embed_clips(clips):
            risks = self._search_words(*self._find_neighbours(embedding))
            words = sorted(risks, key=risks.__getitem__)
            logits = torch.tensor([-risks[word] / RISK_TEMPERATURE for word in words])
            texts = [" ".join(self._decode_word(word)) for word in words[:n_best]]
            results.append(list(map(Hypothesis, texts, logits.softmax(0).tolist())))
        return results

    @cached_property
    def _references(self) -> list[list[str]]:
        """The reference words of each training clip."""
        text = "".join(map(chr, self.words.tolist()))
        return [clip.split(WORD_SEPARATOR) for clip in text.split(CLIP_SEPARATOR)]

    def _embed_clips(self, clips: ClipBatch) -> Tensor:
        return F.normalize(self.normalize_features(clips.to(self.mean.device))[:, 0, 0], dim=1)

    def _decode_word(self, word: str) -> list[str]:
        return self.vocabulary.decode(map(ord, word))

    def _find_neighbours(self, embedding: Tensor) -> tuple[list[list[str]], np.ndarray]:
        """Return the references of the clips with the largest weights, and those weights."""
        count = min(MAX_REGRESSION_CLIPS, len(self.embeddings))
        cosines, indices = (self.embeddings @ embedding).topk(count)
        nearest = self.embeddings[indices]
        gram = (self.kernel_gamma * (nearest @ nearest.T - 1)).exp()
        gram.diagonal().add_(self.ridge)
        weights = torch.linalg.solve(gram, (self.kernel_gamma * (cosines - 1)).exp())
        weights, selected = weights.clamp(min=1e-9).topk(min(self.neighbour_count, count))
        references = [self._references[index] for index in indices[selected].tolist()]
        return references, (weights / weights.sum()).cpu().numpy()

    def _search_words(self, references: list[list[str]], weights: np.ndarray) -> dict[str, float]:
        """Return the risks of the reference words, and of the words that greedy descent visits."""
        reference_words = [word for words in references for word in words]
        counts = Counter("".join(reference_words))
        alphabet = [phoneme for phoneme, _ in counts.most_common(MAX_SEARCH_PHONEMES)]
        risks: dict[str, float] = {}
        words = self._filter_well_formed(reference_words) or reference_words
        for _ in range(MAX_SEARCH_STEPS + 1):
            risks |= zip(words, self._compute_risks(words, references, weights), strict=True)
            edits = _generate_edits(min(risks, key=risks.__getitem__), alphabet)
            words = self._filter_well_formed([word for word in edits if word not in risks])
            if not words:
                break
        return risks

    def _filter_well_formed(self, words: Sequence[str]) -> list[str]:
        return [word for word in dict.fromkeys(words) if is_well_formed(self._decode_word(word))]

    def _compute_risks(
        self, candidates: Sequence[str], references: list[list[str]], weights: np.ndarray
    ) -> list[float]:
        """Return the soft minimum of the PER over each clip's references, averaged over clips.

        It is soft because the input's references will be similar words, and not identical ones.
        """
        words = [word for clip_words in references for word in clip_words]
        sizes = np.array(list(map(len, references)))
        logits = -compute_error_rates(candidates, words) / self.softmin_temperature
        log_sums = np.logaddexp.reduceat(logits, sizes.cumsum() - sizes, axis=1)
        return (-self.softmin_temperature * (log_sums - np.log(sizes)) @ weights).tolist()


def _generate_edits(word: str, alphabet: Sequence[str]) -> list[str]:
    """Insert a phoneme in place of 0 to 2 others, or delete or repeat a substring."""
    edits = []
    for start in range(len(word) + 1):
        edits += [word[:start] + new + word[start + n :] for n in (0, 1, 2) for new in alphabet]
        for end in range(start + 1, min(start + MAX_EDIT_LENGTH, len(word)) + 1):
            edits += [word[:start] + word[end:], word[:end] + word[start:]]
    return edits


def _resize_buffers(model: MbrTranscriber, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in ("embeddings", "words"):
        setattr(model, name, torch.empty_like(state[prefix + name], device=model.mean.device))
