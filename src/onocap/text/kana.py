"""Conversion of onomatopoeia between kana, romaji and phonemes, the canonical form.

Phonemes use the notation of the public label sets: `N` is ン, `q` is ッ, and each `:` is one ー.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product

from onocap.errors import InputError

Phonemes = tuple[str, ...]

# Part of the phonetic metrics' signature: the revision of RWCP-SSD-Onomatopoeia's
# katakana2accphrase.csv that the kana rules follow, and the version of the rules in this file.
PHONEME_TABLE_VERSION = "rwcp-babbd8a-v2"

VOWELS = ("a", "i", "u", "e", "o")
_SMALL_VOWELS = dict(zip(VOWELS, "ァィゥェォ", strict=True))

# A consonant's syllables in the order of VOWELS; "_" where no kana exists.
_KANA_ROWS = {
    "": "ア イ ウ エ オ",
    "k": "カ キ ク ケ コ",
    "g": "ガ ギ グ ゲ ゴ",
    "s": "サ スィ ス セ ソ",
    "z": "ザ ズィ ズ ゼ ゾ",
    "t": "タ ティ トゥ テ ト",
    "d": "ダ ディ ドゥ デ ド",
    "n": "ナ ニ ヌ ネ ノ",
    "h": "ハ ヒ _ ヘ ホ",
    "b": "バ ビ ブ ベ ボ",
    "p": "パ ピ プ ペ ポ",
    "m": "マ ミ ム メ モ",
    "y": "ヤ _ ユ _ ヨ",
    "r": "ラ リ ル レ ロ",
    "w": "ワ ウィ _ ウェ ウォ",
    "f": "ファ フィ フ フェ フォ",
    "ts": "ツァ ツィ ツ ツェ ツォ",
    "sh": "シャ シ シュ シェ ショ",
    "ch": "チャ チ チュ チェ チョ",
    "j": "ジャ ジ ジュ ジェ ジョ",
}
# A palatal consonant is one of these kana, usually the first, and a small ャ, ュ or ョ.
_PALATALS = {
    "ky": "キク",
    "gy": "ギグ",
    "zy": "ズ",
    "ty": "テト",
    "dy": "デド",
    "ny": "ニヌ",
    "hy": "ヒフ",
    "by": "ビ",
    "py": "ピプ",
    "my": "ミム",
    "ry": "リル",
}
CONSONANTS = tuple(consonant for consonant in [*_KANA_ROWS, *_PALATALS] if consonant)

# Other spellings of one syllable. They take precedence over the rules that build the table.
_IRREGULAR_SYLLABLES = {
    **{"イャ": "y a", "ズェ": "z e", "ズォ": "z o", "ブュ": "by u", "ヅゥ": "d u:"},
    **{"ヴゥ": "b u u", "ヴュ": "b u y u", "ヮァ": "w a a"},
    **{"アァ": "a a", "イィ": "i i", "エェ": "e e"},
}

# Kana with the same pronunciation as another. The label sets have no `v`.
_HOMOPHONES = str.maketrans(
    dict(zip("ヂヅヰヱヲヴヵヶヮヷヸヹヺ", "ジズイエオブカケワバビベボ", strict=True))
    | dict(zip("ㇰㇱㇲㇳㇴㇵㇶㇷㇸㇹㇺㇻㇼㇽㇾㇿ", "クシストヌハヒフヘホムラリルレロ", strict=True))
)
_LENGTH_MARKS = str.maketrans(dict.fromkeys("~〜〰-‐‑–—―−─", "ー"))
_HIRAGANA = [*range(ord("ぁ"), ord("ゖ") + 1), ord("ゝ"), ord("ゞ")]
_TO_KATAKANA = {code: code + ord("ア") - ord("あ") for code in _HIRAGANA}
_VOICING_MARK = "\u3099"
_PAUSE = "sp"


def _build_syllable_table() -> dict[str, Phonemes]:
    table: dict[str, Phonemes] = {"ン": ("N",), "ッ": ("q",)}
    for consonant, row in _KANA_ROWS.items():
        for kana, vowel in zip(row.split(), VOWELS, strict=True):
            if kana != "_":
                table[kana] = (consonant, vowel) if consonant else (vowel,)
    for small, vowel in zip("ャュョ", "auo", strict=True):
        for consonant, stems in (_PALATALS | {"sh": "ス", "ch": "ツ"}).items():
            table |= {stem + small: (consonant, vowel) for stem in stems}
        table["ユ" + small] = ("y", vowel + ":")
    # A small kana that repeats a vowel lengthens it (メェ). Other small kana are full morae.
    for kana, (*onset, vowel) in list(table.items()):
        if len(kana) == 1 and vowel in VOWELS:
            table[kana + _SMALL_VOWELS[vowel]] = (*onset, vowel + ":")
    for small, full in zip("ァィゥェォャュョ", "アイウエオヤユヨ", strict=True):
        table[small] = table[full]
    table |= {kana: tuple(phonemes.split()) for kana, phonemes in _IRREGULAR_SYLLABLES.items()}
    return table


def _join_longest_first(options: Iterable[str]) -> str:
    return "|".join(sorted(options, key=len, reverse=True))


_PHONEMES_BY_KANA = _build_syllable_table()
_KANA_BY_PHONEMES = {phonemes: kana for kana, phonemes in reversed(_PHONEMES_BY_KANA.items())}
_KANA = re.compile(f"{_join_longest_first(_PHONEMES_BY_KANA)}|.", re.DOTALL)
_HOMOPHONE = re.compile("(?!ヅゥ|ヴ[ゥュ]|ヮァ).")
_PHONEME = re.compile(f"[aiueoNq]:*|{_join_longest_first(CONSONANTS)}")

# Romaji onset -> kana in the order of VOWELS, where the onset is not the phoneme of that kana:
# the spellings of Kunrei and of Japanese input methods (IME). Hepburn's di, du, dyu and wo take
# precedence over the IME's ヂ, ヅ, ヂュ and ヲ, which are homophones of ji, zu, ju and o.
_ROMAJI_ROWS = {
    "s": "_ シ _ _ _",
    "z": "_ ジ _ _ _",
    "t": "_ チ ツ _ _",
    "h": "_ _ フ _ _",
    "y": "_ イ _ イェ _",
    "w": "_ _ ウ _ _",
    "c": "カ シ ク セ コ",
    "l": "ラ リ ル レ ロ",
    "x": "ァ ィ ゥ ェ ォ",
    "xy": "ャ ィ ュ ェ ョ",
    "xt|xts": "_ _ ッ _ _",
    "xk": "ヵ _ _ ヶ _",
    "xw": "ヮ _ _ _ _",
    "wy": "_ ヰ _ ヱ _",
    "wh": "ウァ ウィ ウ ウェ ウォ",
    "hw": "ファ フィ _ フェ フォ",
    "v": "ヴァ ヴィ ヴ ヴェ ヴォ",
    "q": "クァ クィ ク クェ クォ",
    "t'": "_ ティ トゥ _ _",
    "d'": "_ ディ ドゥ _ _",
    "dy": "デャ ヂィ デュ ヂェ デョ",
}
# Romaji onset -> the kana that precedes a small ャ, ィ, ュ, ェ or ョ; and a small vowel.
_PALATAL_STEMS = {
    **{"sy": "シ", "zy|jy": "ジ", "ty|cy": "チ", "th|t'y": "テ", "dh|d'y": "デ", "fy|hwy": "フ"},
    **{"vy": "ヴ", "qy": "ク"},
    **{onset: _PALATALS[onset][0] for onset in ("ky", "gy", "ny", "hy", "by", "py", "my", "ry")},
}
_LABIAL_STEMS = {
    "kw|qw": "ク",
    "gw": "グ",
    "sw": "ス",
    "zw": "ズ",
    "tw": "ト",
    "dw": "ド",
    "fw": "フ",
}
# The syllables whose phonemes, written as letters, are the romaji of another syllable.
_ROMAJI_BY_SYLLABLE = {
    **{"si": "swi", "zi": "zwi", "ti": "thi", "tu": "twu"},
    **{f"ty{vowel}": f"th{vowel}" for vowel in "auo"},
    **{f"zy{vowel}": f"zuxy{vowel}" for vowel in "auo"},
}


def _build_romaji_table() -> dict[str, str]:
    table = {"".join(phonemes): kana for phonemes, kana in _KANA_BY_PHONEMES.items()}
    table = {key: kana for key, kana in table.items() if re.fullmatch("[^aiueo]*[aiueo]", key)}
    rows = {onsets: row.split() for onsets, row in _ROMAJI_ROWS.items()}
    for stems, smalls in (_PALATAL_STEMS, "ャィュェョ"), (_LABIAL_STEMS, "ァィゥェォ"):
        rows |= {onsets: [stem + small for small in smalls] for onsets, stem in stems.items()}
    for onsets, row in rows.items():
        for onset, (vowel, kana) in product(onsets.split("|"), zip(VOWELS, row, strict=True)):
            if kana != "_":
                table[onset + vowel] = kana
    return table


_KANA_BY_ROMAJI = _build_romaji_table()
_ROMAJI = re.compile(
    r"(?P<length>(?<=([aiueo]))\2|ー)"
    r"|(?P<nasal>N|m(?=[bpm]))"
    r"|(?P<stop>(?<=[aiueoNqー])q|q(?![wy]?[aiueo])|t$|t(?=ch)|c(?=k)"
    r"|([a-z])(?=\5))"
    f"|(?P<syllable>{_join_longest_first(_KANA_BY_ROMAJI)})"
    f"|(?P<consonant>{_join_longest_first(CONSONANTS)}|[clv])"
)
# The letters of English onomatopoeia that Japanese lacks, where no vowel follows.
_FOREIGN_CONSONANTS = {"c": "k", "l": "r", "v": "b"}


def is_phoneme(token: str) -> bool:
    return _PHONEME.fullmatch(token) is not None


def has_kana(text: str) -> bool:
    return re.search("[ぁ-ゖァ-ヺｦ-ｯｱ-ﾝ]", text) is not None


def is_romaji(text: str) -> bool:
    """Return whether `text` is in Latin letters, and every consonant is part of a syllable."""
    is_latin = re.fullmatch("[A-Za-zĀ-ūÂ-û][A-Za-zĀ-ūÂ-û'’:~ー -]*[.!]*", text.strip())
    try:
        return bool(is_latin) and " " not in _transliterate_romaji(text)
    except InputError:
        return False


def to_phonemes(word: str) -> Phonemes:
    """Parse kana of any form, or space-separated phonemes. Pauses are dropped."""
    text = unicodedata.normalize("NFKC", word).replace(_PAUSE, " ")
    return _parse_kana(text, word) if has_kana(text) else _parse_phonemes(text, word)


def from_romaji(word: str) -> Phonemes:
    """Parse Hepburn, Kunrei or IME romaji. Any word in Latin letters, such as "buzz", is valid."""
    phonemes: list[str] = []
    for index, part in enumerate(re.split("([a-z]+) ", _transliterate_romaji(word))):
        phonemes += [part] if index % 2 else _parse_kana(part, word)
    return tuple(phonemes)


def romaji_to_kana(word: str) -> str:
    """Return the katakana that an IME gives for `word`, approximating isolated consonants."""
    return re.sub("([a-z]+) ", lambda match: to_kana([match[1]]), _transliterate_romaji(word))


def to_kana(phonemes: Sequence[str]) -> str:
    """Return katakana, approximating isolated consonants and syllables that have no kana."""
    kana, onset = "", ""
    for phoneme in phonemes:
        base = phoneme.rstrip(":")
        if onset and base in VOWELS:
            approximation = _consonant_to_kana(onset) + _SMALL_VOWELS[base]
            kana += _KANA_BY_PHONEMES.get((onset, base), approximation)
        else:
            kana += _consonant_to_kana(onset) + _KANA_BY_PHONEMES.get((base,), "")
        kana += "ー" * phoneme.count(":")
        onset = base if base in CONSONANTS else ""
    return kana + _consonant_to_kana(onset)


def to_romaji(phonemes: Sequence[str]) -> str:
    """Return Hepburn romaji in lower-case ASCII letters, which no tokenizer splits.

    A long vowel is doubled. `q` doubles the next consonant, and stays "q" where it cannot.
    """
    letters = []
    for phoneme, following in zip(phonemes, [*phonemes[1:], ""], strict=False):
        base, length = phoneme.rstrip(":"), phoneme.count(":")
        if phoneme == "q" and following in CONSONANTS and following[0] not in "nm":
            base = following[0]
        elif syllable := _ROMAJI_BY_SYLLABLE.get(phoneme + following.rstrip(":")):
            base = syllable[:-1]
        if base == "N":  # "nn" is one ン, so each ー adds two letters
            is_ambiguous = following.startswith((*VOWELS, "y", "N", *("n" * bool(length))))
            letters.append("n" + "nn" * length + "x" * is_ambiguous)
        else:
            letters.append(base * (1 + length))
    return "".join(letters)


def _transliterate_romaji(word: str) -> str:
    """Return katakana, in which an isolated consonant stays a phoneme, followed by a space."""
    kana_by_group = {"length": "ー", "nasal": "ン", "stop": "ッ"}
    parts = []
    for match in _ROMAJI.finditer(_normalize_romaji(word)):
        if match["consonant"]:
            parts.append(_FOREIGN_CONSONANTS.get(match[0], match[0]) + " ")
        else:
            parts.append(kana_by_group.get(match.lastgroup or "") or _KANA_BY_ROMAJI[match[0]])
    return "".join(parts)


def _normalize_romaji(word: str) -> str:
    """Resolve the spellings that depend on the whole word; N is ン and x starts a small kana."""
    text = unicodedata.normalize("NFKD", word).lower().translate(_LENGTH_MARKS).replace("’", "'")
    for character in text:
        if not ("a" <= character <= "z" or character == "ー" or _is_silent(character)):
            raise _make_parse_error(character, word)
    text = re.sub("[^a-z'ー:\u0302\u0304]+", " ", text).strip()
    # A hyphen is ー, except in "gata-gata", "kon-kon" and "ding-dong".
    if "ー" not in word and re.fullmatch(r"([a-z]{4,})(ー\1)+", text):
        text = text.replace("ー", " ")
    text = re.sub("(?<=[aiueoー]n)ー(?=[a-z])|(?<![aiueonqー])ー", " ", text)
    text = re.sub("[:\u0302\u0304]", "ー", text)  # ô and ō
    # An IME has l for x. An l at the start or beside a consonant marks an English word.
    text = re.sub("l(?=ts?u|y[aiueo]|wa|k[ae])", "x", text)
    if not re.search("(?<![aiueoー])l|l(?![aiueo])", text):
        text = text.replace("l", "x")
    # "konna" is コンナ in Hepburn, but a word that doubles n elsewhere has "nn" for every ン.
    is_doubled = re.search("(?<!n)(nn(?![naiueoy])|nnn[aiueoy])", text) is not None
    text = re.sub("(?<!n)xn", "N", text)
    return re.sub("(n+)(x(?=[aiueon]|y[aiueo]))?", partial(_parse_nasals, is_doubled), text)


def _parse_nasals(is_doubled: bool, match: re.Match[str]) -> str:
    """Parse consecutive n's. A following x stands for the apostrophe of kin'en."""
    count = len(match[1])
    has_onset = not match[2] and re.compile("y?[aiueo]").match(match.string, match.end())
    if has_onset and (count % 2 or not is_doubled):
        return "N" * (count // 2) + "n"
    return "N" + "ー" * (count // 2) if count % 2 else "N" * (count // 2)


def normalize_kana(text: str) -> str:
    """Return `text` in full-width katakana with the same spelling, and repeat marks expanded."""
    # NFKC leaves a space before a free-standing voicing mark; without it the mark joins its kana.
    text = "".join(unicodedata.normalize("NFKC", text).split()).translate(_TO_KATAKANA)
    text = re.sub("(.)ヽ", r"\1\1", text)
    text = unicodedata.normalize("NFC", re.sub("(.)ヾ", rf"\1\1{_VOICING_MARK}", text))
    return text.translate(_LENGTH_MARKS)


def _parse_kana(text: str, word: str) -> Phonemes:
    phonemes: list[str] = []
    text = _HOMOPHONE.sub(lambda match: match[0].translate(_HOMOPHONES), normalize_kana(text))
    for kana in _KANA.findall(text):
        if kana in _PHONEMES_BY_KANA:
            phonemes += _PHONEMES_BY_KANA[kana]
        elif kana == "ー":
            phonemes[-1:] = [last + ":" for last in phonemes[-1:]]
        elif not _is_silent(kana):
            raise _make_parse_error(kana, word)
    return tuple(phonemes)


def _parse_phonemes(text: str, word: str) -> Phonemes:
    # Miyazaki et al. print シャ as "s y a" and チ as "c h i".
    text = re.sub(r"\b(s ?y)\b", "sh", " ".join(text.split())).replace("c h", "ch")
    text = re.sub(r"\b([kgztdnhbpmr]) y\b", r"\1y", text)
    if unmatched := _PHONEME.sub("", text).strip():
        raise _make_parse_error(unmatched[0], word)
    # Tolerate a few missing spaces, but do not accept romaji as phonemes.
    tokens = text.split()
    if 2 * sum(map(is_phoneme, tokens)) <= len(tokens) and tokens:
        raise InputError(f"cannot read {word!r}: expected kana, or phonemes separated by spaces")
    return tuple(_PHONEME.findall(text))


def _consonant_to_kana(consonant: str) -> str:
    """Return the kana for a consonant without a vowel, as in loanwords."""
    candidates = (_KANA_BY_PHONEMES.get((consonant, vowel), "") for vowel in "uoa")
    return min(filter(None, candidates), key=len) if consonant else ""


def _is_silent(character: str) -> bool:
    """Return whether `character` is punctuation, a symbol, whitespace or a combining mark."""
    category = unicodedata.category(character)
    return character != "\ufffd" and (category[0] in "PSZM" or character.isspace())


def _make_parse_error(character: str, word: str) -> InputError:
    return InputError(f"cannot read {character!r} (U+{ord(character):04X}) in the word {word!r}")
