"""Japanese word segmentation."""

import re
import sys
import unicodedata
from bisect import bisect_left
from contextlib import redirect_stdout
from itertools import accumulate, pairwise
from types import ModuleType

from onocap.errors import InputError
from onocap.text.kana import has_kana

_KANJI = re.compile("[々\u3400-\u9fff]")
# Open JTalk has a fixed-size buffer, so a chunk has at most 500 characters.
_JAPANESE_CHUNK = re.compile("([々ぁ-ゟァ-ヺー-ヾ\u3400-\u9fffｦ-ﾟ]{1,500})")


def has_japanese(text: str) -> bool:
    return has_kana(text) or _KANJI.search(text) is not None


def split_words(text: str) -> list[str]:
    """Return words, punctuation and whitespace tokens whose concatenation equals `text`."""
    words: list[str] = []
    for index, part in enumerate(_JAPANESE_CHUNK.split(text)):
        words += _split_chunk(part) if index % 2 else re.findall(r"\w+|\s+|.", part)
    return words


def _split_chunk(chunk: str) -> list[str]:
    surfaces = [node["string"] for node in _import_pyopenjtalk().run_frontend(chunk)]
    # Open JTalk converts half-width kana to full width and composes voicing marks. Both preserve
    # the NFKD length, which therefore aligns its words with the input.
    ends = list(accumulate(map(_get_nfkd_length, chunk), initial=0))
    offsets = {bisect_left(ends, end) for end in accumulate(map(_get_nfkd_length, surfaces))}
    boundaries = sorted(offset for offset in offsets if 0 < offset < len(chunk))
    return [chunk[start:end] for start, end in pairwise([0, *boundaries, len(chunk)])]


def _get_nfkd_length(text: str) -> int:
    return len(unicodedata.normalize("NFKD", text))


def _import_pyopenjtalk() -> ModuleType:
    try:
        with redirect_stdout(sys.stderr):  # it prints warnings on import
            import pyopenjtalk
    except ImportError:
        command = "pip install 'onocap[ja]'"
        raise InputError(f"Japanese captions need the `ja` extra: {command}") from None
    return pyopenjtalk
