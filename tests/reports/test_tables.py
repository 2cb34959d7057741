import csv
import re
import shutil
import subprocess

import pytest

from onocap.data.curation.vocabulary_constraints import collect_vocabulary
from onocap.metrics import Comparison
from onocap.reports.results import is_significantly_best
from onocap.reports.tables import Bold, Table

TEXTS = ["=1+1", r"\input{x} 5% & #_^~$", "[a]|<b>*c*\nd", "ブーン"]
TABLE = Table("a_b", ["text", "number"], [[text, -0.5] for text in TEXTS] + [[Bold("x"), None]])


def test_table_escapes_text_in_every_format():
    rows = list(csv.reader(TABLE.to_csv().splitlines(keepends=True)))
    assert rows[1:5] == [["'=1+1", "-0.5"], *([text, "-0.5"] for text in TEXTS[1:])]
    assert r"| \[a\]\|\<b\>\*c\* d | -0.500 |" in TABLE.to_markdown()
    assert r"\input" not in TABLE.to_latex()
    assert r"\textbf{x}" in TABLE.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs,graphicx", "booktabs,graphicx,CJKutf8"])
def test_latex_compiles_with_special_characters_and_names(tmp_path, packages):
    if "CJKutf8" in packages and subprocess.call(["kpsewhich", "udmj75.tfm"]):
        pytest.skip("needs the Japanese fonts of CJKutf8")
    names = [Bold("田中"), "髙橋ｻｸﾗ", "José Müller-Łęcka", "김🙂\x7f"]
    latex = TABLE.to_latex() + Table("回答.csv", names, []).to_latex()
    assert r"Jos\'{e} M\"{u}ller" in latex
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\showoutput\begin{{document}}"
    (tmp_path / "t.tex").write_text(preamble + latex + r"\end{document}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True)
    log = (tmp_path / "t.log").read_text(encoding="latin-1")
    assert "Missing character" not in log
    # The log lists each glyph's subfont, whose name has the high byte of the code point.
    subfonts = {f"{ord(character) >> 8:02x}" for character in "ブ田中高橋サ回答"}
    actual = set(re.findall(r"C70/min/\w+/n/[\d.]+/(\w\w) ", log))
    assert actual == (subfonts if "CJKutf8" in packages else set())


def test_is_significantly_best_requires_beating_every_system():
    def make_tests(metric, p):
        return [
            Comparison(metric, "a", "b", 0.2, 0, 0.01),
            Comparison(metric, "c", "a", -0.1, 0, p),
        ]

    tests = make_tests("cider", 0.01)
    assert [name for name in "abc" if is_significantly_best(name, "cider", tests)] == ["a"]
    assert not is_significantly_best("a", "cider", make_tests("cider", 0.06))
    assert not is_significantly_best("a", "mper", make_tests("mper", 0.01))
    assert is_significantly_best("b", "mper", make_tests("mper", 0.01)[:1])
    assert not is_significantly_best("a", "cider", [])


def test_count_vocabulary_separates_onomatopoeia():
    words = collect_vocabulary({'The "buun" sound, the "the" sound.', "A ブーン sound"})
    assert words == ({"buun", "the", "ブーン"}, {"the", "sound", "a"})
