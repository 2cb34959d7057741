"""The scores of one set of items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from typing import Any

from onocap.metrics.items import Item, get_unique_ids
from onocap.metrics.resampling import compute_intervals, index_groups
from onocap.metrics.statistics import MetricStatistics


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    items: Sequence[Item]
    statistics: dict[str, MetricStatistics]
    signature: str
    # Key -> reason, for metrics that could not be computed.
    missing: dict[str, str] = field(default_factory=dict)
    # Key -> reason, for metrics of `all` or `fast` that are undefined for these items.
    not_applicable: dict[str, str] = field(default_factory=dict)

    @cached_property
    def scores(self) -> dict[str, float]:
        return {key: metric.score for key, metric in self.statistics.items()}

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% bootstrap confidence intervals. Empty if all items belong to one group."""
        groups = index_groups([item.group or item.id for item in self.items])
        bounds = compute_intervals(list(self.statistics.values()), groups)
        return {key: pair for key, pair in zip(self.statistics, bounds, strict=True) if pair}

    @property
    def coverage(self) -> dict[str, float]:
        """The fraction of items that were scored, for each metric that can skip items."""
        return {k: m.coverage for k, m in self.statistics.items() if m.coverage is not None}

    @property
    def notes(self) -> dict[str, float]:
        """Auxiliary values, such as MPER's lower bound and its number of skipped items."""
        return {k: v for metric in self.statistics.values() for k, v in metric.notes.items()}

    def per_item(self) -> dict[str, dict[str, float]]:
        """Return each item's scores by its id, omitting the metrics that skipped the item."""
        columns = {key: stats.reduce(stats.rows).tolist() for key, stats in self.statistics.items()}
        return {
            name: {key: scores[row] for key, scores in columns.items() if not isnan(scores[row])}
            for row, name in enumerate(get_unique_ids(self.items))
        }

    def to_json(self, per_item: bool = False) -> dict[str, Any]:
        summary = {
            "scores": self.scores,
            "coverage": self.coverage,
            "intervals": {key: list(bounds) for key, bounds in self.intervals.items()},
            "missing": self.missing,
            "not_applicable": self.not_applicable,
            "notes": self.notes,
            "signature": self.signature,
        }
        return summary | ({"per_item": self.per_item()} if per_item else {})

    def __repr__(self) -> str:
        return f"Result(scores={self.scores}, missing={self.missing})"
