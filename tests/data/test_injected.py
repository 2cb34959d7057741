from collections import defaultdict
from pathlib import Path, PurePath

import numpy as np
import pytest
from helpers import make_tone, make_white_noise, write_audio

from onocap.data.corpora import injected
from onocap.data.filename_metadata import has_unknown_condition, parse_unit
from onocap.data.items import SPLITS
from onocap.data.splits import Split
from onocap.data.synthesis.sounds import RecordedSound
from onocap.errors import InputError
from onocap.text.templates import CATEGORIES


def load_corpus(recordings, events=None, size=200):
    return injected.load(CATEGORIES, Split(), size, str(recordings), events and str(events), 1)


def collect_files(corpus):
    recordings, events = defaultdict(set), defaultdict(set)
    for item in corpus.items:
        scene = item.clips[0].scene
        first, second = (clip.path for clip in scene.machine.recordings)
        assert first != second
        recordings[item.split] |= {first, second}
        sources = [source for change in scene.changes for source in change.sources if source]
        events[item.split] |= {
            x.sound.clip.path for x in sources if isinstance(x.sound, RecordedSound)
        }
    return recordings, events


def assert_disjoint(by_split):
    assert by_split["train"]
    assert by_split["test"]
    assert sum(map(len, by_split.values())) == len(set().union(*by_split.values()))


def test_directory_gives_pairs_within_units_and_disjoint_splits(tmp_path, caplog):
    root = tmp_path / "anomaly study"  # only the path below the root can mark an anomaly
    names = [f"pump/{n}.wav" for n in range(9)] + ["saw/a.FLAC", "saw/b.ogg", "single/a.wav"]
    names += [f"fan/normal_id_0{unit}_{n}.wav" for unit in (0, 2) for n in range(2)]
    for seed, name in enumerate([*names, "pump/Abnormal/0.wav", "fan/anomaly_id_00_1.wav"]):
        write_audio(root / name, make_white_noise(seed, 1.5))
    for n in range(24):
        write_audio(
            tmp_path / f"events/1-{n // 2}-{'AB'[n % 2]}-0.wav", make_tone(300 + 50 * n, 0.3)
        )
    corpus = load_corpus(root, tmp_path / "events")
    recordings, events = collect_files(corpus)
    assert_disjoint(recordings)
    assert_disjoint({name: {p.stem.split("-")[1] for p in events[name]} for name in SPLITS})
    assert set().union(*recordings.values()) == {root / n for n in names if "single" not in n}
    assert "1 units with only one recording" in caplog.text
    for item in corpus.items[::20]:
        assert len({parse_unit(clip.path) for clip in item.clips[0].scene.machine.recordings}) == 1
        assert np.isfinite(item.clips[1].read()).all()


def test_index_requires_only_audio_column_and_four_recordings(tmp_path):
    names = [
        write_audio(tmp_path / f"{n // 2}/{n}.wav", make_white_noise(n)).relative_to(tmp_path)
        for n in range(4)
    ]
    (tmp_path / "index.csv").write_text("\n".join(["Audio", *map(str, names)]))
    assert_disjoint(collect_files(load_corpus(tmp_path / "index.csv"))[0])
    with pytest.raises(InputError, match="two more"):
        load_corpus(tmp_path / "0")


def test_duplicate_recording_is_skipped(tmp_path):
    for name, seed in zip("abcde", [0, 0, 1, 2, 3], strict=True):
        write_audio(tmp_path / f"{name}.wav", make_white_noise(seed))
    assert len(set().union(*collect_files(load_corpus(tmp_path))[0].values())) == 4


def test_recorded_machine_limits_level_gap(tmp_path):
    for n in range(4):
        write_audio(tmp_path / f"{n}.wav", make_white_noise(n, level=0.003 * 3**n))
    machine = load_corpus(tmp_path).split("test")[0].clips[0].scene.machine
    first, second = machine.render(np.random.default_rng(0))
    assert abs(20 * np.log10(first.std() / second.std())) == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("v/section_00_source_test_normal_0020_pat_01.wav", "v section_00 source pat_01"),
        (
            "v/section_01_target_train_normal_0003_vel_6_loc_A.wav",
            "v section_01 target vel_6_loc_A",
        ),
        ("v/section_02_source_train_normal_0003.wav", "v section_02 source"),
        ("fan/normal_id_04_00000041.flac", "fan id_04"),
        ("fan/id_00/normal/00000000.wav", "fan/id_00/normal"),
        ("fan/grid_01.wav", "fan"),
    ],
)
def test_parse_unit_reads_mimii_and_dcase_filenames(name, unit):
    assert parse_unit(PurePath(name)) == unit


