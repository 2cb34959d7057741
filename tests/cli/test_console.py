import json
import subprocess

from helpers import start_process

PRINT_JSON_SCRIPT = (
    "from onocap.cli.console import print_json, report_errors\n"
    "with report_errors(): print_json(['\\u30d6', '\\udc89.wav'])"
)


def test_print_json_writes_utf8_and_surrogates_in_any_locale(tmp_path):
    options = {"env": {"PYTHONIOENCODING": "cp1252"}, "stdout": subprocess.PIPE}
    output, _ = start_process(
        "-c", PRINT_JSON_SCRIPT, cache=tmp_path, encoding="utf-8", **options
    ).communicate()
    assert json.loads(output) == ["ブ", "\udc89.wav"]


def test_closed_stdout_causes_no_traceback(tmp_path):
    row = json.dumps({"candidate": "ブン", "references": ["ブーン"]}) + "\n"
    (tmp_path / "words.jsonl").write_text(row * 3)
    command = "-c", "from onocap.cli import main; main()", "score", tmp_path / "words.jsonl"
    with start_process(
        *command, cache=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == ""
