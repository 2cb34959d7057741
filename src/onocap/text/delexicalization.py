"""Delexicalization of a caption into change labels, onomatopoeia and a template, and back."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from onocap.errors import InputError
from onocap.text.caption_parser import NONE, ChangeLabel
from onocap.text.kana import Phonemes, has_kana, to_kana
from onocap.text.onomatopoeia import locate_onomatopoeia
from onocap.text.rules import CURRENT_VERSION, TEXT_RULES, RulesVersion
from onocap.text.templates import CHANGES, render_caption

# A template is a caption in which WORD replaces each word in romaji, and ワード each in kana.
DEFAULT_TEMPLATES = {
    render_caption(change, "WORD", "WORD"): change or NONE for change in (None, *CHANGES)
}


class ParsedCaption(NamedTuple):
    labels: tuple[ChangeLabel, ...]
    words: tuple[Phonemes, ...]  # empty unless there is one label and all words can be parsed
    template: str | None  # None unless there is exactly one label


@lru_cache(maxsize=1 << 16)
def parse_caption(text: str, version: RulesVersion = CURRENT_VERSION) -> ParsedCaption:
    rules = TEXT_RULES[version]
    labels, matches = tuple(rules.parse_change_labels(text)), locate_onomatopoeia(text)
    if len(labels) != 1 or len(matches) > count_word_slots(labels[0].change):
        return ParsedCaption(labels, (), None)
    for word, span in reversed(matches):
        placeholder = text[span].replace(word, "ワード" if has_kana(word) else "WORD")
        text = text[: span.start] + placeholder + text[span.stop :]
    try:
        return ParsedCaption(labels, tuple(rules.pronounce(word) for word, _ in matches), text)
    except InputError:
        return ParsedCaption(labels, (), text)


def count_word_slots(change: str) -> int:
    return {NONE: 0, "changed": 2}.get(change, 1)


def fill_template(
    template: str, words: Sequence[Phonemes], version: RulesVersion = CURRENT_VERSION
) -> tuple[str, list[str]]:
    """Return the caption with `words` in its placeholders, and the rendered words."""
    renderers = {"WORD": TEXT_RULES[version].to_romaji, "ワード": to_kana}
    rendered_words: list[str] = []

    def render_word(placeholder: re.Match[str]) -> str:
        rendered_words.append(renderers[placeholder[0]](words[len(rendered_words)]))
        return rendered_words[-1]

    pattern = "|".join(renderers)
    text = re.sub(pattern, render_word, template, count=len(words)) if words else template
    return text.replace('"" ', ""), rendered_words
