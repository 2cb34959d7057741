"""Minimum Bayes risk (MBR) decoding: the expected error of a word against pseudo-references."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist


def compute_error_rates(candidates: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Return [candidates, references], for words that have one character per symbol."""
    distances = cdist(candidates, references, scorer=Levenshtein.distance)
    return distances / np.fromiter(map(len, references), float)
