import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import FORMAT_1, make_tone, write_audio
from label_helpers import (
    create_service,
    read_csv_rows,
    read_pair_entries,
    submit_answer,
    write_events_manifest,
    write_lines,
)

from onocap.errors import InputError
from onocap.labelling import studies
from onocap.labelling.database import Database
from onocap.labelling.export import export_answers

FIXTURES = FORMAT_1 / "labels"


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("task", ["pairs", "events", "vet", "listen"])
def test_format_1_database_loads_and_exports_all_answers(tmp_path, task):
    """The fixtures contain scripted answers. Add fixtures for a new format; never edit these."""
    db = shutil.copy(FIXTURES / f"{task}.db", tmp_path / "old.db")
    export_answers(db, tmp_path / "out.csv")
    assert read_csv_rows(tmp_path / "out.csv") == read_csv_rows(FIXTURES / f"{task}.csv")
    assignments = execute_sql(db, "SELECT DISTINCT person, item, question FROM answers")
    assert len(Database(db).read()[1]) == len(assignments)


def test_save_study_rejects_unsupported_files_without_modifying_them(tmp_path):
    newer = shutil.copy(FIXTURES / "events.db", tmp_path / "newer.db")
    execute_sql(newer, "PRAGMA user_version = 2")
    execute_sql(tmp_path / "other.db", "CREATE TABLE items (x)")
    manifest = write_events_manifest(tmp_path, ["カン"])
    expected_errors = {
        newer: "upgrade onocap",
        tmp_path / "other.db": "is not an `onocap label` database",
        manifest: "cannot be",
    }
    for path, message in expected_errors.items():
        original_bytes = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Database(path).save_study(studies.build_transcription_study(manifest))
        assert path.read_bytes() == original_bytes


def test_save_study_accepts_added_and_moved_items_but_rejects_changed_ones(tmp_path):
    old_directory, new_directory = tmp_path / "old", tmp_path / "new"
    manifest = write_events_manifest(old_directory, [""])
    service = create_service(tmp_path / "t.db", studies.build_transcription_study(manifest))
    submit_answer(service, "a", {"word": "kan"})
    manifest = write_events_manifest(old_directory.rename(new_directory), ["カン"] * 2)
    updated_service = create_service(tmp_path / "t.db", studies.build_transcription_study(manifest))
    assert updated_service.get_state("a")["remaining"] == 1
    with pytest.raises(InputError, match="belongs to `onocap label events`"):
        service.database.save_study(studies.build_vetting_study(manifest, ["a", "b"]))
    write_audio(new_directory / "audio" / "e0.wav", make_tone(999))
    with pytest.raises(InputError, match="e0 has different audio"):
        service.database.save_study(studies.build_transcription_study(manifest))
    export_answers(tmp_path / "t.db", tmp_path / "out.csv")
    assert [row["audio"] for row in read_csv_rows(tmp_path / "out.csv")] == ["new/audio/e0.wav"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_export_answers_round_trips_free_text_and_escapes_formulas(tmp_path, name):
    write_events_manifest(tmp_path, [""] * 2)
    pairs = write_lines(
        tmp_path / "p.csv", "id,before,after,note", "007,audio/e0.wav,audio/e1.wav,-6 dB"
    )
    service = create_service(tmp_path / "p.db", studies.build_captioning_study(pairs))
    sentence = '=SUM(1,2); <b>"ブーン"</b> got louder.'
    unchanged = {category: [{"change": "none"}] for category in ("periodic", "non_periodic")}
    submit_answer(
        service, "@a", {"stationary": [{"change": "own", "sentence": sentence}], **unchanged}
    )
    output_path = tmp_path / "elsewhere" / name
    export_answers(tmp_path / "p.db", output_path)
    (entry,) = read_pair_entries(output_path)
    assert (entry.id, entry.rows[0].get_text("stationary")) == ("007", sentence)
    if output_path.suffix == ".csv":
        (row,) = read_csv_rows(output_path)
        assert [row[column][0] for column in ("stationary", "listener", "note")] == ["'"] * 3
    with pytest.raises(InputError, match="--force"):
        export_answers(tmp_path / "p.db", output_path)
    with pytest.raises(InputError, match="is an input"):
        export_answers(tmp_path / "p.db", pairs, force=True)
