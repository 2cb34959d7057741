from hypothesis import given
from hypothesis import strategies as st

from onocap.text.caption_parser import NONE, parse_change_labels
from onocap.text.delexicalization import count_word_slots, fill_template, parse_caption
from onocap.text.kana import to_kana, to_phonemes, to_romaji
from onocap.text.templates import CHANGES, render_caption

SYLLABLES = ["ブー", "カン", "ピョ", "シャー", "ニュ", "ノ", "トッ"]
WORDS = st.lists(st.sampled_from(SYLLABLES), min_size=1, max_size=4).map("".join).map(to_phonemes)
FRAGMENTS = [
    *('"buun"', '"louder"', "「ブーン」", "カン", "WORD", "ワード", "ｶﾞ", "ぶーんという", "ﬁ", "İ"),
    *("louder", "not", "pitch", "changed to", "periodic", "no change", "and", "音が消えた"),
    *'"“”@＠ .,。\n',
]


@given(st.sampled_from(CHANGES), WORDS, WORDS, st.sampled_from([to_kana, to_romaji]))
def test_parse_caption_and_fill_template_round_trip(change, word, new_word, render):
    text = render_caption(change, render(word), render(new_word))
    parsed = parse_caption(text)
    assert [label.change for label in parsed.labels] == [change]
    assert len(parsed.words) == count_word_slots(change)
    assert fill_template(parsed.template, parsed.words)[0] == text


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join) | st.text())
def test_parse_caption_returns_a_fillable_template_for_any_text(text):
    labels, words, template = parse_caption(text)
    assert {label.change for label in labels} <= {*CHANGES, NONE}
    if template is None:
        assert not words
    else:
        # Format 1 models store only the template, so the migration parses the change from it.
        changes = [label.change for label in parse_change_labels(template)]
        assert changes[:1] == [labels[0].change]
        assert len(fill_template(template, words)[1]) == len(words)
