"""Bootstrap confidence intervals and permutation tests. Both resample groups, not items."""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Sequence
from itertools import cycle, islice
from math import lcm, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from onocap.metrics.statistics import Array, MetricStatistics

RESAMPLE_COUNT = 2000
PERMUTATION_COUNT = 20_000
SEED = 0
_BATCH_SIZE = 200  # resamples or permutations per batch, which bounds memory use

Groups = NDArray[np.intp]  # the group index of each item


def index_groups(labels: Sequence[str]) -> Groups:
    """Index the labels in sorted order, so that resampling is independent of the item order."""
    return np.unique(np.array(labels, dtype=object), return_inverse=True)[1]


def compute_intervals(
    metrics: Sequence[MetricStatistics], groups: Groups
) -> list[tuple[float, float] | None]:
    """Return each metric's 95% interval, or None if fewer than two groups contribute to it."""
    rng = np.random.default_rng(SEED)
    group_count = groups.max() + 1
    group_sums = [_sum_by_group(metric.rows, groups) for metric in metrics]
    scores = np.empty((len(metrics), RESAMPLE_COUNT))
    for start in range(0, RESAMPLE_COUNT, _BATCH_SIZE):
        resamples = rng.integers(group_count, size=(_BATCH_SIZE, group_count))
        weights = np.array([np.bincount(r, minlength=group_count) for r in resamples], dtype=float)
        for index, metric in enumerate(metrics):
            scores[index, start : start + _BATCH_SIZE] = metric.reduce(weights @ group_sums[index])
    contributing_counts = [int(sums.any(axis=1).sum()) for sums in group_sums]
    return list(map(_compute_expanded_percentiles, scores, contributing_counts))


def compute_permutation_p_value(
    first: Sequence[MetricStatistics], second: Sequence[MetricStatistics], groups: Groups
) -> float:
    """Return the two-sided p-value of the difference between two systems' means over seeds.

    Under the null hypothesis, the systems' predictions for a group are exchangeable.
    """
    reduce = first[0].reduce
    seed_count = lcm(len(first), len(second))  # repeating all seeds equally preserves their mean
    first_sums, second_sums = (
        np.array([_sum_by_group(seed.rows, groups) for seed in islice(cycle(system), seed_count)])
        for system in (first, second)
    )  # (seeds, groups, statistics)
    first_total, second_total = (s.sum(axis=1, keepdims=True) for s in (first_sums, second_sums))

    def compute_differences(swap_mask: Array) -> Array:
        delta = swap_mask @ (second_sums - first_sums)  # (seeds, permutations, statistics)
        return np.abs((reduce(first_total + delta) - reduce(second_total - delta)).mean(axis=0))

    rng = np.random.default_rng(SEED)
    group_count = first_sums.shape[1]
    observed = compute_differences(np.zeros((1, group_count)))[0] - 1e-12  # tolerance for ties
    extreme_count = 0
    for _ in range(PERMUTATION_COUNT // _BATCH_SIZE):
        swap_mask = rng.integers(2, size=(_BATCH_SIZE, group_count)).astype(float)
        extreme_count += int((compute_differences(swap_mask) >= observed).sum())
    return (extreme_count + 1) / (PERMUTATION_COUNT + 1)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return adjusted p-values that control the family-wise error rate."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(1, np.maximum.accumulate(scaled))[np.argsort(order)].tolist()


def _sum_by_group(rows: Array, groups: Groups) -> Array:
    return np.stack([np.bincount(groups, weights=column) for column in rows.T], axis=1)


def _compute_expanded_percentiles(scores: Array, group_count: int) -> tuple[float, float] | None:
    """Widen the percentile interval by Student's t, since it undercovers with few groups."""
    if group_count < 2:
        return None
    tail = NormalDist().cdf(stdtrit(group_count - 1, 0.025) * sqrt(group_count / (group_count - 1)))
    low, high = np.nanquantile(scores, [tail, 1 - tail])
    return float(low), float(high)
