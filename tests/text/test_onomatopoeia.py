import pytest

from onocap.text.onomatopoeia import find_onomatopoeia, pronounce


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ('The "buun" sound changed to a "kan kan" sound.', ["buun", "kan kan"]),
        ("It goes “gagaga.”", ["gagaga"]),
        ("A ブーン and a かんかん appeared, then ﾋﾟｰ.", ["ブーン", "かんかん", "ﾋﾟｰ"]),
        ("「ぶーん」という音がカンカンに変わった。", ["ぶーん", "カンカン"]),
        ("がたがたという音のピッチが高くなった。", ["がたがた"]),
        ("変化はなかった。", []),
        ("The fan's hum isn't \"\" there.", []),
    ],
)
def test_find_onomatopoeia_finds_quoted_words_and_kana(caption, words):
    assert find_onomatopoeia(caption) == words


def test_find_onomatopoeia_matches_known_words_at_word_boundaries():
    caption = 'Gaga and gagaga, "gaga" but not gagarin'
    assert find_onomatopoeia(caption, ["gaga", "gagaga"]) == ["Gaga", "gagaga", "gaga"]


@pytest.mark.parametrize("word", ["コーン", "koon", "k o: N", "ko:N"])
def test_pronounce_is_independent_of_the_notation(word):
    assert pronounce(word) == ("k", "o:", "N")
