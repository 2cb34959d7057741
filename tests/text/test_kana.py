import re
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onocap.errors import InputError
from onocap.text.kana import (
    CONSONANTS,
    VOWELS,
    from_romaji,
    has_kana,
    is_phoneme,
    romaji_to_kana,
    to_kana,
    to_phonemes,
    to_romaji,
)


@pytest.mark.parametrize(
    ("kana", "phonemes", "romaji"),
    [
        ("ブーン", "b u: N", "buun"),
        ("カチッ", "k a ch i q", "kachiq"),
        ("ガッチャン", "g a q ch a N", "gacchan"),
        ("シュッポ", "sh u q p o", "shuppo"),
        ("ギューーン", "gy u:: N", "gyuuun"),
        ("ファンティ", "f a N t i", "fanthi"),
        ("ツァジェウォ", "ts a j e w o", "tsajewo"),
        ("コンニャ", "k o N ny a", "konnya"),
        ("キンヤ", "k i N y a", "kinxya"),
        ("ンー", "N:", "nnn"),
        ("ンーナンン", "N: n a N N", "nnnxnanxn"),
        ("ットゥスィズィ", "q t u s i z i", "ttwuswizwi"),
        ("テュズャディドゥ", "ty u zy a d i d u", "thuzuxyadidu"),
    ],
)
def test_kana_phonemes_and_romaji_convert_to_each_other(kana, phonemes, romaji):
    expected = tuple(phonemes.split())
    assert to_phonemes(kana) == to_phonemes(phonemes) == from_romaji(romaji) == expected
    assert (to_kana(expected), to_romaji(expected)) == (kana, romaji)


@pytest.mark.parametrize(
    ("word", "phonemes"),
    [
        ("ははは", "h a h a h a"),
        ("ﾌﾞｰﾝ", "b u: N"),
        ("フ\u3099〜ン!!", "b u: N"),
        ("か゛・あ゛", "g a a"),
        ("かゝすゞ", "k a k a s u z u"),
        ("ぴぃ", "p i:"),
        ("ズォズェ", "z o z e"),
        ("アァーイィエェ", "a a: i i e e"),
        ("ウゥオォ", "u: o:"),
        ("ヴゥーヴァ", "b u u: b u a"),
        ("スャツョブュブャ", "sh a ch o by u b u y a"),
        ("クヮァㇽ", "k u w a a r u"),
        ("ヂヅヲ", "j i z u o"),
        ("ドンspドン", "d o N d o N"),
        ("s y a r a", "sh a r a"),
        ("sy a c h i k y u", "sh a ch i ky u"),
        ("d o Nsp g i:: sp q:", "d o N g i:: q:"),
        ("", ""),
    ],
)
def test_to_phonemes_normalizes_variant_forms(word, phonemes):
    assert to_phonemes(word) == tuple(phonemes.split())


@pytest.mark.parametrize(
    ("word", "phonemes"),
    [("Kōn", "k o: N"), ("ko:N", "k o: N"), ("pat", "p a q"), ("gatchan", "g a q ch a N")],
)
def test_from_romaji_normalizes_variant_forms(word, phonemes):
    assert from_romaji(word) == tuple(phonemes.split())


TYPED_WORDS = """
    kokekokko- コケコッコー  gatyan ガチャン  huu フー  zyaa ジャー  konnkonn コンコン
    barixtu バリッ  bariltu バリッ  bariltsu バリッ  katikati カチカチ  tuntun ツンツン
    sito シト  zirizirri ジリジッリ  syu-syu- シューシュー  jyuwa ジュワ  cyapo チャポ
    tyuntyunn チュンチュン  konnna コンナ  konna コンナ  annann アンアン  kin'en キンエン
    nyannnyann ニャンニャン  koxn コン  konnxtu コンッ  konxtu コンッ  bunn- ブンー  n- ンー
    fula ファ  huxa ファ  texi ティ  thinn ティン  dhinn ディン  dwunn ドゥン  doxun ドゥン
    t'i ティ  kixyu キュ  kilyu キュ  vi-n ヴィーン  fyu- フュー  whi-n ウィーン  kwa クァ
    qa クァ  gwa- グァー  sye シェ  tye チェ  ye イェ  hhu ッフ  ttya ッチャ  pi~ ピー
    ｐｉ－ ピー  piーpoー ピーポー  pi-po- ピーポー  pi-- ピーー  GATYAN ガチャン
    kon-kon コンコン  gata-gata ガタガタ  lalala ラララ  pompon ポンポン  do-n ドーン
"""


