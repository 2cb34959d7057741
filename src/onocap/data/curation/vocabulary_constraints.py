"""Caption word counts for Table 1 of Tsubaki et al., and for the constraints on their split.

A `lexicon` lists the words that count as onomatopoeia without quotes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from onocap.data.items import SPLITS
from onocap.text.onomatopoeia import locate_onomatopoeia
from onocap.text.vocabulary import tokenize_caption

type WordKey = tuple[str, str]  # (category, word); onomatopoeia are in double quotes


@dataclass(frozen=True)
class VocabularyViolation:
    """A word that is not more frequent in train than in a held-out split."""

    category: str
    word: str
    split: str
    held_out: int
    train: int

    def __str__(self) -> str:
        counts = f"{self.held_out} in {self.split} and {self.train} in train"
        return f"{self.category}: {self.word}, {counts}"


@lru_cache(maxsize=4096)  # templated captions repeat
def extract_words(caption: str, lexicon: tuple[str, ...] = ()) -> tuple[tuple[str, ...], ...]:
    """Return the onomatopoeia and the other words of `caption`, in lower case."""
    matches = locate_onomatopoeia(caption, lexicon)
    for _, span in reversed(matches):
        caption = f"{caption[: span.start]} {caption[span.stop :]}"
    tokens = (token.strip() for token in tokenize_caption(caption) if any(map(str.isalnum, token)))
    return tuple(word.lower() for word, _ in matches), tuple(map(str.lower, tokens))


def collect_vocabulary(
    captions: Iterable[str], lexicon: tuple[str, ...] = ()
) -> tuple[set[str], set[str]]:
    """Return the distinct onomatopoeia and the distinct other words."""
    parsed = [extract_words(caption, lexicon) for caption in captions]
    return {w for words, _ in parsed for w in words}, {w for _, words in parsed for w in words}


def count_words(
    captions_by_category: Mapping[str, Iterable[str]], lexicon: tuple[str, ...] = ()
) -> Counter[WordKey]:
    """Count words per category, because every category may train a separate model."""
    keys: list[WordKey] = []
    for category, captions in captions_by_category.items():
        for caption in captions:
            onomatopoeia, other_words = extract_words(caption, lexicon)
            keys += [(category, word) for word in (*(f'"{w}"' for w in onomatopoeia), *other_words)]
    return Counter(keys)


def sum_counts_by_split(
    word_counts: Sequence[Counter[WordKey]], splits: Sequence[str]
) -> dict[str, Counter[WordKey]]:
    totals: dict[str, Counter[WordKey]] = {split: Counter() for split in {*SPLITS, *splits}}
    for counts, split in zip(word_counts, splits, strict=True):
        totals[split].update(counts)
    return totals


def find_violations(totals: Mapping[str, Counter[WordKey]]) -> list[VocabularyViolation]:
    """Return the violations in per-split `totals`, with words absent from train first."""
    violations = [
        VocabularyViolation(*key, split, count, totals["train"][key])
        for split in ("test", "validation")
        for key, count in sorted(totals[split].items())
        if count >= totals["train"][key]
    ]
    return sorted(violations, key=lambda violation: violation.train > 0)


def count_train_only_words(totals: Mapping[str, Counter[WordKey]]) -> Counter[str]:
    """Return the number of distinct words in train but not in test, per category."""
    return Counter(category for category, _ in totals["train"].keys() - totals["test"].keys())