def test_real_indexes_give_disjoint_splits_of_normal_recordings(real_data):
    corpus = load_corpus(real_data / "machines/index.csv", real_data / "esc50/index.csv", size=400)
    recordings, events = collect_files(corpus)
    assert_disjoint(recordings)
    assert_disjoint({name: {p.stem.split("-")[1] for p in events[name]} for name in SPLITS})
    assert not any("anomaly" in p.name or "abnormal" in p.parts for p in recordings["train"])


def test_training_sources_are_excluded_from_test_split(tmp_path):
    for n in range(8):
        write_audio(tmp_path / f"{n}.wav", make_white_noise(n))
    training_sources = frozenset(
        source for item in load_corpus(tmp_path).split("train") for source in item.sources
    )
    evaluation = injected.load(
        CATEGORIES, Split(seed=1, training_sources=training_sources), 40, str(tmp_path)
    )
    assert evaluation.split("test")
    assert all(training_sources.isdisjoint(item.sources) for item in evaluation.items)


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        ("fan/test/section_00_0001.wav", "", True),
        ("fan/target_test/section_03_target_test_0001.flac", "", True),
        ("fan/test/id_01_00000007.wav", "", True),
        ("fan/Supplemental/section_00_noise_0001.wav", "", True),
        ("fan/test/section_00_0001.wav", "Normal", False),
        ("fan/id_01/normal/id_01_00000007.wav", "", False),
        ("fan/train/section_00_0001.wav", "", False),
        ("fan/test/section_00_source_test_normal_0001_noAttribute.wav", "", False),
        ("fan/0001.wav", "", False),
    ],
)
def test_has_unknown_condition(name, label, expected):
    assert has_unknown_condition(Path(name), label) is expected


def test_unlabelled_dcase_files_and_lossless_copies_are_skipped(tmp_path, caplog):
    normal = [f"train/section_00_source_train_normal_000{n}.wav" for n in range(4)]
    unknown = [f"test/section_00_000{n}.wav" for n in range(2)]
    unknown += [f"supplemental/section_00_noise_000{n}.wav" for n in range(2)]
    for seed, name in enumerate(normal + unknown):
        write_audio(tmp_path / name, (make_white_noise(seed) * 2**15).astype("i2"))
    write_audio(
        (tmp_path / normal[0]).with_suffix(".flac"), (make_white_noise(0) * 2**15).astype("i2")
    )
    paths = set().union(*collect_files(load_corpus(tmp_path))[0].values())
    assert paths == {tmp_path / name for name in normal}
    assert "skipped 4 DCASE evaluation or supplemental files" in caplog.text
    format_1_corpus = injected.load(CATEGORIES, Split(version=1), 200, str(tmp_path))
    assert len(set().union(*collect_files(format_1_corpus)[0].values())) == 9


def test_evaluation_excludes_events_seen_in_training(tmp_path, caplog):
    for n in range(8):
        write_audio(tmp_path / f"{'old' if n < 4 else 'new'}/{n}.wav", make_white_noise(n, 1.5))
        write_audio(tmp_path / f"events/{n}.wav", make_tone(300 + 50 * n, 0.3))
    corpus = load_corpus(tmp_path / "old", tmp_path / "events", size=100)
    _, trained_events = collect_files(corpus)
    seen = corpus.get_sources("train") | corpus.get_sources("validation")

    def collect_test_events(sources):
        paths = str(tmp_path / "new"), str(tmp_path / "events")
        split = Split(training_sources=sources)
        return collect_files(injected.load(CATEGORIES, split, 100, *paths, 1))[1]["test"]

    actual = collect_test_events(seen)
    assert actual
    assert actual.isdisjoint(trained_events["train"] | trained_events["validation"])
    assert not collect_test_events(seen | corpus.get_sources("test"))
    assert "seen every event" in caplog.text


def test_format_1_corpus_ignores_the_formats_that_it_could_not_read(tmp_path):
    for n in range(4):
        write_audio(tmp_path / f"{n}.wav", make_white_noise(n, 1.5))

    def compute_fingerprint(version):
        split = Split(version=version)
        return injected.load(CATEGORIES, split, 20, str(tmp_path), seconds=1).fingerprint()

    expected = compute_fingerprint(1)
    write_audio(tmp_path / "4.caf", make_white_noise(4, 1.5))
    assert compute_fingerprint(1) == expected != compute_fingerprint(2)
