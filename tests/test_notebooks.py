import re

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient


@pytest.mark.slow
@pytest.mark.parametrize("name", ["change_captioning", "onomatopoeia"])
def test_notebook_runs_and_displays_scores_and_figures(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ONOCAP_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # the run is written to runs/
    text = (ROOT / f"notebooks/{name}.ipynb").read_text("utf-8")
    assert not re.search(r"(from|import) onocap\.", text)  # only public names
    for key, value in ("data.size", 60), ("trainer.max_epochs", 2):  # shorten the training
        text, count = re.subn(rf"{key}=\d+", f"{key}={value}", text, count=1)
        assert count == 1
    notebook = NotebookClient(nbformat.reads(text, 4), timeout=900).execute()
    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("shuffled_audio" in data.get("text/plain", "") for data in outputs)
    assert sum("image/png" in data for data in outputs) == 2
