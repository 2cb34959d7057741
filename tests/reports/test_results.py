import csv
import re

from onocap.metrics import score
from onocap.reports.results import Cell, ResultsTable
from onocap.reports.tables import Table
from onocap.reports.terminal import print_run
from onocap.runs.results import CONTROLS, ScoredRun


def create_run():
    references = ["A hum appeared.", "It stopped.", "It stopped.", "Odd.", "Hard to say."]
    result = score(["add a hum"] * 5, references, "change_f1")
    report = {
        "test": result.scores,
        "controls": dict.fromkeys(CONTROLS, result.scores),
        "intervals": {"test": result.intervals},
        "data": {"description": "five captions"},
        **{key: {} for key in ("run", "missing", "not_applicable")},
    }
    return ScoredRun(report, result)


def test_print_run_shows_the_coverage_beside_the_score(capsys):
    print_run(create_run())
    assert re.search(r"change_f1 +0.333 +60.0%", capsys.readouterr().out)


def test_results_table_shows_the_coverage_in_every_table(tmp_path):
    cells = {("a",): Cell([create_run()]), ("b",): Cell([create_run()]), ("failed",): Cell()}
    paper = Table("Paper", ["model"], [])
    ResultsTable("Scores", ["model"], ["change_f1"], cells).write(tmp_path / "t", paper)
    assert "0.333 (60.0%)" in (tmp_path / "t.md").read_text()
    assert r"0.333 (60.0\%)" in (tmp_path / "t.tex").read_text()
    columns = {"t": "change_f1_coverage", "t_controls": "change_f1_coverage", "t_tests": "coverage"}
    for name, column in columns.items():
        rows = csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())
        assert next(rows)[column] == "0.6"
