"""The versions of the rules that read and write labels. A stored run or model keeps its own."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from onocap.text import caption_parser, kana, onomatopoeia
from onocap.text.format_1 import caption_parser as format_1_parser
from onocap.text.format_1 import kana as format_1_kana

RulesVersion = Literal[1, 2]
CURRENT_VERSION: RulesVersion = 2


class TextRules(NamedTuple):
    to_phonemes: Callable[[str], kana.Phonemes]
    pronounce: Callable[[str], kana.Phonemes]
    to_romaji: Callable[[Sequence[str]], str]
    parse_change_labels: Callable[[str], list[caption_parser.ChangeLabel]]


TEXT_RULES = {
    1: TextRules(
        format_1_kana.to_phonemes,
        format_1_kana.pronounce,
        format_1_kana.to_romaji,
        format_1_parser.parse_change_labels,
    ),
    2: TextRules(
        kana.to_phonemes,
        onomatopoeia.pronounce,
        kana.to_romaji,
        caption_parser.parse_change_labels,
    ),
}
