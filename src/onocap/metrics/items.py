"""The unit of scoring: a candidate with its references."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onocap.errors import InputError
from onocap.metrics.keys import Task
from onocap.tables import MAX_LABEL_CHARACTERS
from onocap.text.caption_parser import parse_category, parse_change_labels
from onocap.text.kana import is_romaji, to_phonemes
from onocap.text.targets import ENGLISH

_STRING_LITERAL = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# A container of strings, a bracketed list without quotes, or a pandas Series.
_SERIALIZED_LIST = re.compile(
    r"""(?:[\w.]+\()?[\[({\s]+(?:np\.str_\()?[ub]?["'].*(?:[\])}]|\.\.\.)|\[["'][^\]]*"""
    r"|\[[^\[\],]*,[^\[\]]*\]|.*\bdtype: \w+",
    re.DOTALL,
)
_LIST_SYNTAX = re.compile(r"(?:[\[\](){},\s]|np\.str_|(?:np\.)?array|list|dtype=\w*)*+")


@dataclass(frozen=True)
class Item:
    id: str
    candidate: str
    references: tuple[str, ...]
    category: str | None = None
    group: str | None = None  # the source recording; its items are resampled together

    def __post_init__(self) -> None:
        texts = (self.candidate, *self.references)
        if isinstance(self.references, str) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"item {self.id}: expected a string candidate and a list of strings")
        if not self.references:
            raise InputError(f"item {self.id} has no reference")
        for reference in self.references:
            if not any(map(str.isalnum, reference)):
                raise InputError(f"item {self.id} has an empty reference: {reference!r:.40}")
        if (length := max(map(len, texts))) > MAX_LABEL_CHARACTERS:
            limit = f"the maximum is {MAX_LABEL_CHARACTERS}"
            raise InputError(f"item {self.id} has {length} characters; {limit}")
        object.__setattr__(self, "candidate", _normalize_text(self.candidate))
        object.__setattr__(self, "references", tuple(map(_normalize_text, self.references)))


def _normalize_text(text: str) -> str:
    """Compose accents, and replace no-break spaces, which editors insert invisibly."""
    return re.sub("[\u00a0\u2007\u202f]", " ", unicodedata.normalize("NFC", text))


def create_items(
    candidates: Sequence[str], references: Sequence[str | Sequence[str]]
) -> list[Item]:
    """Pair each candidate with one reference or a list of references. The ids are the indices."""
    if isinstance(candidates, str) or isinstance(references, str):
        raise InputError("candidates and references must be lists with one entry per item, got str")
    if len(candidates) != len(references):
        raise InputError(f"{len(candidates)} candidates, but {len(references)} reference entries")
    return [
        Item(str(index), candidate, tuple(parse_texts(texts, f"references[{index}]")))
        for index, (candidate, texts) in enumerate(zip(candidates, references, strict=True))
    ]


def parse_texts(value: Any, name: str) -> list[Any]:
    """Return the captions in a string, a sequence, or the `str()` of a list, tuple or array."""
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str | dict)
    texts = []
    for text in value if is_sequence else [value]:
        is_serialized = isinstance(text, str) and _SERIALIZED_LIST.fullmatch(text.strip())
        texts += _parse_serialized_list(text, name) if is_serialized else [text]
    return texts


def _parse_serialized_list(text: str, name: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        return list(json.loads(text))
    # Not literal_eval of the whole text: NumPy omits the commas, which would concatenate strings.
    text = re.sub(r"dtype='[^']*'(?=\)$)", "", text.strip())
    if _LIST_SYNTAX.fullmatch(_STRING_LITERAL.sub("", text)) and text.endswith((*"])}",)):
        with suppress(ValueError, SyntaxError):
            return list(map(ast.literal_eval, _STRING_LITERAL.findall(text)))
    if text.startswith("(") and not re.match(r"""\(\s*(["']).*?\1\s*,""", text):
        return [text]  # a caption such as: ("kon") became ("gan")
    raise InputError(
        f"{name} is a list in a string that is truncated or lacks quotes: {text!r:.60}; "
        "write a JSON list, or the columns caption_1, caption_2 and so on"
    )


def normalize_category(name: str | None) -> str | None:
    """Return one spelling for all spellings of a category."""
    return name and (parse_category(name) or name.strip().lower())


def get_unique_ids(items: Sequence[Item]) -> list[str]:
    """Return the id of each item, or "id/category" where several items have the same id."""
    id_counts = Counter(item.id for item in items)
    ids = [item.id if id_counts[item.id] == 1 else f"{item.id}/{item.category}" for item in items]
    if duplicates := [item_id for item_id, count in Counter(ids).items() if count > 1]:
        raise InputError(f"more than one item has the id {duplicates[0]}")
    return ids


def infer_task(items: Sequence[Item]) -> Task:
    """Infer the task from the category, or from whether most references are only onomatopoeia."""
    if all(normalize_category(item.category) in ("onomatopoeia", ENGLISH) for item in items):
        return "onomatopoeia"
    onomatopoeia_count = sum(_is_onomatopoeia(item.references[0]) for item in items)
    return "onomatopoeia" if 2 * onomatopoeia_count > len(items) else "captions"


def _is_onomatopoeia(text: str) -> bool:
    try:
        return bool(to_phonemes(text))
    except InputError:
        # "No change" and "none" are valid romaji too, so several words must repeat: "kon kon".
        words = re.findall("[a-z]+", text.lower())
        is_one_word = len(text.split()) == 1 or len(set(words)) < len(words)
        is_caption = words in (["none"], ["noise"]) or parse_change_labels(text)
        return is_one_word and is_romaji(text) and not is_caption
