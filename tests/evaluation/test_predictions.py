from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from onocap.data.items import Corpus, Item
from onocap.evaluation import predictions
from onocap.metrics import read_items
from onocap.models.base import Hypothesis
from onocap.runs.directory import RunDirectory

TARGET_NAMES = ["stationary", "periodic"]


def write_predictions(directory, monkeypatch, item_count):
    """Use a model whose prediction names its input, and return the test and control rows."""

    def predict(model, features, target_name):
        return [[Hypothesis(f"{target_name} {clips[0].key}", 1.0)] for clips in features]

    monkeypatch.setattr(predictions, "predict", predict)
    items = [
        Item(str(n), (SimpleNamespace(key=n),), dict.fromkeys(TARGET_NAMES, (f"r{n}",)), "test")
        for n in range(item_count)
    ]
    model, cache = Mock(target_names=TARGET_NAMES), SimpleNamespace(get_features=list)
    labels, run = {name: f"majority {name}" for name in TARGET_NAMES}, RunDirectory(directory)
    predictions.write_predictions(model, Corpus("", items), cache, labels, run)
    return [read_items(run.get_predictions_path(n)) for n in ("test", "constant", "shuffled_audio")]


@pytest.mark.parametrize("item_count", [2, 3, 4, 9, 19])
def test_controls_ignore_the_audio_of_each_item(tmp_path, monkeypatch, item_count):
    test, constant, shuffled = write_predictions(tmp_path, monkeypatch, item_count)
    expected = [f"{name} {n}" for n in range(item_count) for name in TARGET_NAMES]
    assert [row.candidate for row in test] == expected
    for control in constant, shuffled:
        assert [(r.id, r.references) for r in control] == [(r.id, r.references) for r in test]
    assert all(row.candidate == f"majority {row.category}" for row in constant)
    assert all(row.candidate.split()[0] == row.category for row in shuffled)
    sources = [int(row.candidate.split()[1]) for row in shuffled]
    assert sources[::2] == sources[1::2]  # both targets of an item come from the same audio
    assert sorted(sources[::2]) == list(range(item_count))
    assert all(source != index for index, source in enumerate(sources[::2]))
