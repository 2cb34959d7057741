import numpy as np
import pytest
from scipy import stats

from onocap.metrics.resampling import (
    apply_holm_correction,
    compute_intervals,
    compute_permutation_p_value,
)
from onocap.metrics.statistics import MetricStatistics, mean_rows


def simulate_coverage(group_count, group_size, resample_groups=True, trial_count=400):
    """Return the fraction of intervals that contain the true error rate, for correlated groups."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(group_count), group_size)
    statistics = []
    for _ in range(trial_count):
        lengths = rng.integers(2, 10, len(groups))
        errors = rng.binomial(lengths, rng.beta(2, 4, group_count)[groups])
        statistics.append(MetricStatistics(np.stack([errors, lengths], axis=1).astype(float)))
    bounds = compute_intervals(statistics, groups if resample_groups else np.arange(len(groups)))
    return np.mean([low <= 1 / 3 <= high for low, high in bounds])


@pytest.mark.parametrize(("group_count", "group_size"), [(375, 1), (30, 10), (10, 10)])
def test_intervals_have_95_percent_coverage(group_count, group_size):
    coverage = simulate_coverage(group_count, group_size, trial_count=2000)
    print(f"{group_count} groups of {group_size}: {coverage:.1%}")
    assert coverage == pytest.approx(0.95, abs=0.02)


def test_intervals_undercover_when_groups_are_ignored():
    coverage = simulate_coverage(30, 10, resample_groups=False)
    print(f"30 groups of 10, resampled as items: {coverage:.1%}")
    assert coverage < 0.8


def test_compute_intervals_returns_none_for_one_group():
    assert compute_intervals([MetricStatistics(mean_rows([0, 1]))], np.array([0, 0])) == [None]


def test_permutation_p_value_matches_the_exact_scipy_test():
    first, second = np.random.default_rng(0).normal([[0.6], [0]], size=(2, 12))
    expected = stats.permutation_test(
        (first, second), lambda a, b: np.mean(a - b), permutation_type="samples"
    )
    actual = compute_permutation_p_value(
        [MetricStatistics(mean_rows(first))], [MetricStatistics(mean_rows(second))], np.arange(12)
    )
    assert actual == pytest.approx(expected.pvalue, abs=0.01)


def test_apply_holm_correction_matches_expected_values():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.9]
    )
