"""The expected values are the outputs of release 0.1.0."""

import pytest

from onocap.text.rules import TEXT_RULES

RULES = TEXT_RULES[1]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        *[("ズォォ", "z u o o"), ("ｽﾞｪ", "z u e"), ("あぁ", "a:"), ("イャァ", "i y a a")],
        *[("スュャ", "s u y u y a"), ("ブャ", "by a"), ("ヴュ", "by u"), ("ヅゥ", "z u:")],
        *[("tinn", "t i N:"), ("huu", "h u:"), ("tyan", "ty a N"), ("pi-pi", "p i p i")],
    ],
)
def test_pronounce(word, expected):
    assert RULES.pronounce(word) == tuple(expected.split())


def test_to_romaji():
    assert RULES.to_romaji(["t", "i", "N:", "a", "q", "s", "i"]) == "tinnxassi"


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("The fan drops.", ["quieter"]),
        ("The number of knocks increased.", ["louder"]),
        ("The hum is no longer quiet.", ["disappeared"]),
        ("Add a rattle.", []),
    ],
)
def test_parse_change_labels(caption, expected):
    assert [label.change for label in RULES.parse_change_labels(caption)] == expected
