"""Assigning items to train, validation and test, with each source recording in one split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from onocap.config_validation import NonNegative, Seed
from onocap.data.grouping import Leak, find_leaks, group_by_source
from onocap.data.items import SAMPLES_PREFIX, Item
from onocap.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Sizes below 1 are fractions of the corpus. Others are counts, capped at a fifth of it."""

    test: Annotated[float, Field(gt=0)] = 0.25
    validation: NonNegative = 0.1
    seed: Seed = 0
    training_sources: frozenset[str] | None = None  # of an evaluated run's train and validation
    allow_leakage: bool = False  # accept given splits that share a source, and flag their items
    version: Literal[1, 2] = 2  # of the grouping and text rules; 1 reproduces a format 1 corpus

    def __post_init__(self) -> None:
        fractions = sum(size for size in (self.test, self.validation) if size < 1)
        if self.test <= 0 or self.validation < 0 or fractions >= 1:
            sizes = f"data.split.test={self.test} and data.split.validation={self.validation}"
            raise InputError(f"{sizes} must leave items for both training and testing")

    def compute_counts(self, total: int) -> dict[str, int]:
        test, validation = (
            round(size * total) if size < 1 else min(int(size), total // 5)
            for size in (self.test, self.validation)
        )
        test = max(test, 1)
        return {"train": total - test - validation, "validation": validation, "test": test}

    def assign_groups(
        self, sizes: Sequence[int], held_out: Sequence[str] = ("test", "validation")
    ) -> list[str]:
        """Return a split name for each group of size `sizes[i]`. The largest stays in train."""
        requested = self.compute_counts(sum(sizes))
        names = ["train"] * len(sizes)
        unassigned = np.random.default_rng(self.seed).permutation(len(sizes)).tolist()
        unassigned.remove(max(unassigned, key=sizes.__getitem__))
        for name in held_out:
            capacity = requested[name]
            for group in unassigned:
                if sizes[group] <= capacity:
                    names[group], capacity = name, capacity - sizes[group]
            if name == "test" and name not in names and unassigned:
                names[min(unassigned, key=sizes.__getitem__)] = name
            unassigned = [group for group in unassigned if names[group] == "train"]
        return names


def _get_format_1_sources(item: Item) -> tuple[str, ...]:
    return tuple(source for source in item.sources if not source.startswith(SAMPLES_PREFIX))


def complete_split(
    items: Sequence[Item],
    split: Split,
    get_format_1_sources: Callable[[Item], tuple[str, ...]] = _get_format_1_sources,
) -> list[Item]:
    """Keep the existing splits, hold out any missing split from train, and reject leakage.

    With `split.version` 1, items are grouped by `get_format_1_sources`, and leakage is allowed.
    """
    if split.training_sources is not None:
        return select_test_items(items, split.training_sources, split.allow_leakage)
    if split.version == 1:
        names = _assign_splits([replace(i, sources=get_format_1_sources(i)) for i in items], split)
    else:
        if not split.allow_leakage and (leaks := list(find_leaks(items))):
            raise InputError(
                f"{_format_leaks(leaks)}. `onocap data check` lists them, and `onocap data split` "
                "assigns a new split. To keep this one, set data.split.allow_leakage=true"
            )
        names = _assign_splits(items, split)
    items = [replace(item, split=name) for item, name in zip(items, names, strict=True)]
    if not (leaks := list(find_leaks(items))):
        return items
    log.warning("%s. Their scores are inflated.", _format_leaks(leaks))
    leaked_ids = {leak.item.id for leak in leaks}
    return [replace(item, is_leaked=item.id in leaked_ids) for item in items]


def _format_leaks(leaks: Sequence[Leak]) -> str:
    item, other = leaks[0].item, leaks[0].other
    return (
        f"{len(leaks)} held-out items share a recording with another split: "
        f"{leaks[0].describe_source()} is in {item.split} (id {item.id}) "
        f"and in {other.split} (id {other.id})"
    )


def select_test_items(
    items: Sequence[Item], training_sources: frozenset[str], allow_leakage: bool = False
) -> list[Item]:
    """Return the test split, or all items if it is empty, except those with `training_sources`.

    With `allow_leakage`, a given test split is kept whole, and those items are flagged.
    """
    test_items = [item for item in items if item.split == "test"]
    candidates = [
        replace(item, split="test", is_leaked=not training_sources.isdisjoint(item.sources))
        for item in test_items or items
    ]
    if allow_leakage and test_items:
        return candidates
    unseen = [item for item in candidates if not item.is_leaked]
    reason = "share a recording or a `source` with the run's train or validation split"
    if not unseen:
        raise InputError(f"no item is left to test on: all {len(candidates)} {reason}")
    if len(unseen) < len(candidates):
        log.warning("Skipped %d items that %s", len(candidates) - len(unseen), reason)
    return unseen


def _assign_splits(items: Sequence[Item], split: Split) -> list[str]:
    train = [item for item in items if item.split == "train"]
    if not train:
        raise InputError("the corpus has no item in the train split")
    groups = defaultdict(list)
    for item, group in zip(train, group_by_source(train), strict=True):
        groups[group].append(item.id)
    present = {item.split for item in items}
    missing = [name for name in ("test", "validation") if name not in present]
    names = split.assign_groups([len(ids) for ids in groups.values()], missing)
    if "test" not in {*present, *names}:
        raise InputError(
            "no test item can be held out, as shared audio or `source` values link all items. "
            "If the `source` column does not name recordings, set data.columns.source=null"
        )
    split_by_id = {id: name for ids, name in zip(groups.values(), names, strict=True) for id in ids}
    sizes, requested = Counter(split_by_id.values()), split.compute_counts(len(train))
    for name in missing:
        if sizes[name] < requested[name] // 2:
            message = "Many items share recordings, so %s has only %d items, not %d"
            log.warning(message, name, sizes[name], requested[name])
    return [split_by_id.get(item.id, item.split) for item in items]
