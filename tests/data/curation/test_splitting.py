import csv
import json
import random
import re
from collections import Counter
from itertools import combinations

import pytest
from helpers import parse_json_lines

from onocap.data.curation.splitting import SplitOptions, split_manifest
from onocap.errors import InputError
from onocap.text.templates import CATEGORIES


def make_pair_rows(pair_count, vocabulary_size=6, machine_count=2, seed=0):
    """Return manifest rows whose onomatopoeia follow a Zipf distribution."""
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, vocabulary_size + 1)]
    word_indices = iter(rng.choices(range(vocabulary_size), weights, k=3 * pair_count))
    return [
        {
            "id": f"{index:04}",
            "before": f"n{index}.wav",
            "after": f"a{index}.wav",
            "machine": f"m{index % machine_count}",
        }
        | {category: f'A "w{next(word_indices)}" sound.' for category in CATEGORIES}
        for index in range(pair_count)
    ]


def count_words(rows):
    return Counter(
        (c, word) for row in rows for c in CATEGORIES for word in re.findall(r"\w+", row[c].lower())
    )


def select_rows(rows, name):
    return [row for row in rows if row["split"] == name]


@pytest.fixture
def run_split(tmp_path):
    def run_split(rows, **options):
        (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
        output_path = tmp_path / "out.jsonl"
        result = split_manifest(
            tmp_path / "in.jsonl", output_path, SplitOptions(force=True, **options)
        )
        return result, parse_json_lines(output_path.read_text("utf-8"))

    return run_split


def test_split_manifest_satisfies_all_constraints_at_paper_size(run_split):
    result, rows = run_split(make_pair_rows(1500, vocabulary_size=900, machine_count=5))
    train_counts, test_counts = (
        count_words(select_rows(rows, "train")),
        count_words(select_rows(rows, "test")),
    )
    assert all(train_counts[word] > count for word, count in test_counts.items())
    assert list(Counter(row["machine"] for row in select_rows(rows, "test")).values()) == [75] * 5
    assert result.items == {"train": 1125, "test": 375}
    assert (result.vocabulary_violations, result.is_optimal) == ([], True)
    assert result.only_in_train == Counter(
        category for category, _ in train_counts.keys() - test_counts.keys()
    )


@pytest.mark.parametrize("seed", range(10))
def test_split_manifest_matches_brute_force_and_lists_violations(run_split, seed):
    result, rows = run_split(
        make_pair_rows(12, vocabulary_size=4 + 2 * seed, machine_count=3, seed=seed), seed=seed
    )
    total_counts = count_words(rows)

    def compute_costs(held_out_rows):
        test_counts = count_words(held_out_rows)
        machine_counts = Counter(row["machine"] for row in held_out_rows)
        return (
            sum(test_counts[word] == total_counts[word] for word in test_counts),
            sum(max(0, test_counts[word] - (total_counts[word] - 1) // 2) for word in test_counts),
            sum(abs(machine_counts[f"m{index}"] - 1) for index in range(3)),
        )

    held_out_rows = select_rows(rows, "test")
    assert len(held_out_rows) == 3
    assert compute_costs(held_out_rows) == min(map(compute_costs, combinations(rows, 3)))
    assert {(v.category, v.word.strip('"')) for v in result.vocabulary_violations} == {
        word
        for word, count in count_words(held_out_rows).items()
        if 2 * count >= total_counts[word]
    }


@pytest.mark.slow
@pytest.mark.parametrize("pair_count", [1_500, 15_000])
@pytest.mark.parametrize("words_per_pair", [0.5, 5])  # 5 is infeasible
def test_split_manifest_solves_large_manifests_within_time_limit(
    run_split, pair_count, words_per_pair
):
    result, _ = run_split(
        make_pair_rows(
            pair_count, vocabulary_size=int(pair_count * words_per_pair), machine_count=5
        )
    )
    assert result.is_optimal
    assert result.items["test"] == pair_count // 4
    assert bool(result.vocabulary_violations) == (words_per_pair == 5)


def test_split_manifest_constrains_both_validation_and_test(run_split):
    result, rows = run_split(make_pair_rows(200, vocabulary_size=60), validation=0.1)
    assert result.items == {"train": 130, "validation": 20, "test": 50}
    train_counts = count_words(select_rows(rows, "train"))
    for name in "validation", "test":
        assert all(
            train_counts[word] > count
            for word, count in count_words(select_rows(rows, name)).items()
        )


def test_split_manifest_depends_on_seed_without_row_order_bias(run_split):
    rows = make_pair_rows(400)
    first, repeated, other = (
        select_rows(run_split(rows, seed=seed)[1], "test") for seed in (0, 0, 1)
    )
    assert first == repeated
    assert 10 < sum(row in first for row in other) < 45  # the expected overlap is 25
    assert 35 < sum(int(row["id"]) < 200 for row in first) < 65


def test_split_manifest_defaults_to_miyazaki_sizes_for_events(run_split):
    rows = [{"audio": f"{index}.wav", "onomatopoeia": "コン"} for index in range(2600)]
    assert Counter(row["split"] for row in run_split(rows)[1]) == {
        "train": 2000,
        "validation": 500,
        "test": 100,
    }


def test_split_manifest_holds_out_entire_group(run_split):
    result, rows = run_split(make_pair_rows(50, machine_count=5), group_column="machine")
    assert list(Counter(row["machine"] for row in select_rows(rows, "test")).values()) == [10]
    assert (result.items["test"], result.requested_counts["test"]) == (10, 12)


@pytest.mark.parametrize("link", ["path", "copy", "source", "esc50"])
def test_split_manifest_groups_items_with_shared_recording(run_split, tmp_path, link):
    rows = [{"id": index, "audio": f"{index}.wav"} for index in range(40)]
    for index, row in enumerate(rows):
        if link == "copy":
            (tmp_path / row["audio"]).write_text(str(index // 4))
        row |= {
            "path": {"audio": f"{'./' * (index % 2)}{index // 4}.wav"},
            "source": {"source": index // 4},
            "esc50": {"audio": f"1-{index // 4}-{'ABCD'[index % 4]}-0.wav"},
        }.get(link, {})
    result, rows = run_split(rows)
    assert len({(index // 4, row["split"]) for index, row in enumerate(rows)}) == 10
    assert result.items == {"train": 24, "validation": 8, "test": 8}


def test_split_manifest_requires_by_id_when_all_items_are_linked(run_split):
    rows = [row | {"before": "same.wav"} for row in make_pair_rows(8)]
    with pytest.raises(InputError, match="--by id"):
        run_split(rows)
    assert run_split(rows, group_column="id")[0].items == {"train": 6, "test": 2}


def test_split_manifest_preserves_cells_and_rebases_paths(tmp_path):
    lines = [
        "\ufeffID;before;after;split;stationary;;note",
        "007;a\\0.wav;/abs/1.wav;dev;Louder.;extra;'=1+1",
        "8;a/2.wav;a/3.wav;;Louder.;;NA",
        "007;;;;Much louder.;;ブーン",
    ]
    (tmp_path / "m.csv").write_text("\r\n".join(lines), encoding="utf-8")
    split_manifest(tmp_path / "m.csv", output_path := tmp_path / "sub/m.csv", SplitOptions())
    assert list(csv.reader(output_path.read_text("utf-8").splitlines())) == [
        ["id", "before", "after", "split", "stationary", "unnamed_6", "note"],
        ["007", "../a/0.wav", "/abs/1.wav", "train", "Louder.", "extra", "'=1+1"],
        ["8", "../a/2.wav", "../a/3.wav", "test", "Louder.", "", "NA"],
        ["007", "", "", "train", "Much louder.", "", "ブーン"],
    ]


@pytest.mark.parametrize(
    ("row_update", "options", "message"),
    [
        ({"id": ""}, {}, "line 1: id is empty"),
        ({"id": "0001"}, {}, "line 2: before differs"),
        ({"machine": ""}, {"group_column": "machine"}, "line 1: machine is empty"),
        ({}, {"stratify_column": "site"}, "no column site"),
        ({}, {"test": 0.6, "validation": 0.4}, "leave items to train on"),
        ({}, {"time_limit": 1e-9}, "--time-limit"),
    ],
)
def test_split_manifest_writes_nothing_on_error(run_split, tmp_path, row_update, options, message):
    first, *rest = make_pair_rows(8)
    with pytest.raises(InputError, match=message):
        run_split([first | row_update, *rest], **options)
    assert not (tmp_path / "out.jsonl").exists()
