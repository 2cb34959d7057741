import csv
from collections import Counter
from pathlib import Path

import pytest
from helpers import make_white_noise, write_audio

from onocap.data.corpora import manifest
from onocap.data.curation.pairing import NO_LABEL_REASON, NO_MATCH_REASON, write_pair_manifest
from onocap.data.splits import Split
from onocap.errors import InputError


@pytest.fixture
def run_pairing(tmp_path):
    def run_pairing(names, subdirectory="", **options):
        for name in names:
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).touch()
        result = write_pair_manifest(
            tmp_path / "in" / subdirectory, tmp_path / "p.csv", force=True, **options
        )
        with (tmp_path / "p.csv").open(encoding="utf-8") as file:
            return result, list(csv.DictReader(file))

    return run_pairing


def get_path_pairs(rows):
    return [(row["before"].removeprefix("in/"), row["after"].removeprefix("in/")) for row in rows]


def make_mimii_dg_path(label, index, attributes, domain="source", subset="test"):
    return f"fan/{subset}/section_00_{domain}_{subset}_{label}_{index:04}_{attributes}.wav"


def test_pairing_builds_1500_pairs_from_mimii_dg_test_set(run_pairing, real_data):
    names = (real_data / "mimii_dg/test_file_names.txt").read_text().split()
    result, rows = run_pairing(names)
    assert sorted(name for pair in get_path_pairs(rows) for name in pair) == sorted(names)
    assert list(Counter(row["machine"] for row in rows).values()) == [300] * 5
    assert len({row["id"] for row in rows}) == 1500
    normal, anomalous = (
        [name.split(f"_{label}_") for name in side]
        for label, side in zip(
            ["normal", "anomaly"], zip(*get_path_pairs(rows), strict=True), strict=True
        )
    )
    assert [unit for unit, _ in normal] == [unit for unit, _ in anomalous]
    normal_keys, anomalous_keys = (
        [(unit, suffix[4:]) for unit, suffix in side] for side in (normal, anomalous)
    )
    max_matches = (Counter(normal_keys) & Counter(anomalous_keys)).total()
    assert sum(a == b for a, b in zip(normal_keys, anomalous_keys, strict=True)) == max_matches
    assert result.same_attributes == max_matches


def test_pairing_maximizes_attribute_overlap(run_pairing):
    normal = [
        make_mimii_dg_path("normal", index, a)
        for index, a in enumerate(["v_1_l_A", "v_2_l_C", "v_3_l_D"])
    ]
    anomalous = [
        make_mimii_dg_path("anomaly", index, a)
        for index, a in enumerate(["v_1_l_A", "v_2_l_A", "v_4_l_D"])
    ]
    for seed in range(5):
        _, rows = run_pairing(normal + anomalous, seed=seed)
        assert get_path_pairs(rows) == list(zip(normal, anomalous, strict=True))


@pytest.mark.parametrize(
    ("before", "after", "unmatched"),
    [
        (
            make_mimii_dg_path("normal", 0, "a_1"),
            make_mimii_dg_path("anomaly", 0, "a_2"),
            make_mimii_dg_path("anomaly", 1, "a_1", "target"),
        ),
        (
            "-6_dB/fan/id_00/normal/0.wav",
            "-6_dB/fan/id_00/abnormal/0.wav",
            "6_dB/fan/id_00/abnormal/0.wav",
        ),
        (
            "fan/test/normal_id_00_00000000.wav",
            "fan/test/anomaly_id_00_00000000.wav",
            "fan/test/anomaly_id_02_00000000.wav",
        ),
        (
            "fan/source_test/section_01_source_test_normal_0000.wav",
            "fan/source_test/section_01_source_test_anomaly_0000.wav",
            "fan/source_test/section_02_source_test_anomaly_0000.wav",
        ),
        ("anomaly_set/fan/Normal/a.wav", "anomaly_set/fan/Anomalous/a.wav", "pump/anomaly/a.wav"),
        ("fan_normal/a.flac", "fan_abnormal/a.flac", "pump_abnormal/a.flac"),
        ("fan/normal/normal1.wav", "fan/abnormal/abnormal1.wav", "pump/abnormal/abnormal1.wav"),
    ],
)
def test_pairing_parses_layouts_and_reports_unpaired_files(run_pairing, before, after, unmatched):
    result, rows = run_pairing([before, after, unmatched, "fan/section_00_0001.wav"])
    assert get_path_pairs(rows) == [(before, after)]
    assert rows[0]["machine"] == "fan"
    assert result.unpaired == {
        unmatched: NO_MATCH_REASON,
        "fan/section_00_0001.wav": NO_LABEL_REASON,
    }


def test_pairing_infers_machine_from_ancestor_directory(run_pairing):
    _, rows = run_pairing(
        ["fan/id_00/normal/0.wav", "fan/id_00/abnormal/0.wav"], subdirectory="fan/id_00"
    )
    assert rows[0]["machine"] == "fan"


def test_pairing_falls_back_to_train_subset_only_with_use_train(run_pairing):
    names = [
        make_mimii_dg_path("normal", 0, "a_1"),
        make_mimii_dg_path("anomaly", 0, "a_2"),
        make_mimii_dg_path("anomaly", 1, "a_2"),
    ]
    names += [make_mimii_dg_path("normal", index, "a_2", subset="train") for index in range(3)]
    result, _ = run_pairing(names)
    assert (result.pairs, len(result.unpaired), result.unused_train) == (1, 1, 3)
    result, _ = run_pairing(names, use_train=True)
    assert (result.pairs, result.unused_normal, result.unused_train) == (2, [], 2)


def test_pairing_depends_on_seed_but_not_on_other_machines(run_pairing):
    names = [f"pump/{label}/{index}.wav" for label in ("normal", "abnormal") for index in range(9)]
    _, first_rows = run_pairing(names)
    assert run_pairing(names, seed=1)[1] != first_rows
    assert run_pairing([name.replace("pump", "fan") for name in names])[1][9:] == first_rows


def test_pairing_writes_nothing_on_error(run_pairing, tmp_path):
    with pytest.raises(InputError, match="1 normal, 0 anomalous and 1 unlabelled"):
        run_pairing(["normal/a.wav", "b.wav"])
    assert not (tmp_path / "p.csv").exists()
    (tmp_path / "p.csv").write_text("my captions")
    with pytest.raises(InputError, match="--force"):
        write_pair_manifest(tmp_path / "in", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == "my captions"
    with pytest.raises(InputError, match=r"ends in \.csv"):
        write_pair_manifest(tmp_path / "in", tmp_path / "p.xlsx")


def test_pairing_keeps_symlinks_in_paths(run_pairing, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "in").symlink_to(tmp_path / "disk")
    assert run_pairing(["normal/a.wav", "abnormal/a.wav"])[1][0]["before"] == "in/normal/a.wav"


def test_pair_manifest_loads_after_captioning(tmp_path, monkeypatch):
    for index in range(8):
        write_audio(
            tmp_path / f"-6_dB/{'abnormal' if index % 2 else 'normal'}/{index}.wav",
            make_white_noise(index, 0.1),
        )
    monkeypatch.chdir(tmp_path)
    write_pair_manifest(Path("-6_dB"), output_path := Path("lists/pairs.csv"))
    output_path.write_text(output_path.read_text().replace(",,,,", ",,Louder.,,"))
    items = manifest.load(["stationary"], Split(), str(output_path)).items
    assert [item.id for item in items] == [f"-6_dB_000{index}" for index in (1, 2, 3, 4)]
    assert {item.clips[0].path.parent.name for item in items} == {"normal"}
