import json
from collections import Counter

import pytest
from label_helpers import (
    create_service,
    read_csv_rows,
    submit_answer,
    write_events_manifest,
    write_lines,
)

from onocap.errors import InputError
from onocap.labelling import studies
from onocap.labelling.export import export_answers, get_status
from onocap.labelling.service import AnnotationService, StaleAssignmentError

ACCEPT, REJECT = {"acceptable": True}, {"acceptable": False}


def make_replacement(word):
    return REJECT | {"word": word}


def get_exported_words(service):
    return [(row["id"], row["onomatopoeia"]) for row in service.task.export_rows()]


def create_transcription_service(directory, item_count, **options):
    study = studies.build_transcription_study(
        write_events_manifest(directory, [""] * item_count), **options
    )
    return create_service(directory / "t.db", study)


def create_vetting_service(directory, words, listeners="abc", **options):
    study = studies.build_vetting_study(
        write_events_manifest(directory, words), list(listeners), **options
    )
    return create_service(directory / "v.db", study)


def get_pending_annotator(service):
    (annotator,) = [
        name for name in service.task.allowed_annotators if service.get_state(name)["assignment"]
    ]
    return annotator


def test_annotation_leases_items_until_expiry(tmp_path, monkeypatch):
    service = create_transcription_service(tmp_path, 2)
    headings = [service.get_state(name)["assignment"]["heading"] for name in ["a", "b", "Ａ "]]
    assert headings == ["e0", "e1", "e0"]
    assert service.get_state("c")["assignment"] is None
    monkeypatch.setattr("onocap.labelling.tasks.annotation.LEASE_SECONDS", -1)
    expired = service.get_state("a")["assignment"]
    submit_answer(service, "c", {"word": "kan"})
    service.save_answer("a", expired["item_key"], expired["question"], {"word": "kon"})
    assert get_exported_words(service) == [("e0", "カン"), ("e0", "コン")]


def test_annotation_reassigns_skipped_items_and_applies_corrections(tmp_path):
    service = create_transcription_service(tmp_path, 2, annotators_per_item=2)
    submit_answer(service, "a", None)
    submit_answer(service, "a", {"word": "kan"})
    submit_answer(service, "b", {"word": "pii"})
    submit_answer(service, "b", {"word": "kon"})
    assert submit_answer(service, "a", {"word": "ton"}, index=1)["raw_input"] == {"word": "kan"}
    assert get_exported_words(AnnotationService(service.database)) == [
        ("e0", "ピー"),
        ("e1", "トン"),
        ("e1", "コン"),
    ]
    status = get_status(service.database.path)
    assert (status["done"], status["total"]) == (1, 2)
    assert status["people"][0] == {"name": "a", "answers": 1, "skipped": 1, "remaining": 0}


def test_save_answer_replaces_an_answer_only_with_its_revision(tmp_path):
    service = create_transcription_service(tmp_path, 1)
    stale = submit_answer(service, "a", {"word": "kan"})
    arguments = "a", stale["item_key"], stale["question"]
    service.save_answer(*arguments, {"word": "kan"}, stale["revision"])  # a retry is idempotent
    with pytest.raises(StaleAssignmentError, match="has saved “カン”"):
        service.save_answer(*arguments, {"word": "pon"}, stale["revision"])
    submit_answer(service, "a", None, index=0)
    assert get_exported_words(AnnotationService(service.database)) == [("e0", "カン")]


def test_vetting_assigns_equal_subsets_to_listed_annotators_only(tmp_path):
    service = create_vetting_service(tmp_path, ["カン"] * 9)
    item_keys = [submit_answer(service, name, ACCEPT)["item_key"] for name in "abc" * 3]
    assert len(set(item_keys)) == len(service.task.export_rows()) == 9
    with pytest.raises(InputError, match="not one of the listeners"):
        service.get_state("d")


