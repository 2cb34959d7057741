"""`change_f1`: agreement between the change labels parsed from candidates and references."""

from functools import cache

import numpy as np

from onocap.metrics.corpus import ScoringCorpus
from onocap.metrics.statistics import MetricNotApplicableError, MetricStatistics
from onocap.text.caption_parser import (
    PARSER_VERSION,
    may_describe_one_clip,
    parse_category,
    parse_change_labels,
)

# The fraction of references that must compare two clips. Clotho and AudioCaps stay below 0.02.
MIN_COMPARISON_FRACTION = 0.2

type Labels = set[tuple[str | None, str]]  # categories and changes


def compute_change_f1(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    """Return micro F1 over (category, change) labels, using each item's closest reference."""

    @cache
    def parse_labels(caption: str, category_name: str | None) -> Labels:
        category = parse_category(category_name or "")
        labels = parse_change_labels(caption, corpus.known_words)
        return {(label.category or category, label.change) for label in labels}

    @cache
    def is_comparison(caption: str, category_name: str | None) -> bool:
        has_labels = bool(parse_labels(caption, category_name))
        return has_labels and not may_describe_one_clip(caption, corpus.known_words)

    flags = [is_comparison(text, i.category) for i in corpus.items for text in i.references]
    if sum(flags) < MIN_COMPARISON_FRACTION * len(flags):
        raise MetricNotApplicableError(
            f"the caption parser finds a change between two clips in {sum(flags)} of {len(flags)} "
            f"references; the minimum is {MIN_COMPARISON_FRACTION:.0%}"
        )
    rows = np.zeros((len(corpus.items), 2))
    for row, item in zip(rows, corpus.items, strict=True):
        predicted = parse_labels(item.candidate, item.category)
        references = [parse_labels(reference, item.category) for reference in item.references]
        fractions = [_compute_f1_terms(predicted, labels) for labels in filter(None, references)]
        row[:] = max(fractions, key=lambda f: (f[0] / f[1], -f[1]), default=(0, 0))
    skipped_count = int((rows[:, 1] == 0).sum())
    statistics = MetricStatistics(
        rows,
        notes={"change_f1_skipped": skipped_count},
        signature={"parser": str(PARSER_VERSION)},
        coverage=(len(rows) - skipped_count) / len(rows),
    )
    return {"change_f1": statistics}


def _compute_f1_terms(predicted: Labels, expected: Labels) -> tuple[int, int]:
    """Return the numerator and the denominator of F1. A label without a category matches any."""
    unmatched = sorted(expected - predicted, key=lambda label: (label[0] is None, str(label)))
    for category, change in sorted(predicted - expected, key=lambda x: (x[0] is None, str(x))):
        for other in unmatched:
            if other[1] == change and None in (category, other[0]):
                unmatched.remove(other)
                break
    return 2 * (len(expected) - len(unmatched)), len(predicted) + len(expected)
