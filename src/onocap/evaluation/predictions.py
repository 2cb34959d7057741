"""The predictions of a trained model, and of two controls that ignore each item's audio."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from onocap import metrics
from onocap.data.grouping import group_by_source
from onocap.data.items import ONOMATOPOEIA, Corpus, Item
from onocap.device import get_default_device
from onocap.features.cache import FeatureCache
from onocap.inference.predict import predict
from onocap.models.base import AudioToTextModel
from onocap.runs.directory import RunDirectory
from onocap.storage import write_json_lines


def write_predictions(
    model: AudioToTextModel,
    corpus: Corpus,
    cache: FeatureCache,
    majority_labels: Mapping[str, str],
    run: RunDirectory,
) -> None:
    """Predict every validation and test item once, in one process."""
    model.to(get_default_device()).eval()
    test = _predict_items(model, corpus.split("test"), cache)
    prediction_sets = {
        "validation": _predict_items(model, corpus.split("validation"), cache),
        "constant": [replace(row, candidate=majority_labels[str(row.category)]) for row in test],
        "shuffled_audio": shuffle_candidates(test, len(_get_scored_names(model))),
        "test": test,  # last, because its file marks the predictions as complete
    }
    for name, rows in prediction_sets.items():
        if rows:
            write_json_lines(run.get_predictions_path(name), map(asdict, rows))


def shuffle_candidates(rows: Sequence[metrics.Item], rows_per_item: int) -> list[metrics.Item]:
    """Give each item the candidates of another, by a fixed random derangement.

    This equals predicting from the other item's audio, as no prediction depends on its batch.
    """
    row_indices = np.arange(len(rows)).reshape(-1, rows_per_item)
    cycle = np.random.default_rng(0).permutation(len(row_indices))
    source_indices = row_indices[np.roll(cycle, 1)[np.argsort(cycle)]].flatten()
    candidates = [rows[index].candidate for index in source_indices.tolist()]
    return [replace(row, candidate=text) for row, text in zip(rows, candidates, strict=True)]


def _get_scored_names(model: AudioToTextModel) -> list[str]:
    """Score a bilingual transcriber in Japanese only: the two error rates are not comparable."""
    return [ONOMATOPOEIA] if ONOMATOPOEIA in model.target_names else model.target_names


def _predict_items(
    model: AudioToTextModel, items: Sequence[Item], cache: FeatureCache
) -> list[metrics.Item]:
    features = [cache.get_features(item.clips) for item in items]
    hypotheses = {name: predict(model, features, name) for name in _get_scored_names(model)}
    rows = []
    for index, (item, group) in enumerate(zip(items, group_by_source(items), strict=True)):
        for name in hypotheses:
            row_id = item.id if len(hypotheses) == 1 else f"{item.id}/{name}"
            candidate = hypotheses[name][index][0].text
            rows.append(metrics.Item(row_id, candidate, item.references[name], name, group))
    return rows
