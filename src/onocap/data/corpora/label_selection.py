"""Selecting training targets among the words of many annotators. Scoring uses all words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rapidfuzz.distance import Indel

from onocap.data.items import ONOMATOPOEIA, FileClip, Item
from onocap.text.kana import Phonemes

SelectionMethod = Literal["all", "typical", "one_listener"]


@dataclass(frozen=True)
class Annotation:
    annotator: str
    word: Phonemes
    confidence: float  # self-reported, from 1 to 5
    acceptance: float | None = None  # the mean of other annotators' ratings, from 1 to 5


@dataclass(frozen=True)
class LabelSelector:
    method: SelectionMethod = "all"
    min_confidence: float = 1
    min_acceptance: float = 0

    def build_item(
        self, id: str, clip: FileClip, annotations: Sequence[Annotation], source: str
    ) -> Item:
        references, targets = _to_labels(annotations), _to_labels(self.select(annotations))
        sources = (source, *clip.sources)
        return Item(id, (clip,), references, sources=sources, training_targets=targets)

    def select_from_references(self, item: Item) -> Item:
        """Treat each unrated reference as the word of another annotator, in ascending id order."""
        words = enumerate(item.references[ONOMATOPOEIA])
        annotations = [Annotation(f"{n:09}", tuple(word.split()), 5) for n, word in words]
        return replace(item, training_targets=_to_labels(self.select(annotations)))

    def select(self, annotations: Sequence[Annotation]) -> list[Annotation]:
        """If no annotation passes the thresholds, return the typical one."""
        confident = (a for a in annotations if a.confidence >= self.min_confidence)
        accepted = [a for a in confident if (a.acceptance or 0) >= self.min_acceptance]
        candidates = accepted or [_find_typical(annotations, annotations)]
        if self.method == "typical":
            return [_find_typical(candidates, annotations)]
        if self.method == "one_listener":
            # No annotator labelled every clip. Taking the lowest id keeps their number small.
            return [min(candidates, key=lambda a: (a.annotator, -a.confidence))]
        return candidates


def _to_labels(annotations: Sequence[Annotation]) -> dict[str, tuple[str, ...]]:
    return {ONOMATOPOEIA: tuple(" ".join(annotation.word) for annotation in annotations)}


def _find_typical(candidates: Sequence[Annotation], others: Sequence[Annotation]) -> Annotation:
    """Maximize acceptance, and then the confidence-weighted similarity to `others`."""

    def compute_similarity(word: Phonemes) -> float:
        return sum(a.confidence * Indel.normalized_similarity(word, a.word) for a in others)

    return max(candidates, key=lambda a: (a.acceptance or 0, compute_similarity(a.word)))
