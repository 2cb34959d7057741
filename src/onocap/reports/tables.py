"""Rendering a table as CSV, Markdown and LaTeX, with the text of its cells escaped."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from onocap.storage import write_text
from onocap.tables import format_csv


class Bold(str):
    """A cell to emphasize."""


Value = str | int | float | None

_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, [ and * would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
}
# The non-ASCII characters without an accent that pdfLaTeX's default font encoding has.
_LATIN_CHARACTERS = "ßæÆœŒøØłŁı‘’“”–—…×°§"
# The combining accents that it has: no ogonek.
_LATIN_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327"
_LATEX_ACCENTS = dict(zip(_LATIN_ACCENTS, "`'^~=u.\"rHvdc", strict=True))
# Kanji variants that are common in names, and that the Japanese font of CJKutf8 lacks.
_KANJI_VARIANTS = str.maketrans("髙﨑德𠮷栁瀨", "高崎徳吉柳瀬")
# XeLaTeX, LuaLaTeX and upLaTeX use the document's Japanese font, and pdfLaTeX that of CJKutf8.
_JAPANESE_MACRO = r"""% For Japanese, pdfLaTeX needs \usepackage{CJKutf8}
\DeclareRobustCommand{\onocapjapanese}[2]{%
  \ifdefined\Umathchar#1\else\ifdefined\kanjiskip#1\else
  \ifdefined\CJK\begin{CJK}{UTF8}{min}#2\end{CJK}\else[needs CJKutf8]\fi\fi\fi}
"""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()

    def write(self, stem: Path) -> None:
        write_text(stem.with_suffix(".csv"), self.to_csv())
        write_document(stem, [self])

    def format_rows(self) -> list[list[str]]:
        return [[_format_cell(cell) for cell in row] for row in self.rows]

    def to_csv(self) -> str:
        """Keep full precision, and prefix text that a spreadsheet would evaluate with `'`."""
        return format_csv([self.header, *self.rows])

    def to_markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.format_rows()]
        lines = ["| " + " | ".join(map(_escape_markdown, row)) + " |" for row in rows]
        title, *notes = map(_escape_markdown, [self.title, *self.notes])
        return "\n\n".join([f"## {title}", "\n".join(lines), *notes]) + "\n"

    def to_latex(self) -> str:
        """Requires booktabs and graphicx. A table wider than the page is scaled down."""
        cells = [self.header, *self.format_rows()]
        header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in cells)
        lines = [
            r"\begin{table*}[htp]",
            r"\centering",
            rf"\caption{{{_escape_latex(self.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize {_escape_latex(' '.join(self.notes))}\par}}",
            r"\end{table*}",
        ]
        table = "\n".join(lines) + "\n"
        return _JAPANESE_MACRO + table if r"\onocapjapanese" in table else table


def write_document(stem: Path, tables: Sequence[Table]) -> None:
    """Write `tables` in sequence to `stem.md` and `stem.tex`."""
    write_text(stem.with_suffix(".md"), "\n".join(table.to_markdown() for table in tables))
    comment = "% Needs \\usepackage{booktabs,graphicx}\n"
    write_text(stem.with_suffix(".tex"), comment + "\n".join(table.to_latex() for table in tables))


def _format_cell(cell: Value) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else f"{cell:.3f}"


def _escape_markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def _escape_latex(text: str) -> str:
    escaped = ""
    for is_japanese, characters in groupby(_normalize_text(text), _is_japanese):
        if is_japanese:
            substring = "".join(characters)
            escaped += rf"\onocapjapanese{{{substring}}}{{{substring.translate(_KANJI_VARIANTS)}}}"
        else:
            escaped += "".join(map(_escape_latex_character, characters))
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped


def _normalize_text(text: str) -> str:
    """Collapse whitespace, compose accents, and normalize half-width and full-width forms."""
    text = re.sub("[\uff00-\uffef]+", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _is_japanese(character: str) -> bool:
    """Return whether the Japanese font, which covers the character sets of EUC-JP, has it."""
    is_cjk = character >= "\u3000"
    return is_cjk and bool(character.translate(_KANJI_VARIANTS).encode("euc_jp", "ignore"))


def _escape_latex_character(character: str) -> str:
    """Write a character that no font has as its code point."""
    if character in _LATEX_ESCAPES:
        return _LATEX_ESCAPES[character]
    if " " <= character <= "~" or character in _LATIN_CHARACTERS:
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(accents) == 1 and accents[0] in _LATEX_ACCENTS:
        return rf"\{_LATEX_ACCENTS[accents[0]]}{{{letter}}}"
    return f"U+{ord(character):04X}"
