"""The trials of leave_machines_out.py on one machine type, through `explain`'s own code path."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from detector_fitting import compute_auc
from direction_check import check_direction
from machine_units import Unit
from probes import PROBE_TYPES, sample_probes

import onocap
from onocap.audio.io import SAMPLE_RATE, read_audio
from onocap.features.log_mel import LogMel
from onocap.inference.explain import explain_pairs
from onocap.inference.recordings import Samples
from onocap.inference.references import Pair
from onocap.inference.results import Explanation
from onocap.models.base import AudioToTextModel

ROWS = (
    "up to 8 references: AUC",
    "faults with a described change",
    "normal queries with one",
    "directions confirmed",
    "one reference: AUC",
    "one reference: normal queries with a change",
    "injected change, and nothing else",
    "unchanged pairs: nothing",
)
REFERENCE_COUNT, MIN_REFERENCE_COUNT, QUERIES_PER_DRAW = 8, 3, 5
RESAMPLE_COUNT = 1000


class Trial(NamedTuple):
    """One value of a row, such as the AUC of one draw of references."""

    unit: int  # the bootstrap resamples units, or else draws
    value: float
    baseline: float = np.nan


Trials = dict[str, list[Trial]]  # by row


@cache
def compute_mel_quantiles(path: Path) -> np.ndarray:
    """The baseline's features: it scores the distance to the nearest reference."""
    log_mel = LogMel().extract(read_audio(path)).astype(np.float32)
    return np.quantile(log_mel, [0.05, 0.25, 0.5, 0.75, 0.95, 1], axis=0).ravel()


def score_baseline(references: Sequence[Path], queries: Sequence[Path]) -> tuple[np.ndarray, float]:
    """Return the scores, and the highest leave-one-out score as the threshold."""
    features = np.stack([compute_mel_quantiles(path) for path in (*references, *queries)])
    distances = np.linalg.norm(features[:, None] - features[: len(references)], axis=2)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    return nearest[len(references) :], nearest[: len(references)].max()


def evaluate_type(
    model: AudioToTextModel, units: Sequence[Unit], events: Sequence[np.ndarray], count: int
) -> Trials:
    """Each row has about `count` queries, or fewer for a type with few recordings."""
    rng, trials = np.random.default_rng(1), defaultdict(list)
    count = min(count, 2 * sum(len(unit.normal) for unit in units))
    for max_references in REFERENCE_COUNT, 1:
        for index, references, queries, labels in _draw_references(
            rng, units, max_references, count
        ):
            results = onocap.screen(references, queries, model)
            for row, *values in _score_draw(references, queries, labels, results):
                trials[row].append(Trial(index, *values))
    probe_types = [*islice(cycle(PROBE_TYPES), count), *[None] * (count // 2)]
    for index, (probe_type, probe) in enumerate(sample_probes(rng, units, events, probe_types)):
        pair = Pair("", *(Samples("", clip, SAMPLE_RATE) for clip in probe[:2]))
        (result,) = explain_pairs([pair], model)
        is_correct = {(change.category, change.change) for change in result.changes} == probe.labels
        trials[ROWS[6] if probe_type else ROWS[7]].append(Trial(index, is_correct))
    return trials


def _draw_references(
    rng: np.random.Generator, units: Sequence[Unit], max_references: int, query_count: int
) -> Iterator[tuple[int, list[Path], list[Path], np.ndarray]]:
    """Yield a unit's index, references, queries, and which queries are anomalous."""
    min_count = min(max_references, MIN_REFERENCE_COUNT)
    indices = [index for index, unit in enumerate(units) if len(unit.normal) > min_count]
    per_draw = QUERIES_PER_DRAW if max_references > 1 else 2
    for index in islice(cycle(rng.permutation(indices)), max(query_count // per_draw, 1)):
        normal, anomalous = (list(rng.permutation(np.array(paths))) for paths in units[index][2:])
        count = max(min(max_references, len(normal) - 2), min_count)
        negatives, positives = normal[count:][:per_draw], anomalous[:per_draw]
        labels = np.arange(len(negatives + positives)) >= len(negatives)
        yield int(index), normal[:count], negatives + positives, labels


def _score_draw(
    references: list[Path], queries: list[Path], labels: np.ndarray, results: Sequence[Explanation]
) -> Iterator[tuple]:
    scores = np.array([result.change_score for result in results])
    is_described = np.array([bool(result.changes) for result in results])
    baseline, threshold = score_baseline(references, queries)
    if labels.any():
        yield (
            ROWS[0 if len(references) > 1 else 4],
            *(compute_auc(labels, s) for s in (scores, baseline)),
        )
    if len(references) == 1:
        yield ROWS[5], is_described[~labels].mean()
        return
    for row, mask in (ROWS[1], labels), (ROWS[2], ~labels):
        if mask.any():
            yield row, is_described[mask].mean(), (baseline > threshold)[mask].mean()
    for result in results:
        clips = [read_audio(Path(path)) for path in (result.before, result.after) if result.changes]
        for change in result.changes:
            yield ROWS[3], check_direction(change, *clips)


def summarize_types(trials: Mapping[str, Trials]) -> list[dict[str, str]]:
    """Return each row for each type and for their mean, with 95% bootstrap intervals."""
    rng, rows = np.random.default_rng(0), []
    for row in ROWS:
        samples = {name: _resample(rng, t[row]) for name, t in trials.items() if t.get(row)}
        counts = {name: len(trials[name][row]) for name in samples}
        if samples:
            samples["mean"], counts["mean"] = (
                np.mean(list(samples.values()), axis=0),
                sum(counts.values()),
            )
        for name, values in samples.items():
            model, baseline = map(_format_interval, values.T)
            cells = {"onocap": model, "nearest neighbour": baseline, "trials": str(counts[name])}
            rows.append({"row": row, "type": name, **cells})
    return rows


def _resample(rng: np.random.Generator, trials: Sequence[Trial]) -> np.ndarray:
    """Return means [1 + resamples, 2], of which the first is that of all trials."""
    units, *values = np.array(trials, float).T
    groups = np.unique(units, return_inverse=True)[1]
    if groups.max() < 4:  # too few units to resample
        groups = np.arange(len(trials))
    count = groups.max() + 1
    draws = rng.multinomial(count, np.ones(count) / count, RESAMPLE_COUNT)
    weights = np.vstack([np.ones(count), draws])[:, groups]
    return weights @ np.transpose(values) / weights.sum(axis=1, keepdims=True)


def _format_interval(values: np.ndarray) -> str:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return "" if np.isnan(values[0]) else f"{values[0]:.3f} ({low:.2f} to {high:.2f})"
