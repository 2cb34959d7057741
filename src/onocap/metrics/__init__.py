"""Caption and onomatopoeia metrics, with confidence intervals and paired significance tests."""

from onocap.metrics.files import read_items
from onocap.metrics.items import Item
from onocap.metrics.keys import LOWER_IS_BETTER, resolve_metrics
from onocap.metrics.result import Result
from onocap.metrics.scoring import score, score_sets
from onocap.metrics.significance import Comparison, compare_results

__all__ = [
    "LOWER_IS_BETTER",
    "Comparison",
    "Item",
    "Result",
    "compare_results",
    "read_items",
    "resolve_metrics",
    "score",
    "score_sets",
]
