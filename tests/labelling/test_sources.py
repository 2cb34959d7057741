import shutil

import pytest
import yaml
from label_helpers import write_events_manifest, write_lines

from onocap.errors import InputError
from onocap.labelling.studies import build_listening_study

EXPECTED_WORDS = {"e0.wav": "カン", "e1.wav": "ヴィーン"}


@pytest.fixture
def sounds(tmp_path):
    """A manifest without ids."""
    write_events_manifest(tmp_path, [""] * 3)
    return write_lines(tmp_path / "sounds.csv", "audio", "audio/e0.wav", "audio/e1.wav")


def read_words(sounds, source):
    items = build_listening_study(sounds, [("x", source)]).items
    return {item.clips["audio"].name: item.words["sources"]["x"] for item in items}


def write_source(directory, *rows):
    return write_lines(directory / "source.csv", "id,audio,onomatopoeia", *rows)


def test_row_numbers_are_not_matched_with_ids(tmp_path, sounds):
    rows = "1,audio/e2.wav,ポン", "2,audio/e0.wav,", "2,,カン", "3,audio/e1.wav,ゔぃーん"
    assert read_words(sounds, write_source(tmp_path, *rows)) == EXPECTED_WORDS
    with pytest.raises(InputError, match="SOUNDS has no id column"):
        read_words(sounds, write_source(tmp_path, "1,,ポン"))


@pytest.mark.parametrize("audio", ["audio/e1.wav", "audio/e2.wav", "moved/e1.wav"])
def test_id_with_other_audio_is_a_conflict(tmp_path, sounds, audio):
    write_lines(sounds, "id,audio", "1,audio/e0.wav", "2,audio/e1.wav")
    with pytest.raises(InputError, match=r"line 2: conflict: id 1 .*e0\.wav in SOUNDS"):
        read_words(sounds, write_source(tmp_path, f"1,{audio},カン"))


def test_id_matches_copied_or_moved_audio(tmp_path, sounds):
    write_lines(sounds, "id,audio", "1,audio/e0.wav", "2,audio/e1.wav")
    shutil.copy(tmp_path / "audio/e0.wav", tmp_path / "copy.wav")
    source = write_source(tmp_path, "1,copy.wav,カン", "2,moved/e1.wav,ヴィーン")
    assert read_words(sounds, source) == EXPECTED_WORDS


def test_run_predictions_are_matched_by_the_audio_of_its_manifest(tmp_path, sounds):
    manifest = write_lines(tmp_path / "train.csv", "audio", "audio/e1.wav", "audio/e0.wav")
    (run := tmp_path / "run").mkdir()
    config = {"data_name": "manifest", "data": {"path": str(manifest)}}
    (run / "config.yaml").write_text(yaml.dump(config))
    rows = '{"id": "1", "candidate": "p o N"}', '{"id": "2", "candidate": ""}'
    write_lines(run / "predictions.jsonl", *rows)
    assert read_words(sounds, run) == {"e0.wav": "", "e1.wav": "ポン"}


@pytest.mark.parametrize(("column", "cell"), [("onomatopoeia", ""), ("kana", " - ")])
def test_blank_human_word_excludes_its_sound(tmp_path, sounds, caplog, column, cell):
    rows = f"audio,{column}", "audio/e0.wav,カン", f"audio/e1.wav,{cell}"
    assert read_words(sounds, write_lines(tmp_path / "source.csv", *rows)) == {"e0.wav": "カン"}
    assert "Excluded 1 of 2 items (first: 2): the source x has no word" in caplog.text
