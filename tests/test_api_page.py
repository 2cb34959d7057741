import re
import sys

import pytest
from helpers import ROOT

import onocap

PAGE = (ROOT / "docs/api.md").read_text("utf-8")


def test_page_lists_every_public_name():
    assert [name for name in onocap.__all__ if not re.search(rf"`{name}[(`]", PAGE)] == []


@pytest.mark.slow
@pytest.mark.usefixtures("feature_cache")
def test_examples_run_in_order(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("my_module", None))
    namespace = {}
    for code in re.findall(r"```(?:python|yaml)\n(.*?)```", PAGE, re.DOTALL):
        if filename := re.match(r"# (\S+)\n", code):
            (path := tmp_path / filename[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
        else:
            exec(code, namespace)
    normal, changed = namespace["results"]
    assert normal.change_score < changed.change_score
    assert namespace["word"].kana
    assert [row["seeds"] for row in namespace["table"].rows] == [2]
    assert type(namespace["model"].encoder).__name__ == "MyEncoder"
    assert (tmp_path / "tables/comparison.tex").is_file()
