"""Phoneme edit distances between onomatopoeia: PER, WER, nearest PER and MPER."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

import numpy as np
from rapidfuzz.distance import Levenshtein

from onocap.errors import InputError
from onocap.metrics.corpus import ScoringCorpus
from onocap.metrics.items import Item, normalize_category
from onocap.metrics.statistics import (
    MetricNotApplicableError,
    MetricStatistics,
    MetricUnavailableError,
    mean_rows,
)
from onocap.storage import compute_hash
from onocap.text.kana import Phonemes, is_phoneme, is_romaji, to_phonemes
from onocap.text.onomatopoeia import find_onomatopoeia, pronounce
from onocap.text.targets import ENGLISH


def compute_error_rates(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    """Return Miyazaki et al.'s error rates. Every reference counts as one test word."""
    per_rows, wer_rows, nearest_pers = [], [], []
    for item in corpus.items:
        candidate, *references = _parse_transcriptions(item)
        distances = [Levenshtein.distance(reference, candidate) for reference in references]
        per_rows.append((sum(distances), sum(map(len, references))))
        wer_rows.append((sum(map(bool, distances)), len(references)))
        nearest_pers.append(min(_compute_per(reference, candidate) for reference in references))
    return {
        "per": MetricStatistics(np.array(per_rows, dtype=float)),
        "wer": MetricStatistics(np.array(wer_rows, dtype=float)),
        "nearest_per": MetricStatistics(mean_rows(nearest_pers)),
    }


def compute_mper(corpus: ScoringCorpus) -> dict[str, MetricStatistics]:
    """Return Tsubaki et al.'s equation 7, averaged over references and then over items."""
    unparsed_words: set[str] = set()

    @cache
    def parse_words(caption: str) -> list[Phonemes]:
        words = find_onomatopoeia(caption, corpus.known_words)
        pronunciations = {word: _try_pronounce(word) for word in words}
        unparsed_words.update(word for word in words if not pronunciations[word])
        return [pronunciations[word] for word in words if pronunciations[word]]

    rows, floors = np.zeros((len(corpus.items), 2)), []
    for row, item in zip(rows, corpus.items, strict=True):
        if references := list(filter(None, map(parse_words, item.references))):
            row[:] = _compute_item_mper(references, parse_words(item.candidate)), 1
            floors.append(min(_compute_item_mper(references, words) for words in references))
    if not floors:
        raise MetricNotApplicableError(
            "no reference contains onomatopoeia: kana, a double-quoted word or one of sound_words"
        )
    notes = {"mper_floor": fmean(floors), "mper_skipped": len(rows) - len(floors)}
    if unparsed_words:
        notes["mper_unreadable_words"] = len(unparsed_words)
    known_words = sorted(corpus.known_words)
    signature = {"sound-words": compute_hash(*known_words)[:8]} if known_words else {}
    coverage = len(floors) / len(rows)
    return {"mper": MetricStatistics(rows, notes=notes, signature=signature, coverage=coverage)}


def _compute_item_mper(references: Sequence[list[Phonemes]], candidate: list[Phonemes]) -> float:
    if not candidate:
        return 1.0
    return fmean(
        fmean(_compute_per(expected, actual) for expected in reference for actual in candidate)
        for reference in references
    )


def _compute_per(reference: Phonemes, candidate: Phonemes) -> float:
    return Levenshtein.distance(reference, candidate) / len(reference)


def _try_pronounce(word: str) -> Phonemes:
    try:
        return pronounce(word)
    except InputError:  # quoted text that is not onomatopoeia
        return ()


def _parse_transcriptions(item: Item) -> list[Phonemes]:
    """Return the candidate, then the references. The symbols of English words are letters."""
    if normalize_category(item.category) == ENGLISH:
        texts = item.candidate, *item.references
        return [tuple(filter(str.isalnum, text.lower())) for text in texts]
    try:
        words = [_parse_transcription(text) for text in (item.candidate, *item.references)]
    except InputError as error:
        raise MetricUnavailableError(f"item {item.id}: {error}") from None
    if not all(words[1:]):
        raise MetricUnavailableError(f"item {item.id} has a reference with no phonemes")
    return words


def _parse_transcription(text: str) -> Phonemes:
    """Parse kana, romaji or phonemes. Phonemes are not normalized: "k y" != "ky"."""
    tokens = text.split()
    if all(map(is_phoneme, tokens)):
        return tuple(tokens)
    return pronounce(text) if len(tokens) == 1 or is_romaji(text) else to_phonemes(text)
