"""A metric is per-item sufficient statistics and a reduction of their sums, as in sacreBLEU.

A resampled test set is therefore scored by weighting rows, without recomputing the metric.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class MetricUnavailableError(Exception):
    """A metric cannot be computed; the message gives the reason."""


class MetricNotApplicableError(MetricUnavailableError):
    """A metric is undefined for these items."""


def compute_ratio(sums: Array) -> Array:
    """Divide column 0 by column 1. The result is NaN where both are 0."""
    with np.errstate(invalid="ignore"):
        return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True)
class MetricStatistics:
    rows: Array  # (items, statistics)
    reduce: Callable[[Array], Array] = compute_ratio  # sums (..., statistics) -> scores (...)
    notes: Mapping[str, float] = field(default_factory=dict)
    signature: Mapping[str, str] = field(default_factory=dict)
    coverage: float | None = None  # the fraction of items scored, if the metric can skip items

    @property
    def score(self) -> float:
        return float(self.reduce(self.rows.sum(axis=0)))


def mean_rows(scores: Iterable[float]) -> Array:
    """Return statistics rows that `compute_ratio` reduces to the mean of `scores`."""
    return np.array([(score, 1.0) for score in scores])
