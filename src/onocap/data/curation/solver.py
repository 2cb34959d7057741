"""Selecting the groups of items to hold out, as a lexicographic integer program."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from onocap.data.curation.vocabulary_constraints import WordKey
from onocap.errors import InputError


@dataclass(frozen=True)
class ItemGroup:
    """Items that must be in the same split."""

    stratum_counts: Counter[str]
    word_counts: Counter[WordKey]


@dataclass(frozen=True)
class SoftConstraint:
    """`lower <= counts @ mask <= upper`. The cost is the total violation over all rows."""

    counts: sparse.csr_array  # [rows, groups]
    lower: np.ndarray
    upper: np.ndarray

    def compute_cost(self, mask: np.ndarray) -> int:
        sums = self.counts @ mask
        return int(np.maximum(np.maximum(self.lower - sums, sums - self.upper), 0).sum())


def select_held_out_groups(
    groups: Sequence[ItemGroup],
    item_count: int,
    rng: np.random.Generator,
    timeout: float,
    held_out_words: Mapping[WordKey, int],
) -> tuple[np.ndarray, bool]:
    """Return a mask of held-out groups, and whether it was proved optimal in `timeout` seconds.

    `held_out_words` has the word counts of an earlier held-out split, which train must also
    exceed. Constraint costs are minimized in priority order, and random weights break ties.
    """
    constraints = _build_constraints(groups, item_count, held_out_words)
    weights = rng.random(len(groups)) * [group.stratum_counts.total() for group in groups]
    deadline = time.monotonic() + timeout

    def get_stage_timeout() -> float:
        return (deadline - time.monotonic()) / 2  # reserve half for later stages

    best_mask, all_optimal = None, True
    costs: list[int] = []
    for stage, constraint in enumerate(constraints):
        if stage in (0, len(constraints) - 1):
            # Fast path: usually all constraints, or at least the last, are feasible at zero cost.
            max_costs = costs + [0] * (len(constraints) - stage)
            mask, is_optimal = _solve_milp(constraints, max_costs, weights, get_stage_timeout())
            if mask is not None:
                return mask.astype(bool), all_optimal and is_optimal
        best_cost = np.inf if best_mask is None else constraint.compute_cost(best_mask)
        if best_cost > 0:
            active = constraints[: stage + 1]
            mask, is_optimal = _solve_milp(active, costs, None, get_stage_timeout())
            all_optimal &= is_optimal
            if mask is not None and constraint.compute_cost(mask) < best_cost:
                best_mask = mask
        if best_mask is None:
            raise InputError(f"no feasible split after {timeout:g} s; increase --time-limit")
        costs.append(constraint.compute_cost(best_mask))
    mask, is_optimal = _solve_milp(constraints, costs, weights, deadline - time.monotonic())
    return np.asarray(best_mask if mask is None else mask, dtype=bool), all_optimal and is_optimal


def _build_constraints(
    groups: Sequence[ItemGroup], item_count: int, held_out_words: Mapping[WordKey, int]
) -> list[SoftConstraint]:
    """Return, by priority: size, vocabulary coverage, word frequency, and stratification."""
    _, stratum_counts = _build_count_matrix([group.stratum_counts for group in groups])
    words, word_counts = _build_count_matrix([group.word_counts for group in groups])
    group_sizes = sparse.csr_array(stratum_counts.sum(axis=0)[None])
    quotas = stratum_counts.sum(axis=1) * item_count / stratum_counts.sum()
    totals, zeros = word_counts.sum(axis=1), np.zeros(len(words))
    capacity = totals - 1 - np.array([held_out_words.get(word, 0) for word in words])
    return [
        SoftConstraint(group_sizes, np.array([item_count]), np.array([item_count])),
        SoftConstraint(word_counts, zeros, totals - 1),
        SoftConstraint(word_counts, zeros, np.clip(capacity, 0, (totals - 1) // 2)),
        SoftConstraint(stratum_counts, np.floor(quotas), np.ceil(quotas)),
    ]


def _build_count_matrix(counters: Sequence[Counter[Any]]) -> tuple[list[Any], sparse.csr_array]:
    """Return the distinct keys, and their counts [keys, counters]."""
    key_indices: dict[Hashable, int] = {}
    entries = [
        (key_indices.setdefault(key, len(key_indices)), column, count)
        for column, counter in enumerate(counters)
        for key, count in counter.items()
    ]
    rows, columns, counts = np.array(entries, dtype=np.int32).reshape(-1, 3).T
    shape = len(key_indices), len(counters)
    return list(key_indices), sparse.csr_array((counts.astype(float), (rows, columns)), shape=shape)


def _solve_milp(
    constraints: Sequence[SoftConstraint],
    max_costs: Sequence[int],
    weights: np.ndarray | None,
    timeout: float,
) -> tuple[np.ndarray | None, bool]:
    """Minimize `weights @ mask`, or else the last constraint's cost, subject to `max_costs`.

    The variables are one binary per group, followed by one slack per constraint row.
    """
    counts = sparse.vstack([constraint.counts for constraint in constraints])
    row_count, group_count = counts.shape
    lower = np.concatenate([constraint.lower for constraint in constraints])
    upper = np.concatenate([constraint.upper for constraint in constraints])
    indices = np.arange(len(constraints))
    row_constraints = np.repeat(indices, [len(constraint.lower) for constraint in constraints])
    costs = np.hstack([np.zeros((len(indices), group_count)), row_constraints == indices[:, None]])
    is_group = np.arange(group_count + row_count) < group_count
    cost_bounds = np.array([*max_costs, np.inf][: len(constraints)], dtype=float)
    slack = sparse.eye_array(row_count)
    result = milp(
        costs[-1] if weights is None else np.pad(weights, (0, row_count)),
        integrality=np.ones(group_count + row_count),
        bounds=Bounds(0, np.concatenate([np.ones(group_count), cost_bounds[row_constraints]])),
        constraints=[
            LinearConstraint(sparse.hstack([counts, -slack]), ub=upper),
            LinearConstraint(sparse.hstack([counts, slack]).tocsr()[lower > 0], lower[lower > 0]),
            LinearConstraint(costs, ub=cost_bounds),
            LinearConstraint(is_group, 1, group_count - 1),  # neither split is empty
        ],
        options={
            "time_limit": max(timeout, 0),
            "mip_rel_gap": 0 if weights is None else 0.1,  # tie-breaking need not be exact
            "presolve": False,  # it exceeds the time limit on 15,000 pairs
        },
    )
    return None if result.x is None else result.x[:group_count].round(), result.success
