"""Phonotactic constraints on onomatopoeia, from section III of Miyazaki et al."""

import re
from collections.abc import Sequence
from functools import cache

from onocap.text.kana import CONSONANTS, VOWELS

# Message -> pattern of the phoneme classes that violate the rule. A valid word consists of
# (C)V syllables, each with at most one length mark and an optional coda N, q or Nq.
_RULES = {
    "A word needs a syllable.": "^$",
    "Do not start with ッ or ン.": "^[Nq]",
    "Use standard syllables: a vowel follows each consonant.": "C(?!V)",
    "Write ー once, and only after a vowel.": r"\?",
    "Close a syllable with ン, ッ or ンッ, and no more.": "NN|q[Nq]",
}
_VIOLATION = re.compile("|".join(_RULES.values()))


@cache
def classify_phoneme(phoneme: str) -> str:
    """Return C for a consonant, V for a short or long vowel, N, q, or ? for an invalid phoneme."""
    if phoneme in CONSONANTS:
        return "C"
    if phoneme.removesuffix(":") in VOWELS:
        return "V"
    return phoneme if phoneme in ("N", "q") else "?"


def is_well_formed(word: Sequence[str]) -> bool:
    return _VIOLATION.search("".join(map(classify_phoneme, word))) is None


def find_rule_violations(word: Sequence[str]) -> list[str]:
    """Return the message, addressed to the annotator, of each rule that `word` violates."""
    classes = "".join(
        classify_phoneme(re.sub(":+", ":", phoneme)) + "?" * ("::" in phoneme) for phoneme in word
    )
    return [message for message, pattern in _RULES.items() if re.search(pattern, classes)]
