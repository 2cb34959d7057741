"""Caption tokenization, and the mapping between tokens and indices."""

import re
from collections.abc import Iterable, Sequence

from onocap.text.japanese import has_japanese, split_words

# A token includes its leading space, so that concatenating the tokens restores the caption.
_TOKEN = re.compile(r""" ?(?:"[^"\s]+"|\w+(?:['-]\w+)*|\S)""")
_KANA_WORD = re.compile(r"[ぁ-ゖ]+[ー〜]*|[ァ-ヺーｦ-ﾟ]+")


def tokenize_caption(caption: str) -> list[str]:
    """Split into words and punctuation. A quoted word or a katakana sequence is one token."""
    tokens: list[str] = []
    for token in _TOKEN.findall(" ".join(caption.split())):
        needs_segmentation = has_japanese(token) and not _KANA_WORD.fullmatch(token.strip(' "'))
        tokens += split_words(token) if needs_segmentation else [token]
    return tokens


class Vocabulary:
    """Indices for a model's special symbols, followed by the tokens of its training labels."""

    def __init__(self, symbols: Sequence[str], tokens: Sequence[str]) -> None:
        self.tokens = [*symbols, *tokens]
        self.index = {token: index for index, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Return token indices, skipping out-of-vocabulary tokens (validation labels only)."""
        return [self.index[token] for token in tokens if token in self.index]

    def decode(self, indices: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in indices]