def test_vetting_rotates_annotators_until_agreement(tmp_path):
    service = create_vetting_service(tmp_path, ["k a N"])
    rounds = []
    for raw_input in make_replacement("kon"), make_replacement("ton"), ACCEPT:
        assert not service.task.export_rows()
        annotator = get_pending_annotator(service)
        rounds.append((annotator, submit_answer(service, annotator, raw_input)["word"]))
    assert rounds == [("a", "カン"), ("b", "コン"), ("c", "トン")]
    export_answers(service.database.path, tmp_path / "typical.csv", tmp_path / "original.csv")
    row = {"id": "e0", "audio": "audio/e0.wav", "split": "test"}
    assert read_csv_rows(tmp_path / "typical.csv") == [row | {"onomatopoeia": "トン"}]
    assert read_csv_rows(tmp_path / "original.csv") == [row | {"onomatopoeia": "カン"}]


def test_vetting_excludes_the_author_of_a_word(tmp_path):
    write_events_manifest(tmp_path, [""])
    words = write_lines(
        tmp_path / "w.csv", "id,audio,onomatopoeia,listener", "x,audio/e0.wav,カン,A"
    )
    service = create_service(
        tmp_path / "v.db", studies.build_vetting_study(words, ["a", "b", "c"], min_agreement=3)
    )
    for listener in "bc":
        assert get_pending_annotator(service) == listener
        submit_answer(service, listener, ACCEPT)
    assert get_exported_words(service) == [("x", "カン")]


def test_vetting_allows_corrections_until_another_listener_answers(tmp_path):
    service = create_vetting_service(tmp_path, ["カン"])
    submit_answer(service, "a", make_replacement("kon"))
    stale = service.get_state("b")["assignment"]
    submit_answer(service, "a", make_replacement("ton"), index=0)
    with pytest.raises(StaleAssignmentError):
        service.save_answer("b", stale["item_key"], stale["question"], ACCEPT)
    assert submit_answer(service, "b", ACCEPT)["word"] == "トン"
    with pytest.raises(StaleAssignmentError, match="The agreed word is トン"):
        submit_answer(service, "a", ACCEPT, index=0)
    assert get_exported_words(service) == [("e0", "トン")]


def test_vetting_locks_an_answer_that_no_longer_counts(tmp_path):
    service = create_vetting_service(tmp_path, ["カン"])
    submit_answer(service, "a", make_replacement("kon"))
    submit_answer(service, "b", None)
    submit_answer(service, "a", ACCEPT, index=0)
    with pytest.raises(StaleAssignmentError, match=r"no longer counts.*agreed word is カン"):
        submit_answer(service, "b", ACCEPT, index=0)


def test_vetting_skips_use_no_round(tmp_path):
    service = create_vetting_service(tmp_path, ["カン"], max_rounds=2)
    answers = zip("abca", [None, None, make_replacement("kon"), ACCEPT], strict=True)
    headings = [submit_answer(service, name, answer)["heading"] for name, answer in answers]
    assert headings == ["Round 1"] * 3 + ["Round 2"]
    assert get_exported_words(service) == [("e0", "コン")]


@pytest.mark.parametrize(("listeners", "expected_listener"), [("abc", "c"), ("ab", "a")])
def test_vetting_requires_a_verdict_on_a_word_with_two_authors(
    tmp_path, listeners, expected_listener
):
    write_events_manifest(tmp_path, [""])
    rows = (f"x,audio/e0.wav,フュー,{name}" for name in "ab")
    words = write_lines(tmp_path / "w.csv", "id,audio,onomatopoeia,listener", *rows)
    service = create_service(tmp_path / "v.db", studies.build_vetting_study(words, list(listeners)))
    assert (get_exported_words(service), get_pending_annotator(service)) == ([], expected_listener)
    submit_answer(service, expected_listener, ACCEPT)
    assert get_exported_words(service) == [("x", "フュー")]


def test_vetting_reports_deadlock_and_resumes_with_another_annotator(tmp_path):
    service = create_vetting_service(tmp_path, ["カン"], "ab", max_rounds=2)
    with pytest.raises(InputError, match="same word"):
        submit_answer(service, "a", make_replacement("kan"))
    submit_answer(service, "a", make_replacement("kon"))
    submit_answer(service, "b", make_replacement("ton"))
    assert service.task.get_deadlocked_ids() == ["e0"]
    service = create_vetting_service(tmp_path, ["カン"], "abc")
    submit_answer(service, "c", make_replacement("kon"))  # a's word
    assert get_exported_words(service) == [("e0", "コン")]


