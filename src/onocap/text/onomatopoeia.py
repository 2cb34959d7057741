"""Extraction of onomatopoeia from captions."""

import re
from collections.abc import Iterable

from onocap.text.kana import (
    Phonemes,
    from_romaji,
    has_kana,
    is_phoneme,
    normalize_kana,
    romaji_to_kana,
    to_kana,
    to_phonemes,
)

_QUOTED = r'["“”„＂「『]\s*+(?P<quoted>[^"“”„＂「『」』]*?)[\s.,]*+["“”＂」』]'
_KATAKANA = "[ァ-ヺｦ-ｯｱ-ﾝ][ァ-ヺーヽヾｦ-ﾟ゙-゜〜～]*"
_KANA = "[ぁ-ゖァ-ヺｦ-ｯｱ-ﾝ][ぁ-ゖ゙-ゞァ-ヺーヽヾｦ-ﾟ〜～]*"
# In a Japanese sentence hiragana are function words, except before a quotative such as "という".
_HIRAGANA_ONOMATOPOEIA = "(?:^|(?<=[、。 ])|(?<=から))[ぁ-ゖー]{2,}?(?=という|と鳴|とした)"
_LOANWORDS = {
    *("ピッチ", "リズム", "テンポ", "ノイズ", "ボリューム", "スピード", "トーン", "レベル"),
    *("モーター", "モータ", "ファン", "バルブ", "ポンプ", "ベアリング", "ギア", "スライダー"),
}


def find_onomatopoeia(caption: str, known_words: Iterable[str] = ()) -> list[str]:
    """Return double-quoted words, kana sequences and `known_words`, in caption order."""
    return [word for word, _ in locate_onomatopoeia(caption, known_words)]


def locate_onomatopoeia(caption: str, known_words: Iterable[str] = ()) -> list[tuple[str, slice]]:
    """Return each onomatopoeia and its span in `caption`, including any quotes."""
    known_words = sorted(filter(None, known_words), key=len, reverse=True)
    is_japanese = re.search("[\u3400-\u9fff]|[がはに](な[いしっ]|あり)", caption)
    patterns = [
        _QUOTED,
        *(f"(?<![a-z]){re.escape(word)}(?![a-z])" for word in known_words if not has_kana(word)),
        *(f"{re.escape(word)}(?![ァ-ヺー])" for word in known_words if has_kana(word)),
        *([_KATAKANA, _HIRAGANA_ONOMATOPOEIA] if is_japanese else [_KANA]),
    ]
    matches = []
    for match in re.finditer("|".join(patterns), caption, re.IGNORECASE):
        word = match[0] if match["quoted"] is None else match["quoted"]
        if any(map(str.isalpha, word)) and (match[0] not in _LOANWORDS or word in known_words):
            matches.append((word, slice(*match.span())))
    return matches


def pronounce(word: str) -> Phonemes:
    """Return the phonemes of a word in kana, space-separated phonemes or romaji."""
    if has_kana(word) or is_phoneme_sequence(word):
        return to_phonemes(word)
    # "ko:N" is phonemes without spaces; parsing it as romaji gives the same result.
    return from_romaji(word)


def to_katakana(word: str) -> str:
    """Return katakana, preserving the spellings that phonemes merge, such as ヴ and ブ."""
    phonemes = pronounce(word)  # raises InputError if `word` is unreadable
    if not has_kana(word) and is_phoneme_sequence(word):
        return to_kana(phonemes)
    kana = normalize_kana(word) if has_kana(word) else romaji_to_kana(word)
    return re.sub("[^ァ-ヺー]", "", kana).lstrip("ー")


def is_phoneme_sequence(word: str) -> bool:
    tokens = word.split()
    return len(tokens) > 1 and 2 * sum(map(is_phoneme, tokens)) > len(tokens)
