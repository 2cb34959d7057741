"""BLEU, ROUGE-L, CIDEr and SPIDEr. pycocoevalcap counts the n-grams."""

import logging
from functools import cache, partial

import numpy as np

from onocap.metrics.corpus import CandidateReferences, ScoringCorpus
from onocap.metrics.keys import BLEU_KEYS
from onocap.metrics.statistics import Array, MetricStatistics, MetricUnavailableError, mean_rows

log = logging.getLogger(__name__)

# pycocoevalcap's smoothing terms for the fractions in BLEU.
_NUMERATOR_EPSILON, _DENOMINATOR_EPSILON = 1e-15, 1e-9


def compute_bleu(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    rows = np.array(list(map(cache(_compute_bleu_row), corpus.tokenized)), dtype=float)
    reducers = {key: partial(_reduce_bleu, order) for order, key in enumerate(BLEU_KEYS, start=1)}
    return {key: MetricStatistics(rows, reduce) for key, reduce in reducers.items()}


def compute_rouge_l(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    from pycocoevalcap.rouge.rouge import Rouge

    score_pair = cache(lambda pair: Rouge().calc_score([pair.candidate], pair.references))
    return {"rouge_l": MetricStatistics(mean_rows(map(score_pair, corpus.tokenized)))}


def compute_cider(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    from pycocoevalcap.cider.cider import Cider

    pairs = corpus.tokenized
    if len(pairs) < 2:
        raise MetricUnavailableError(
            f"CIDEr needs at least two items, got {len(pairs)}: it weights n-grams by their "
            "inverse document frequency in the references, which is 0 for a single item"
        )
    if len({pair.references for pair in pairs}) == 1:
        log.warning("All items have the same references, so CIDEr is 0 for any candidates.")
    references = {index: list(pair.references) for index, pair in enumerate(pairs)}
    candidates = {index: [pair.candidate] for index, pair in enumerate(pairs)}
    _, scores = Cider().compute_score(references, candidates)
    return {"cider": MetricStatistics(mean_rows(scores))}


def _compute_bleu_row(pair: CandidateReferences) -> list[int]:
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    counts = cook_test(pair.candidate, cook_refs(pair.references), eff="closest")
    return [counts["testlen"], counts["reflen"], *counts["correct"], *counts["guess"]]


def _reduce_bleu(order: int, sums: Array) -> Array:
    length_ratio = (sums[..., 0] + _NUMERATOR_EPSILON) / (sums[..., 1] + _DENOMINATOR_EPSILON)
    precisions = (sums[..., 2:6] + _NUMERATOR_EPSILON) / (sums[..., 6:10] + _DENOMINATOR_EPSILON)
    brevity_penalty = np.exp(np.minimum(0, 1 - 1 / length_ratio))
    return brevity_penalty * precisions[..., :order].prod(axis=-1) ** (1 / order)
