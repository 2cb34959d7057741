"""METEOR 1.5. The Java program computes per-item alignment statistics, which NumPy reduces."""

from collections.abc import Sequence

import numpy as np

from onocap.metrics.cache import compute_cached
from onocap.metrics.corpus import CandidateReferences, ScoringCorpus
from onocap.metrics.java import create_work_directory, get_coco_path, run_java
from onocap.metrics.statistics import Array, MetricStatistics, MetricUnavailableError

_SIGNATURE = {"meteor": "1.5-en-norm"}
# METEOR's English parameters, and its weights for exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# Columns of the statistics. Counts come in pairs: candidate, reference.
_LENGTH, _FUNCTION_WORDS, _STAGES = slice(0, 2), slice(2, 4), slice(4, 20)
_CHUNKS, _MATCHED, _COLUMN_COUNT = 20, slice(21, 23), 23


def get_inputs(corpus: ScoringCorpus) -> list[CandidateReferences]:
    corpus.require_english("METEOR")
    return corpus.tokenized


def compute_statistics(pairs: Sequence[CandidateReferences]) -> MetricStatistics:
    statistics = compute_cached(_SIGNATURE, pairs, _run_meteor)
    rows = np.array([statistics[pair] for pair in pairs])
    # A full match in a single chunk has no fragmentation penalty.
    is_full_match = (rows[:, _MATCHED] == rows[:, _LENGTH]).all(axis=1) & (rows[:, _CHUNKS] == 1)
    rows[is_full_match, _CHUNKS] = 0
    return MetricStatistics(rows, _reduce_meteor, signature=_SIGNATURE)


def _run_meteor(pairs: list[CandidateReferences]) -> list[list[float]]:
    escaped = (pair.map(lambda text: text.replace("|||", "")) for pair in pairs)
    requests = "".join(" ||| ".join(["SCORE", *p.references, p.candidate]) + "\n" for p in escaped)
    program = ["-Xms1G", "-Xmx2G", "-jar", str(get_coco_path("meteor/meteor-1.5.jar"))]
    options = ["-", "-", "-stdio", "-l", "en", "-norm"]
    # The default paraphrase lookup fails on a path with spaces or non-ASCII characters.
    options += ["-a", str(get_coco_path("meteor/data/paraphrase-en.gz"))]
    timeout = 180 + len(pairs) / 10
    with create_work_directory() as directory:
        output, _ = run_java("METEOR", program + options, directory, timeout, requests)
    rows = [line.split() for line in output.splitlines()]
    if [len(row) for row in rows] != [_COLUMN_COUNT] * len(pairs):
        raise MetricUnavailableError(f"expected {len(pairs)} rows from METEOR: {output[-200:]}")
    return [list(map(float, row)) for row in rows]


def _reduce_meteor(sums: Array) -> Array:
    # (..., stage, content or function word, candidate or reference)
    matches = sums[..., _STAGES].reshape(*sums.shape[:-1], 4, 2, 2)
    matched = np.einsum("...swt,s,w->...t", matches, _STAGE_WEIGHTS, [_DELTA, 1 - _DELTA])
    function_words = sums[..., _FUNCTION_WORDS]
    lengths = _DELTA * (sums[..., _LENGTH] - function_words) + (1 - _DELTA) * function_words
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        f_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(axis=-1)
    return np.nan_to_num(f_mean * (1 - _GAMMA * fragmentation**_BETA))  # no match scores 0
