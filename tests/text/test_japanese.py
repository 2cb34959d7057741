import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onocap.errors import InputError
from onocap.text.japanese import has_japanese, split_words


@pytest.mark.usefixtures("ja_extra")
def test_split_words_segments_a_sentence():
    assert "|".join(split_words("ｶﾞｶﾞの音が 12回消えた。")) == "ｶﾞｶﾞ|の|音|が| |12|回|消え|た|。"


@pytest.mark.usefixtures("ja_extra")
@given(st.text("音が消えたブーンッｶﾞ々二十ゔ 、「a1\n"))
def test_split_words_tokens_concatenate_to_the_input(text):
    words = split_words(text)
    assert "".join(words) == text
    assert all(words)


@pytest.mark.usefixtures("ja_extra")
def test_split_words_does_not_truncate_long_text():
    assert "".join(split_words("音が消えた" * 1000)) == "音が消えた" * 1000


def test_has_japanese_detects_kanji_and_kana():
    assert [has_japanese(text) for text in ("音", "ﾌﾞ", "café “a”")] == [True, True, False]


def test_split_words_error_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopenjtalk", None)
    with pytest.raises(InputError, match=r"onocap\[ja\]"):
        split_words("音")
