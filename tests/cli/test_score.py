import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from onocap.cli.compare import compare
from onocap.cli.score import score

HEADER = "id,caption_predicted,caption_1\n"


@pytest.fixture(autouse=True)
def prediction_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONOCAP_CACHE", str(tmp_path / "cache"))
    (tmp_path / "good.csv").write_text(f"{HEADER}1,a cat,a cat\n2,a dog,a dog\n")
    (tmp_path / "half.csv").write_text(f"{HEADER}2,a cow,a dog\n1,a cow,a cat\n")
    (tmp_path / "one item.csv").write_text(f"{HEADER}1,a cat,a cat\n")


def invoke_command(command, *arguments):
    result = CliRunner().invoke(command, arguments)
    rows = map(json.loads, result.stdout.splitlines()) if "--json" in arguments else ()
    return result, list(rows)


def test_score_prints_one_json_line_per_file():
    result, rows = invoke_command(
        score, "half.csv", "good.csv", "--metrics=rouge_l", "--json", "--per-item"
    )
    assert result.exit_code == 0
    assert [(row["file"], row["scores"]) for row in rows] == [
        ("half.csv", {"rouge_l": 0.5}),
        ("good.csv", {"rouge_l": 1}),
    ]
    assert list(rows[0]["per_item"]) == ["2", "1"]
    assert "tok:ptb" in rows[0]["signature"]


def test_score_prints_confidence_intervals():
    result, _ = invoke_command(score, "good.csv", "--metrics", "fast")
    assert "rouge_l     1.0000  [1.0000, 1.0000]" in result.stdout
    assert result.exit_code == 0


def test_score_reports_a_missing_metric_with_the_rerun_command():
    result, [row] = invoke_command(score, "one item.csv", "--metrics", "rouge_l,cider", "--json")
    assert (result.exit_code, row["scores"]) == (1, {"rouge_l": 1})
    assert "at least two items" in result.stderr
    assert "onocap score 'one item.csv' --metrics rouge_l,cider --json" in result.stderr


def test_score_continues_after_an_invalid_file():
    result, rows = invoke_command(score, "absent.csv", "good.csv", "--metrics", "rouge_l", "--json")
    assert (result.exit_code, [row["file"] for row in rows]) == (1, ["good.csv"])
    assert "absent.csv" in result.stderr


def test_compare_prints_a_paired_test_and_rejects_mismatched_ids():
    _, [row] = invoke_command(compare, "good.csv", "half.csv", "--metrics", "rouge_l", "--json")
    assert (row["first"], row["second"], row["difference"]) == ("good.csv", "half.csv", 0.5)
    assert row["adjusted_p"] == pytest.approx(0.5, abs=0.02)
    result, _ = invoke_command(compare, "good.csv", "one item.csv")
    assert "ids differ" in str(result.exception)


def test_score_and_compare_join_references_and_print_the_coverage(tmp_path):
    (tmp_path / "a.csv").write_text("file_name,caption_predicted\nb,It stopped.\na,add a hum\n")
    (tmp_path / "b.csv").write_text("file_name,caption_predicted\na,It stopped.\nb,add a hum\n")
    (tmp_path / "labels.csv").write_text("file_name,caption_1\na,A hum appeared.\nb,A hum.\n")
    options = ["--references", "labels.csv", "--metrics", "change_f1"]
    result, _ = invoke_command(score, "a.csv", *options)
    assert re.search(r"change_f1 +1.0000.* coverage 50.0%", result.stdout)
    result, _ = invoke_command(compare, "a.csv", "b.csv", *options)
    assert re.search(r"change_f1 .*\+1.0000.* coverage 50.0%", result.stdout)


def test_score_does_not_import_torch():
    code = (
        "import sys; from onocap.cli.score import score;"
        "score(['good.csv', '--metrics', 'fast'], standalone_mode=False);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")
