"""Batched Viterbi decoding of HMMs with sparse transitions, in NumPy."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

BATCH_SIZE = 64


class StateGraph:
    """The transitions of S states, as a table [K, S] of each state's predecessors.

    `initial` [S] and `transitions` [S, S] are non-negative weights, which need not sum to 1.
    """

    def __init__(self, initial: np.ndarray, transitions: np.ndarray, is_final: np.ndarray) -> None:
        max_in_degree = np.count_nonzero(transitions, axis=0).max()
        # Nonzero weights come first, by descending state index. The remaining rows are padding.
        order = np.argsort(transitions > 0, axis=0, kind="stable")
        self.predecessors, self.is_final = order[::-1][: max(max_in_degree, 1)], is_final
        with np.errstate(divide="ignore"):
            self.log_initial = np.log(initial)
            self.log_weights = np.log(np.take_along_axis(transitions, self.predecessors, axis=0))


class ViterbiPath(NamedTuple):
    log_score: float  # -inf if no path reaches a final state; `states` is then arbitrary
    states: np.ndarray  # [T]


def decode_viterbi(inputs: Iterable[tuple[StateGraph, np.ndarray]]) -> Iterator[ViterbiPath]:
    """Yield the best path for each graph and its emission log-likelihoods [T, S], in order."""
    for batch in batched(inputs, BATCH_SIZE):
        order = np.argsort([-len(emissions) for _, emissions in batch])
        paths = _decode_sorted_batch(*zip(*(batch[index] for index in order), strict=True))
        yield from (paths[position] for position in order.argsort())


def _decode_sorted_batch(
    graphs: Sequence[StateGraph], emissions: Sequence[np.ndarray]
) -> list[ViterbiPath]:
    """Decode the disjoint union of `graphs`, so that one step per frame serves all sequences.

    The sequences are sorted by descending length, so those that are still active form a prefix.
    """
    lengths = np.array(list(map(len, emissions)))
    active_counts = (lengths > np.arange(lengths[0])[:, None]).sum(axis=1)
    offsets = np.cumsum([0, *(len(graph.is_final) for graph in graphs)])
    shape = max(len(graph.predecessors) for graph in graphs), offsets[-1]
    predecessors, log_weights = np.zeros(shape, np.intp), np.full(shape, -np.inf)
    trellis = np.empty((lengths[0], offsets[-1]))
    for graph, values, start, stop in zip(graphs, emissions, offsets, offsets[1:], strict=False):
        predecessors[:, start:stop] = start
        predecessors[: len(graph.predecessors), start:stop] += graph.predecessors
        log_weights[: len(graph.predecessors), start:stop] = graph.log_weights
        trellis[: len(values), start:stop] = values
        trellis[0, start:stop] += graph.log_initial
        trellis[len(values) - 1, start:stop][~graph.is_final] = -np.inf
    for frame, stop in enumerate(offsets[active_counts[1:]], 1):
        scores = trellis[frame - 1].take(predecessors[:, :stop])
        scores += log_weights[:, :stop]
        trellis[frame, :stop] += scores.max(axis=0)
    # Recomputing the argmax along the best paths is cheaper than storing all backpointers.
    states = np.zeros((lengths[0], len(graphs)), np.intp)
    for index, (length, start) in enumerate(zip(lengths, offsets, strict=False)):
        states[length - 1, index] = start + trellis[length - 1, start : offsets[index + 1]].argmax()
    for frame in range(lengths[0] - 1, 0, -1):
        current = states[frame, : active_counts[frame]]
        scores = trellis[frame - 1].take(predecessors[:, current]) + log_weights[:, current]
        states[frame - 1, : len(current)] = predecessors[scores.argmax(axis=0), current]
    return [
        ViterbiPath(float(trellis[length - 1, path[length - 1]]), path[:length] - start)
        for path, length, start in zip(states.T, lengths, offsets, strict=False)
    ]
