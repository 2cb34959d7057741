import re
from itertools import product

import pytest

from onocap.text.kana import to_phonemes
from onocap.text.phonotactics import find_rule_violations, is_well_formed


def test_is_well_formed_accepts_exactly_the_standard_syllables():
    phonemes = ["k", "a", "a:", "a::", "N", "N:", "q"]
    for word in (word for size in range(5) for word in product(phonemes, repeat=size)):
        is_standard = re.fullmatch("(k?a:?N?q?)+", "".join(word)) is not None
        assert is_well_formed(word) == (not find_rule_violations(word)) == is_standard, word


@pytest.mark.parametrize(
    ("word", "expected"),
    [("ンカ", "start"), ("ッパ", "start"), ("キーーン", "ー once"), ("カッッ", "no more")],
)
def test_find_rule_violations_returns_only_the_violated_rule(word, expected):
    (message,) = find_rule_violations(to_phonemes(word))
    assert expected in message


def test_is_well_formed_classifies_the_examples_of_the_paper():
    assert all(is_well_formed(w.split()) for w in ["p i p o N", "k a ch a:", "gy u: N", "b a q"])
    assert not any(
        is_well_formed(w.split()) for w in ["", "N k a", "q p a", "k i::", "k t a", "a k"]
    )
