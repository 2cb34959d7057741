"""Training, evaluation, `data split` and `data check` agree on what one recording is."""

from dataclasses import replace
from pathlib import PurePath

import pytest
from helpers import make_white_noise, write_audio

from onocap.data.corpora import manifest
from onocap.data.curation.splitting import SplitOptions, split_manifest
from onocap.data.curation.validation import check_manifest
from onocap.data.filename_metadata import parse_freesound_source
from onocap.data.splits import Split
from onocap.errors import InputError
from onocap.tables import write_table

FILENAMES = {
    "source": lambda n: f"{n}.wav",
    "esc50": lambda n: f"1-{100 + n // 3}-{'ABC'[n % 3]}-7.wav",
    "urbansound": lambda n: f"{100 + n // 3}-3-0-{n % 3}.wav",
    "format": lambda n: f"{n}.{('wav', 'flac', 'aiff')[n % 3]}",
}


@pytest.fixture(params=FILENAMES)
def rows(request, tmp_path):
    """24 events. Each three consecutive ones come from one recording."""
    link, rows = request.param, []
    for n in range(24):
        samples = (make_white_noise(n // 3 if link == "format" else n, 0.05) * 2**15).astype("i2")
        path = write_audio(tmp_path / FILENAMES[link](n), samples)
        source = f"take {n // 3}" if link == "source" else ""
        rows.append({"id": n, "audio": path.name, "source": source, "onomatopoeia": "コン"})
    return rows


def load_items(path, split):
    return manifest.load(["onomatopoeia"], split, str(path)).items


def find_leak_lines(path):
    return [problem.line for problem in check_manifest(path)[0] if problem.problem == "leak"]


def test_training_and_data_split_keep_a_recording_in_one_split(rows, tmp_path):
    write_table(path := tmp_path / "m.csv", rows)
    split_manifest(path, output_path := tmp_path / "split.csv", SplitOptions(0.25, 0.125))
    for table in path, output_path:
        items = load_items(table, Split(0.25, 0.125))
        assert len({(int(item.id) // 3, item.split) for item in items}) == 8
        assert sum(item.split == "test" for item in items) == 6
    assert not find_leak_lines(output_path)


@pytest.mark.parametrize("other_split", ["train", "validation"])
def test_leaking_split_column_is_rejected_unless_allowed(rows, tmp_path, other_split):
    names = ["test"] * 4 + [other_split] * 2 + ["train"] * 18
    rows = [row | {"split": name} for row, name in zip(rows, names, strict=True)]
    write_table(path := tmp_path / "m.csv", rows)
    assert find_leak_lines(path) == [5]
    with pytest.raises(InputError, match=rf"test \(id 3\) and in {other_split} .*allow_leakage"):
        load_items(path, Split())
    for split in Split(validation=0, allow_leakage=True), Split(validation=0, version=1):
        assert [item.id for item in load_items(path, split) if item.is_leaked] == ["3"]


def test_evaluation_skips_items_that_share_a_recording_with_training(rows, tmp_path):
    write_table(path := tmp_path / "m.csv", rows)
    split = Split(training_sources=frozenset(load_items(path, Split())[0].sources))
    assert [int(item.id) for item in load_items(path, split)] == list(range(3, 24))
    write_table(path, [row | {"split": "test" if row["id"] < 6 else "train"} for row in rows])
    assert [item.id for item in load_items(path, split)] == ["3", "4", "5"]
    items = load_items(path, replace(split, allow_leakage=True))
    assert [item.is_leaked for item in items] == [True] * 3 + [False] * 3


def test_version_1_reproduces_the_split_of_release_0_1_0(rows, tmp_path):
    write_table(path := tmp_path / "m.csv", rows)
    items = load_items(path, Split(version=1))
    assert [int(item.id) for item in items if item.split == "test"] == [2, 4, 10, 11, 21, 22]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1-100032-A-0.wav", "freesound 100032"),
        ("fold5/100032-3-0-0.wav", "freesound 100032"),
        ("2024-1-15-3.wav", None),
        ("1-2-3-4.wav", None),
    ],
)
def test_parse_freesound_source(name, expected):
    assert parse_freesound_source(PurePath(name)) == expected
