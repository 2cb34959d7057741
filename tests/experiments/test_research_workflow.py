"""A researcher's workflow, by the documented commands alone."""

import csv
import os
import shutil
import subprocess
import sys

import pytest
from helpers import FREE_TEXT, TINY_CAPTIONER, read_metrics, run_process, write_pairs

ENCODER_SOURCE = """\
from torch import nn

from onocap.models.encoders.base import PairEncoder


class PeakEncoder(PairEncoder):
    def __init__(self, bands: int = 64, width: int = 16):
        super().__init__(width)
        self.projection = nn.Linear(bands, width)

    def forward(self, clips):
        return self.join(self.projection(clips.features.amax(dim=2, keepdim=True)), None)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_free_text_manifest_is_fine_tuned_swept_and_tabulated(tmp_path, feature_cache):
    def run_onocap(*arguments):
        environment = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        command = "-c", "from onocap.cli import main; main()"
        run_process(*command, *arguments, cache=feature_cache.parent, env=environment)

    (tmp_path / "my_module.py").write_text(ENCODER_SOURCE)
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder/mine.yaml").write_text("_target_: my_module.PeakEncoder\nwidth: 16\n")
    parent, sweep, tables = (tmp_path / name for name in ("parent", "sweep", "tables"))
    common = "--config-dir", tmp_path, "encoder=mine", "metrics=fast", "logger=[]"
    run_onocap("train", *common, *TINY_CAPTIONER, f"output_dir={parent}")
    data = write_pairs(tmp_path, "caption", FREE_TEXT, 27)
    schedule = "trainer.max_epochs=10", "schedule.learning_rate=0.02"
    swept = "seed=0,1", "freeze_encoder=false,true"
    run_onocap(
        "train",
        "-m",
        *common,
        *data,
        f"init_from={parent}",
        *schedule,
        *swept,
        f"output_dir={sweep}",
    )
    run_onocap("compare", sweep, "--out", tables)

    reports = [read_metrics(sweep / str(index)) for index in range(4)]
    assert {report["run"]["parent"]["path"] for report in reports} == {str(parent)}
    with (tables / "comparison.csv").open(encoding="utf-8-sig") as file:
        rows = {row["freeze_encoder"].lower(): row for row in csv.DictReader(file)}
    assert {key: row["seeds"] for key, row in rows.items()} == {"false": "2", "true": "2"}
    mean = (reports[0]["test"]["cider"] + reports[2]["test"]["cider"]) / 2
    assert float(rows["false"]["cider"]) == pytest.approx(mean)
    assert r"\pm" in (tables / "comparison.tex").read_text()
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    document += r"\input{comparison}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", document], cwd=tables, check=True)
