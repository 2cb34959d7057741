from dataclasses import replace

import pytest

from onocap.errors import InputError
from onocap.metrics import Item, compare_results, score_sets


def make_items(error_count, group_count=20):
    """Return 20 items, of which the first `error_count` have an incorrect candidate."""
    return [
        Item(f"{i}", "p a" if i < error_count else "k a", ("k a",), group=f"g{i % group_count}")
        for i in range(20)
    ]


def compare_systems(**systems):
    results = {
        name: list(score_sets(dict(enumerate(seeds)), "wer").values())
        for name, seeds in systems.items()
    }
    return compare_results(results)


def test_compare_results_tests_all_pairs_with_holm_correction():
    ab, ac, bc = compare_systems(a=[make_items(2)], b=[make_items(2)[::-1]], c=[make_items(8)])
    assert (ab.first, ab.second, ab.difference, ab.p_value) == ("a", "b", 0, 1)
    assert ac.difference == pytest.approx(-0.3)
    assert ac.p_value == bc.p_value == pytest.approx(2 / 2**6, abs=0.005)
    assert ac.adjusted_p == pytest.approx(3 * ac.p_value)


def test_compare_results_permutes_groups_not_items():
    ungrouped = [replace(item, group=None) for item in make_items(20)]
    [comparison] = compare_systems(a=[make_items(0, group_count=2)], b=[ungrouped])
    assert comparison.p_value == pytest.approx(2 / 2**2, abs=0.02)


def test_compare_results_averages_over_seeds():
    [comparison] = compare_systems(
        a=[make_items(2), make_items(4), make_items(6)], b=[make_items(0)]
    )
    assert comparison.difference == pytest.approx(0.2)
    assert comparison.p_value == pytest.approx(2 / 2**6, abs=0.005)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (make_items(0)[1:], "their ids differ: 1 unmatched, such as 0"),
        ([replace(item, references=("t a",)) for item in make_items(0)], "different references"),
        (make_items(0, group_count=2), "different groups"),
    ],
)
def test_compare_results_rejects_mismatched_test_sets(other, message):
    with pytest.raises(InputError, match=message):
        compare_systems(a=[make_items(0)], b=[other])
