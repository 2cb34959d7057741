"""The scores of a run, as evaluation produces them and reports read them."""

from typing import Any, NamedTuple

from onocap.metrics import Result

# Baselines on the test split: the majority training label, and the model on another item's audio.
CONTROLS = ("constant", "shuffled_audio")


class ScoredRun(NamedTuple):
    report: dict[str, Any]  # the content of metrics.json
    test: Result
