"""Running a model over many items, in fp32 on every device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import islice, product

import numpy as np
import torch

from onocap.device import use_float32
from onocap.models.base import AudioToTextModel, Hypothesis
from onocap.models.batching import Features, map_batches


@contextmanager
def use_fp32_inference(model: AudioToTextModel) -> Iterator[None]:
    with torch.inference_mode(), use_float32(model.mean.device):
        yield


def predict(
    model: AudioToTextModel, items: Sequence[Features], target_name: str, n_best: int = 1
) -> list[list[Hypothesis]]:
    """Return each item's prediction, followed by up to `n_best - 1` alternatives."""
    chunks_by_item = [_split_item(model, item) for item in items]
    chunks = [chunk for item_chunks in chunks_by_item for chunk in item_chunks]
    with use_fp32_inference(model):
        outputs = iter(map_batches(model.predict, chunks, model.mean.device, target_name, n_best))
    return [
        reduce(lambda a, b: _join_hypotheses(a, b)[:n_best], islice(outputs, len(item_chunks)))
        for item_chunks in chunks_by_item
    ]


def _split_item(model: AudioToTextModel, item: Features) -> list[Features]:
    if model.max_frames is None:
        return [item]
    (clip,) = item
    return [[chunk] for chunk in np.array_split(clip, -(-len(clip) // model.max_frames))]


def _join_hypotheses(first: list[Hypothesis], second: list[Hypothesis]) -> list[Hypothesis]:
    """Concatenate two consecutive chunks' predictions, and rank the other combinations."""
    probabilities: dict[str, float] = {}
    for prefix, suffix in product(first, second):
        text = f"{prefix.text} {suffix.text}".strip()
        probabilities[text] = probabilities.get(text, 0) + prefix.probability * suffix.probability
    prediction, *alternatives = (Hypothesis(*entry) for entry in probabilities.items())
    return [prediction, *sorted(alternatives, key=lambda hypothesis: -hypothesis.probability)]
