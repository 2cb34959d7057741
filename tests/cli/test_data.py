import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import make_white_noise, parse_json_lines, write_audio

from onocap.cli.data import data


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index in range(17):
        write_audio(
            tmp_path / f"fan/{'normal' if index % 2 else 'abnormal'}/{index}.wav",
            make_white_noise(index, 0.1),
        )


def run_command(command, exit_code=0):
    result = CliRunner().invoke(data, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return parse_json_lines(result.stdout) if "--json" in command else result.stdout


def test_pair_split_and_check_commands_chain():
    assert "Not paired (1)" in run_command("pair fan --out pairs.csv")
    assert run_command("pair fan --out pairs.csv --force --json")[0]["pairs"] == 8
    problem, summary = run_command("check pairs.csv --json", exit_code=1)
    assert (problem["problem"], summary["recordings"]) == ("label", 16)
    manifest_path = Path("pairs.csv")
    manifest_path.write_text(manifest_path.read_text().replace(",,,,", ",,A buzz appeared.,,"))
    assert "train 6, test 2" in run_command("split pairs.csv --out sets/pairs.csv")
    assert run_command("split pairs.csv --out half.tsv --test 0.5 --json")[0]["words_in_the_way"]
    Path("words.txt").write_text("buzz")
    report = run_command("check sets/pairs.csv --sound-words words.txt")
    assert report.startswith("No problems.")
    assert report.splitlines()[-1].split() == ["stationary", "8", "1", "2", "3"]


def test_json_output_keeps_public_field_names():
    run_command("pair fan --out pairs.csv")
    (result,) = run_command("split pairs.csv --out split.csv --json")
    expected = "out items wanted balance words_in_the_way only_in_train proved_best"
    assert list(result) == expected.split()
    *_, summary = run_command("check split.csv --json", exit_code=1)
    expected = "problems items recordings seconds words words_in_the_way unrecognized_columns"
    assert list(summary) == expected.split()


def test_split_options_select_columns_and_audio_directory():
    run_command("pair fan --out lists/pairs.csv")
    options = "--by id --balance id --audio lists --json"
    (result,) = run_command(f"split lists/pairs.csv --out split.csv {options}")
    assert len(result["balance"]) == 8
    assert "../fan/normal/" in Path("split.csv").read_text()
    assert run_command("check split.csv --audio lists --json", exit_code=1)[-1]["recordings"] == 16


def test_download_command_lists_licences():
    licences = {row["corpus"]: row["licence"] for row in run_command("download --json")}
    assert licences["mimii"] == "CC BY-SA 4.0"
    assert all(f"Licence: {licence}" in run_command("download") for licence in licences.values())


def test_curation_modules_do_not_import_torch():
    modules = "import onocap.cli; from onocap.data.curation import downloading, pairing, splitting"
    code = f"{modules}, validation; import sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "option",
    [
        "--columns before:a,after:b",
        "--columns={before:a,after:b}",
        "--columns before=a --columns after=b",
    ],
)
def test_split_and_check_accept_a_column_mapping(option):
    rows = [
        f"{n},fan/normal/{n + 1}.wav,fan/abnormal/{n}.wav,,Add rain,Rain" for n in range(0, 16, 2)
    ]
    Path("m.csv").write_text("\n".join(["key,a,b,soruce,caption_1,caption_2", *rows]))
    assert "train 6, test 2" in run_command(f"split m.csv --out sets/m.csv {option}")
    header, row, *_ = Path("sets/m.csv").read_text().splitlines()
    assert header == "key,a,b,soruce,caption_1,caption_2,split"
    assert row.startswith("0,../fan/normal/1.wav,../fan/abnormal/0.wav,,Add rain,Rain,")
    assert "  key\n  soruce (did you mean source?)\n" in run_command(f"check sets/m.csv {option}")
    (summary,) = run_command(f"check sets/m.csv {option} --columns id:key --json")
    assert summary["unrecognized_columns"] == ["soruce"]
    assert summary["words"]["caption"]["labels"] == 16
