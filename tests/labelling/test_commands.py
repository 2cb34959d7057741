"""`onocap label` restarts and exports, with the HTTP server replaced by `save_study`."""

import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner
from helpers import FORMAT_1, read_tree
from label_helpers import (
    create_service,
    get_exported_values,
    submit_answer,
    write_events_manifest,
    write_lines,
)

from onocap.cli.label import label
from onocap.labelling import studies
from onocap.labelling.database import Database
from onocap.labelling.service import AnnotationService


def run_label(*arguments):
    CliRunner().invoke(
        label, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False
    )


@pytest.fixture
def start_study(tmp_path, monkeypatch):
    """Return a function that runs a command on study.db, and returns the stored study."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("onocap.labelling.server.serve", lambda db, study, *_: db.save_study(study))
    write_events_manifest(tmp_path, ["ヴィーン"] * 2)
    write_lines(tmp_path / "own.csv", "listener,id,transcription", "a,e0,ピー")

    def start(command_line):
        run_label(*command_line.split(), "--db", "study.db")
        return Database(tmp_path / "study.db").read()[0]

    return start


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("events events.csv", "--people 3 --lenient"),
        ("vet events.csv", "--listeners a,b,c --agree 3 --rounds 4 --seed 5 --lenient"),
        ("listen events.csv --source OD=events.csv", "--split test --seed 5 --own own.csv"),
    ],
)
def test_restart_keeps_omitted_options(start_study, command, options):
    study = start_study(f"{command} {options}")
    assert start_study(command) == study


def test_restart_applies_explicit_default_values(start_study):
    settings = start_study("events events.csv --people 3 --lenient").settings
    assert settings == {"people": 3, "lenient": True}
    settings = start_study("events events.csv --people 1 --strict").settings
    assert settings == {"people": 1, "lenient": False}


def test_vetting_study_of_release_0_1_keeps_its_words_and_rules(tmp_path, start_study):
    """That release stored ヴィーン as ブイーン, and gave each author a vote."""
    rows = "e0,audio/e0.wav,ヴィーン,a", "e1,audio/e1.wav,カン,a", "e1,audio/e1.wav,カン,b"
    words = write_lines(tmp_path / "words.csv", "id,audio,onomatopoeia,listener", *rows)
    study = studies.build_vetting_study(words, ["a", "b"])
    study.items[0].words["word"] = "ブイーン"
    settings = {"listeners": ["a", "b"], "agree": 2, "rounds": 10, "lenient": False, "seed": 0}
    service = create_service(tmp_path / "study.db", replace(study, settings=settings))
    submit_answer(service, "b", {"acceptable": True})
    start_study("vet words.csv --listeners a,b")
    assert get_exported_values(AnnotationService(service.database)) == ["ブイーン", "カン"]


def test_export_overwrites_tables_only_with_force(tmp_path):
    db, tables = shutil.copy(FORMAT_1 / "labels/listen.db", tmp_path), tmp_path / "tables"
    run_label("export", db, "--out", tmp_path / "first.csv", "--tables", tables)
    expected, arguments = read_tree(tables), ("export", db, "--out", tmp_path / "second.csv")
    shutil.rmtree(tables)
    for name in expected:
        tables.mkdir()
        path = write_lines(tables / str(name).rpartition("/")[2], "edited")
        with pytest.raises(ValueError, match="--force"):
            run_label(*arguments, "--tables", tables)
        assert (list(tables.iterdir()), path.read_text()) == ([path], "edited\n")
        shutil.rmtree(tables)
    assert not (tmp_path / "second.csv").exists()
    run_label(*arguments, "--tables", tables)
    path.write_text("edited")
    run_label(*arguments, "--tables", tables, "--force")
    assert path.read_text() != "edited"
