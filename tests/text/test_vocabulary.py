import pytest
from hypothesis import given
from hypothesis import strategies as st

from onocap.text.vocabulary import tokenize_caption


@pytest.mark.usefixtures("ja_extra")
@given(st.text("ab Z\"'-.,7\n\tブーン音がは"))
def test_tokenize_caption_tokens_concatenate_to_the_input(caption):
    assert "".join(tokenize_caption(caption)) == " ".join(caption.split())


def test_tokenize_caption_keeps_onomatopoeia_as_one_token():
    assert tokenize_caption('A "buun" sound.') == ["A", ' "buun"', " sound", "."]
    assert tokenize_caption("A ブーン sound") == ["A", " ブーン", " sound"]


@pytest.mark.usefixtures("ja_extra")
def test_tokenize_caption_segments_japanese():
    assert "音" in tokenize_caption("ブーンという音が大きくなった")