@pytest.fixture
def listening_service(tmp_path, monkeypatch):
    """One source per supported format. The run omits e8, and its word for e0 is empty."""
    sounds = write_events_manifest(tmp_path, ["カン"] * 9)
    (tmp_path / "run").mkdir()
    predictions = ({"id": f"e{index}", "candidate": "k o N" * (index > 0)} for index in range(8))
    write_lines(tmp_path / "run" / "predictions.jsonl", *map(json.dumps, predictions))
    monkeypatch.chdir(tmp_path / "audio")
    transcriptions = ({"audio": f"e{index}.wav", "kana": "カン"} for index in range(9))
    sources = [
        ("OD", sounds),
        ("CTC", tmp_path / "run"),
        ("Twin", write_lines(tmp_path / "transcribe.jsonl", *map(json.dumps, transcriptions))),
    ]
    self_labels = write_lines(
        tmp_path / "self_labels.csv", "listener,id,transcription", "A,e1,ピー"
    )
    return create_service(
        tmp_path / "l.db", studies.build_listening_study(sounds, sources, self_labels)
    )


def complete_listening_test(service, annotator):
    """Accept every word except コン, and return the displayed words by item id."""
    words_by_id = {}
    while assignment := service.get_state(annotator)["assignment"]:
        assert not any(text in str(assignment) for text in ["OD", "CTC", "Twin", "Self", ".wav"])
        item, word = service.task.items[assignment["item_key"]], assignment.get("word")
        words_by_id.setdefault(item.id, []).append(word)
        submit_answer(service, annotator, {"word": "ton", "acceptable": word != "コン"})
    return words_by_id


def test_listening_test_is_blind_shuffled_and_starts_with_transcription(listening_service):
    first, second = (complete_listening_test(listening_service, name) for name in "ab")
    assert list(first) != list(second)
    assert sorted(first) == sorted(second) == [f"e{index}" for index in range(8)]
    assert {tuple(words) for words in second.values()} == {
        (None, "カン"),
        (None, "カン", "コン"),
        (None, "コン", "カン"),
    }
    rows = listening_service.task.export_rows()
    assert Counter((row["source"], row["acceptable"]) for row in rows) == {
        ("OD", "yes"): 16,
        ("Twin", "yes"): 16,
        ("CTC", "no"): 16,
        ("Self-labeled", "yes"): 1,
    }


def test_listening_test_enforces_question_order(listening_service):
    assignment = listening_service.get_state("a")["assignment"]
    with pytest.raises(StaleAssignmentError):
        listening_service.save_answer("a", assignment["item_key"], "カン", ACCEPT)
    with pytest.raises(InputError, match="cannot be skipped"):
        submit_answer(listening_service, "a", None)
    submit_answer(listening_service, "a", {"word": "tn"})
    with pytest.raises(InputError, match="stays as it is"):
        submit_answer(listening_service, "a", {"word": "kan"}, index=0)
    submit_answer(listening_service, "a", ACCEPT)
    assert submit_answer(listening_service, "a", REJECT, index=1)["raw_input"] == ACCEPT


def test_study_builders_report_invalid_inputs(tmp_path):
    sounds = write_events_manifest(tmp_path, ["カン", "音", ""])
    with pytest.raises(InputError, match=r"(?s)line 3: cannot read.*line 4: onomatopoeia is empty"):
        studies.build_vetting_study(sounds, ["a", "b"])
    with pytest.raises(InputError, match="2 different names"):
        studies.build_vetting_study(sounds, ["a", "A"])
    with pytest.raises(InputError, match="neither ids nor audio"):
        studies.build_listening_study(
            sounds, [("x", write_lines(tmp_path / "x.csv", "id,kana", "z,カ"))]
        )
    (tmp_path / "audio" / "e1.wav").write_text("no audio")
    with pytest.raises(InputError, match=r"e1\.wav: not readable"):
        studies.build_transcription_study(tmp_path / "audio")
