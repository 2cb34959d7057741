"""The items to score, and their normalized, segmented and tokenized text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from onocap.errors import InputError
from onocap.metrics.items import Item
from onocap.metrics.statistics import MetricNotApplicableError, MetricUnavailableError
from onocap.text.japanese import has_japanese, split_words
from onocap.text.kana import has_kana, to_phonemes, to_romaji
from onocap.text.onomatopoeia import locate_onomatopoeia

# The Java programs read one caption per line, so a line break would misalign all later captions.
_LINE_BREAKS = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029\ud800-\udfff]")
_JAPANESE_PUNCTUATION = str.maketrans("。、・！？「」『』", '.,,!?""""')


class CandidateReferences(NamedTuple):
    candidate: str
    references: tuple[str, ...]

    def map(self, transform: Callable[[str], str]) -> "CandidateReferences":
        return type(self)(transform(self.candidate), tuple(map(transform, self.references)))


@dataclass
class ScoringCorpus:
    items: Sequence[Item]
    known_words: tuple[str, ...] = ()  # recognized as onomatopoeia without quotes
    # The tokenizer's output or error. It is set for all corpora together, so Java starts once.
    tokenizer_output: list[CandidateReferences] | Exception | None = None

    @cached_property
    def normalized(self) -> list[CandidateReferences]:
        """The captions without line breaks, and with onomatopoeia in romaji."""
        normalize = cache(lambda text: _romanize(_LINE_BREAKS.sub(" ", text), self.known_words))
        pairs = (CandidateReferences(item.candidate, tuple(item.references)) for item in self.items)
        return [pair.map(normalize) for pair in pairs]

    @cached_property
    def segmented(self) -> list[CandidateReferences]:
        """The normalized captions, with spaces between Japanese words."""
        segment = cache(_segment_japanese)
        return [pair.map(segment) for pair in self.normalized]

    @property
    def tokenized(self) -> list[CandidateReferences]:
        """The captions as lower-case, space-separated tokens without punctuation."""
        assert self.tokenizer_output is not None
        if isinstance(self.tokenizer_output, Exception):
            raise self.tokenizer_output
        for item, pair in zip(self.items, self.tokenizer_output, strict=True):
            if not all(pair.references):
                raise MetricUnavailableError(f"item {item.id} has a reference with no tokens")
        return self.tokenizer_output

    @property
    def has_kana(self) -> bool:
        return any(has_kana(text) for i in self.items for text in (i.candidate, *i.references))

    @cached_property
    def is_japanese(self) -> bool:
        japanese_count = sum(has_japanese(pair.references[0]) for pair in self.normalized)
        return 2 * japanese_count > len(self.items)

    def require_english(self, metric_name: str) -> None:
        if self.is_japanese:
            reason = f"the captions are Japanese, and {metric_name} supports English only"
            raise MetricNotApplicableError(reason)


def _romanize(caption: str, known_words: Sequence[str]) -> str:
    """Convert kana onomatopoeia: METEOR splits katakana, and MiniLM drops voicing marks."""
    matches = locate_onomatopoeia(caption, known_words) if has_kana(caption) else []
    for word, span in reversed(matches):
        if has_kana(word):
            with suppress(InputError):  # quoted Japanese that is not onomatopoeia
                romanized = caption[span].replace(word, to_romaji(to_phonemes(word)))
                caption = caption[: span.start] + romanized + caption[span.stop :]
    return caption


def _segment_japanese(caption: str) -> str:
    caption = caption.translate(_JAPANESE_PUNCTUATION)
    return " ".join(" ".join(split_words(caption)).split()) if has_japanese(caption) else caption
