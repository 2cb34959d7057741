"""Paired significance tests between systems that were scored on the same items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from onocap.errors import InputError
from onocap.metrics import resampling
from onocap.metrics.items import Item, get_unique_ids
from onocap.metrics.result import Result
from onocap.metrics.statistics import MetricStatistics


@dataclass(frozen=True)
class Comparison:
    metric: str
    first: str
    second: str
    difference: float  # first minus second
    p_value: float
    adjusted_p: float  # Holm-adjusted over all comparisons of one call
    coverage: float | None = None  # the fraction of items scored, if the metric can skip items


def compare_results(
    systems: Mapping[str, Sequence[Result]], metrics: Sequence[str] | None = None
) -> list[Comparison]:
    """Test each pair of systems on each common metric. A system has one Result per seed."""
    if len(systems) < 2:
        return []
    for index in range(max(map(len, systems.values()))):
        validate_pairing({name: seeds[index % len(seeds)].items for name, seeds in systems.items()})
    results = [result for seeds in systems.values() for result in seeds]
    _validate_ids({f"{n}[{i}]": r.items for n in systems for i, r in enumerate(systems[n])})
    groups = _merge_groups(results)
    tests = []
    for key in metrics or results[0].scores:
        if not all(key in result.scores for result in results):
            continue
        seeds = {name: [_sort_statistics(r, key) for r in systems[name]] for name in systems}
        means = {name: fmean(seed.score for seed in seeds[name]) for name in systems}
        for first, second in combinations(systems, 2):
            difference = means[first] - means[second]
            p_value = resampling.compute_permutation_p_value(seeds[first], seeds[second], groups)
            coverage = seeds[first][0].coverage  # paired systems have the same references
            tests.append(Comparison(key, first, second, difference, p_value, p_value, coverage))
    adjusted = resampling.apply_holm_correction([test.p_value for test in tests])
    return [replace(test, adjusted_p=p) for test, p in zip(tests, adjusted, strict=True)]


def validate_pairing(sets: Mapping[str, Sequence[Item]]) -> None:
    """Raise InputError unless all sets have the same ids and references, in any order."""
    _validate_ids(sets)
    for first, second in combinations(sets, 2):
        for left, right in zip(_sort_items(sets[first]), _sort_items(sets[second]), strict=True):
            if sorted(left.references) != sorted(right.references):
                raise InputError(f"{first} and {second} have different references for id {left.id}")


def _validate_ids(sets: Mapping[str, Sequence[Item]]) -> None:
    ids = {name: set(get_unique_ids(items)) for name, items in sets.items()}
    for first, second in combinations(sets, 2):
        if unmatched := sorted(ids[first] ^ ids[second]):
            details = f"{len(unmatched)} unmatched, such as {', '.join(unmatched[:3])}"
            raise InputError(f"cannot compare {first} and {second}, as their ids differ: {details}")


def _merge_groups(results: Sequence[Result]) -> resampling.Groups:
    """Return the group index of each item, from any result that specifies its group."""
    labels = []
    for paired_items in zip(*(_sort_items(result.items) for result in results), strict=True):
        item_id = paired_items[0].id
        group_names = sorted({item.group for item in paired_items if item.group})
        if len(group_names) > 1:
            raise InputError(f"id {item_id} is in different groups: {', '.join(group_names)}")
        labels.append(group_names[0] if group_names else item_id)
    return resampling.index_groups(labels)


def _argsort_items(items: Sequence[Item]) -> list[int]:
    return sorted(range(len(items)), key=get_unique_ids(items).__getitem__)


def _sort_items(items: Sequence[Item]) -> list[Item]:
    return [items[index] for index in _argsort_items(items)]


def _sort_statistics(result: Result, key: str) -> MetricStatistics:
    statistics = result.statistics[key]
    return replace(statistics, rows=statistics.rows[_argsort_items(result.items)])