@pytest.mark.parametrize(("romaji", "kana"), re.findall(r"(\S+) (\S+)", TYPED_WORDS))
def test_romaji_is_parsed_as_typed_on_a_japanese_keyboard(romaji, kana):
    assert romaji_to_kana(romaji) == kana
    assert from_romaji(romaji) == to_phonemes(kana)


@pytest.mark.parametrize(
    ("word", "phonemes"),
    [("buzz", "b u q z"), ("clang", "k r a N g"), ("ding-dong", "d i N g d o N g")],
)
def test_from_romaji_keeps_the_isolated_consonants_of_english_words(word, phonemes):
    assert from_romaji(word) == tuple(phonemes.split())


def test_every_syllable_round_trips_through_romaji():
    for consonant, vowel in product(CONSONANTS, VOWELS):
        for prefix in ("", "カッ", "カン", "カンー"):
            phonemes = to_phonemes(prefix + to_kana([consonant, vowel]))
            if not {phonemes[-1], phonemes[-2]} <= {*VOWELS}:  # "ii" is a long vowel
                assert from_romaji(to_romaji(phonemes)) == phonemes


@pytest.mark.parametrize(
    ("word", "message"), [("ガ音", "'音'"), ("k a X", "'X'"), ("kan", "spaces")]
)
def test_to_phonemes_error_names_the_invalid_input(word, message):
    with pytest.raises(InputError, match=message):
        to_phonemes(word)


@given(st.lists(st.sampled_from([*CONSONANTS, *VOWELS, "N", "q", "a:", "i::", "N:", "q:"])))
def test_to_kana_and_to_romaji_accept_any_phonemes(phonemes):
    assert re.fullmatch("[ァ-ヺー]*", to_kana(phonemes))
    assert re.fullmatch("[a-z]*", to_romaji(phonemes))
    assert bool(to_kana(phonemes)) == bool(to_romaji(phonemes)) == bool(phonemes)


SYLLABLES = st.tuples(
    st.sampled_from(
        ["カ", "シ", "ツ", "ナ", "モ", "ヤ", "ニュ", "チャ", "ディ", "フォ", "ワ", "ピョ"]
    ),
    st.sampled_from(["", "ー", "ーー"]),
    st.sampled_from(["", "ン", "ッ", "ンッ", "ンア"]),
).map("".join)


@given(st.lists(SYLLABLES, min_size=1, max_size=5).map("".join))
def test_well_formed_words_round_trip(kana):
    phonemes = to_phonemes(kana)
    assert to_kana(phonemes) == kana
    assert from_romaji(to_romaji(phonemes)) == phonemes


@given(st.text() | st.text("カゃッンーｰﾞ゛ヾ aksyN:qx"))
def test_parsers_return_phonemes_or_raise_input_error(text):
    for parse in (to_phonemes, from_romaji):
        with suppress(InputError):
            assert all(map(is_phoneme, parse(text)))


def test_to_phonemes_parses_comic_onomatopoeia(real_data):
    lines = (real_data / "words" / "coo_words.tsv").read_text("utf-8").splitlines()[1:]
    counts = {word: int(count) for word, count in (line.split("\t") for line in lines)}
    words = list(filter(has_kana, counts))
    parsed_count = 0
    for word in words:
        with suppress(InputError):
            parsed_count += counts[word] * bool(to_phonemes(word))
    assert parsed_count / sum(counts[word] for word in words) >= 0.995
