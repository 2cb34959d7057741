"""The types of `AudioToTextModel.detect_changes`, and its default implementation."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from onocap.models.batching import map_batches
from onocap.text.caption_parser import NONE, parse_change_labels
from onocap.text.kana import Phonemes
from onocap.text.templates import NO_CHANGE

if TYPE_CHECKING:
    from onocap.models.base import AudioToTextModel, Hypothesis

HYPOTHESIS_COUNT = 8  # per caption, for confidences and scores


class ComparedClip(Hashable, Protocol):
    """A model may cache results by clip, so a clip is immutable."""

    @property
    def features(self) -> np.ndarray: ...

    @property
    def is_empty(self) -> bool: ...

    def estimate_word(self) -> Phonemes: ...


class ComparisonInput[Clip: ComparedClip](NamedTuple):
    references: tuple[Clip, ...]  # normal recordings
    query: Clip


class DetectedChange(NamedTuple):
    category: str
    change: str
    word: str | None
    confidence: float
    windows: tuple[int, ...] = ()  # the window's index in each clip, if the model localizes it


class DetectionResult(NamedTuple):
    reference_index: int  # of the reference that is nearest to the query
    captions: dict[str, str]  # by category
    changes: list[DetectedChange]
    score: float  # the anomaly score


def detect_from_captions(
    model: "AudioToTextModel", inputs: Sequence[ComparisonInput]
) -> list[DetectionResult]:
    """Parse the captions of `model.predict`, and select the reference with the lowest score."""
    pairs = [[clip.features, query.features] for references, query in inputs for clip in references]
    names, device = model.target_names, model.mean.device
    outputs = [map_batches(model.predict, pairs, device, name, HYPOTHESIS_COUNT) for name in names]
    rows = (
        map(_select_no_change, row) if np.array_equal(*pair) else row
        for pair, row in zip(pairs, zip(*outputs, strict=True), strict=True)
    )
    by_pair = (dict(zip(names, row, strict=True)) for row in rows)
    candidates = (enumerate(islice(by_pair, len(references))) for references, _ in inputs)
    results = ((parse_hypotheses(*candidate) for candidate in group) for group in candidates)
    return [min(group, key=lambda result: result.score) for group in results]


def parse_hypotheses(
    reference_index: int, by_category: Mapping[str, Sequence["Hypothesis"]]
) -> DetectionResult:
    """Return the changes that each category's first hypothesis states."""
    changes = [
        DetectedChange(category, label.change, label.word, _compute_confidence(beams, label.change))
        for category, beams in by_category.items()
        for label in parse_change_labels(beams[0].text)
        if label.change != NONE
    ]
    captions = {category: beams[0].text for category, beams in by_category.items()}
    score = sum(1 - _compute_confidence(beams, NONE) for beams in by_category.values())
    return DetectionResult(reference_index, captions, changes, score)


def _select_no_change(hypotheses: Sequence["Hypothesis"]) -> Sequence["Hypothesis"]:
    """Identical clips have no change. Prefer the model's own wording of that."""
    texts = (h.text for h in hypotheses if h.text and _parse_changes(h.text) == {NONE})
    return [hypotheses[0]._replace(text=next(texts, NO_CHANGE), probability=1.0)]


def _parse_changes(text: str) -> set[str]:
    return {label.change for label in parse_change_labels(text)} if text else {NONE}


def _compute_confidence(hypotheses: Sequence["Hypothesis"], change: str) -> float:
    """Return the fraction of the probability mass of `hypotheses` that states `change`."""
    mass = sum(probability for text, probability in hypotheses if change in _parse_changes(text))
    return mass / (sum(probability for _, probability in hypotheses) or 1)
