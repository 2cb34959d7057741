import pytest

from onocap.labelling.input_validation import validate_caption, validate_word
from onocap.text.caption_parser import parse_change_labels
from onocap.text.templates import CHANGES


@pytest.mark.parametrize("raw_input", ["ギューン", "ぎゅ〜ん！", "ｷﾞｭｰﾝ", "gyuun", "gy u: N"])
def test_validate_word_normalizes_spelling_variants(raw_input):
    result = validate_word(raw_input, strict=True)
    assert (result.get_valid_text(), result.phonemes) == ("ギューン", "gy u: N")


@pytest.mark.parametrize(
    ("raw_input", "expected"),
    [
        ("ゔぃーん", "ヴィーン"),
        ("ﾌｭｰ!", "フュー"),
        ("vann", "ヴァン"),
        ("メェ", "メェ"),
        ("ヂヽ", "ヂヂ"),
    ],
)
def test_validate_word_keeps_the_spelling(raw_input, expected):
    assert validate_word(raw_input, strict=True).get_valid_text() == expected


@pytest.mark.parametrize(
    ("raw_input", "expected"),
    [
        *[("kokekokko-", "kokekokkoo"), ("Zyaa", "jaa"), ("konnkonn", "konkon")],
        *[("ゔぃーん", "ヴィーン"), ("fyu-", "フュー")],
        *((word, word) for word in ("ding-dong", "cuckoo", "toot", "vroom", "hum")),
    ],
)
def test_validate_caption_converts_romaji_to_hepburn_and_keeps_other_spellings(raw_input, expected):
    result = validate_caption([{}] * 9 + [{"change": "appeared", "word": raw_input}])
    assert result.get_valid_text() == f'A "{expected}" sound appeared.'


@pytest.mark.parametrize("raw_input", ["ンカ", "ピーー", "ピー↑", "krak"])
def test_validate_word_reports_rule_violations_as_errors_only_if_strict(raw_input):
    strict, lenient = validate_word(raw_input, strict=True), validate_word(raw_input, strict=False)
    assert strict.errors
    assert (lenient.errors, lenient.warnings) == ([], strict.errors)


@pytest.mark.parametrize("raw_input", ["", "！", "音", "カ\0", "\ud800", "カ" * 61, None, 7])
def test_validate_word_rejects_invalid_input_even_if_lenient(raw_input):
    assert validate_word(raw_input, strict=False).errors


@pytest.mark.parametrize("change", CHANGES)
def test_validate_caption_output_parses_to_the_selected_change(change):
    result = validate_caption([{"change": change, "word": "ブーン", "new_word": "Buzz"}])
    labels = parse_change_labels(result.get_valid_text())
    assert [(label.change, label.word) for label in labels] == [(change, "buun")]
    assert not result.warnings


def test_validate_caption_joins_sentences_and_warns_on_free_text():
    rows = [{"change": "louder", "word": "Buzz"}, {}, {"change": "own", "sentence": " It is\nodd"}]
    result = validate_caption(rows)
    assert result.get_valid_text() == 'The "buzz" sound became louder. It is odd.'
    assert len(result.warnings) == 2


@pytest.mark.parametrize(
    "rows",
    [
        None,
        ["none"],
        [{}],
        [{"change": "redder"}],
        [{"change": "louder"}],
        [{"change": "changed", "word": "kan"}],
        [{"change": "own", "sentence": "..."}],
        [{"change": "none"}, {"change": "louder", "word": "kan"}],
    ],
)
def test_validate_caption_rejects_invalid_rows(rows):
    assert validate_caption(rows).errors
