from dataclasses import astuple

import numpy as np
import pytest
import soundfile
from helpers import make_white_noise, write_audio

from onocap.data.curation.validation import check_manifest

HEADER = "id,before,after,split,stationary,periodic"
VALID_ROWS = [
    "1,0.wav,1.wav,train,The ブーン sound got louder.,There was no change.",
    '2,0.wav,2.wav,train,"A ""kaan"" sound.",Nothing changed.',
    "2,,,,The ブーン sound.,",
    '3,3.wav,4.wav,test,"The ""pii"" sound.",There was no change.',
]


@pytest.fixture
def run_check(tmp_path):
    for index in range(12):
        write_audio(tmp_path / f"{index}.wav", make_white_noise(index, 0.1))

    def run_check(*lines, **options):
        (tmp_path / "m.csv").write_text("\n".join(lines), encoding="utf-8")
        diagnostics, statistics = check_manifest(tmp_path / "m.csv", **options)
        return [(diagnostic.line, diagnostic.problem) for diagnostic in diagnostics], statistics

    return run_check


def test_check_manifest_computes_table_1_statistics(run_check):
    problems, statistics = run_check(HEADER, *VALID_ROWS)
    assert problems == []
    assert statistics.items == {"train": 2, "test": 1}
    assert (statistics.recordings, statistics.seconds) == (5, 0.5)
    word_counts = {category: astuple(counts) for category, counts in statistics.words.items()}
    assert word_counts == {"stationary": (4, 3, 5, 8), "periodic": (3, 0, 6, 6)}
    assert astuple(statistics.vocabulary_violations[0]) == ("stationary", '"pii"', "test", 1, 0)


def test_check_manifest_reports_all_problems(run_check, tmp_path):
    (tmp_path / "text.wav").write_text("no audio")
    write_audio(tmp_path / "silent.wav", np.zeros(800))
    write_audio(tmp_path / "copy.flac", soundfile.read(tmp_path / "1.wav", dtype="int16")[0])
    problems, _ = run_check(
        HEADER,
        *VALID_ROWS,
        "4,absent.wav,text.wav,train,ブーン,カン",
        "5,silent.wav,5.wav,dev,ブーン,カン",
        "6,copy.flac,6.wav,test,ブーン,カン",
        "7,7.wav,7.wav,train,It got louder.,",
        '8,3.wav,4.wav,test,"A ""ブ漢ン"" sound.",カン',
        ",8.wav,9.wav,train,ブーン,カン",
    )
    assert problems == [
        *[(6, "missing"), (6, "unreadable"), (7, "manifest"), (7, "silent")],
        *[(8, "duplicate"), (8, "leak"), (9, "duplicate"), (9, "label"), (9, "no_onomatopoeia")],
        *[(10, "duplicate"), (10, "label"), (11, "manifest")],
    ]


def test_check_manifest_detects_leak_through_source_column(run_check):
    problems, statistics = run_check(
        "audio,source,split,onomatopoeia",
        *["0.wav,a,train,コン", "1.wav,a,test,k o N", "2.wav,b,test,カン", "3.wav,c,test,カ漢"],
    )
    assert problems == [(3, "leak"), (5, "label")]
    assert astuple(statistics.words["onomatopoeia"]) == (3, 2, 0, 2)


def test_check_manifest_treats_lexicon_words_as_onomatopoeia(run_check):
    lines = "before,after,stationary", "0.wav,1.wav,The buzz got louder."
    assert run_check(*lines)[0] == [(2, "no_onomatopoeia")]
    assert run_check(*lines, lexicon=("buzz",))[0] == []


def test_check_manifest_reports_missing_labels_once(run_check):
    assert run_check(HEADER, "1,0.wav,1.wav,,,", "2,2.wav,3.wav,,,")[0] == [(2, "label")]
