"""Version 1 of the conversions between kana, romaji and phonemes."""

import re
import unicodedata
from collections.abc import Sequence

from onocap.text import kana
from onocap.text.kana import CONSONANTS, VOWELS, Phonemes
from onocap.text.onomatopoeia import is_phoneme_sequence

_HOMOPHONES = str.maketrans("ヅヴヮヰヱ", "ズブワイエ")
# Each kana sequence whose phonemes have changed, and a spelling that still has the old ones.
_RESPELLINGS = {
    **{"アァ": "アー", "イィ": "イー", "エェ": "エー", "ブャ": "ビャ", "ブョ": "ビョ"},
    **{"イャ": "イ・ャ", "ズェ": "ズ・ェ", "ズォ": "ズ・ォ"},  # ・ is silent, and ends a syllable
    **{stem + small: f"{stem}・{small}" for stem in "スツユ" for small in "ャュョ"},
}
_ROMAJI_VARIANTS = {"sy": "sh", "jy": "j", "cch": "tch", "ch": "ch", "c": "k", "l": "r", "v": "b"}
_ROMAJI = re.compile(
    r"(?P<vowel>(?P<letter>[aiueo])(?:(?P=letter)|:)*)"
    r"|(?P<nasal>n+(?![aiueo]|y[aiueo])|m(?=[bpm]))"
    r"|(?P<stop>q|t$|t(?=ch)|(?P<doubled>[a-z])(?=(?P=doubled)))"
    f"|{'|'.join(sorted(CONSONANTS, key=len, reverse=True))}"
)


def to_phonemes(word: str) -> Phonemes:
    if kana.has_kana(word):
        word = kana.normalize_kana(word).translate(_HOMOPHONES)
        word = re.sub("|".join(_RESPELLINGS), lambda match: _RESPELLINGS[match[0]], word)
    return kana.to_phonemes(word)


def pronounce(word: str) -> Phonemes:
    if kana.has_kana(word) or is_phoneme_sequence(word):
        return to_phonemes(word)
    kana.from_romaji(word)  # raises InputError for an unreadable character
    text = re.sub("[\u0302\u0304]", ":", unicodedata.normalize("NFKD", word).lower())
    text = re.sub("|".join(_ROMAJI_VARIANTS), lambda match: _ROMAJI_VARIANTS[match[0]], text)
    phonemes = []
    for part in re.findall("[a-wyz:]+", text):
        for match in _ROMAJI.finditer(part):
            length = ":" * (len(match[0]) - 1)
            phoneme_by_group = {"vowel": match[0][0] + length, "nasal": "N" + length, "stop": "q"}
            phonemes.append(phoneme_by_group.get(match.lastgroup or "", match[0]))
    return tuple(phonemes)


def to_romaji(phonemes: Sequence[str]) -> str:
    letters = []
    for phoneme, following in zip(phonemes, [*phonemes[1:], ""], strict=False):
        base = phoneme.rstrip(":")
        if phoneme == "q" and following in CONSONANTS and following[0] not in "nm":
            base = following[0]
        separator = "x" * (base == "N" and following.startswith((*VOWELS, "y")))
        letters.append(base.lower() * (1 + phoneme.count(":")) + separator)
    return "".join(letters)
