"""Sweeps of hand-written predictions, in which ROUGE-L is the fraction of exact matches."""

import csv
import json
import shutil
import subprocess
from functools import cache
from statistics import stdev

import pytest
from click.testing import CliRunner
from helpers import FORMAT_1, parse_json_lines, read_metrics, read_tree
from omegaconf import OmegaConf

import onocap
from onocap.cli.compare import compare
from onocap.errors import InputError
from onocap.experiments.overrides import compose_config
from onocap.reports import results
from onocap.reports.headings import format_setting_headings
from onocap.runs.directory import RunDirectory
from onocap.storage import write_json_lines, write_text

ITEM_COUNT = 20


@cache
def get_default_config():
    config = compose_config(
        ["metrics=[rouge_l]", "scoring.sound_words=[]", "+scoring.tokenizer=nltk"]
    )
    return OmegaConf.to_container(config, resolve=True)


def write_run(path, match_count, seed=0, reference="a cat", description="toy data", **settings):
    """`settings` are overrides, with `__` in place of each dot."""
    run, config = RunDirectory(path), OmegaConf.create(get_default_config())
    overrides = {key.replace("__", "."): value for key, value in settings.items()} | {"seed": seed}
    for key, value in overrides.items():
        OmegaConf.update(config, key, value)
    write_text(run.config, OmegaConf.to_yaml(config))
    run.update_metadata(
        overrides=[f"{key}={value}" for key, value in overrides.items()],
        data={"description": description, "fingerprint": description},
        run={"parameters": 1000},
    )
    for name, count in {"test": match_count, "constant": 2, "shuffled_audio": 1}.items():
        rows = [
            {"id": str(n), "candidate": reference if n < count else "x", "references": [reference]}
            for n in range(ITEM_COUNT)
        ]
        write_json_lines(run.get_predictions_path(name), rows)
    return path


def write_sweep(directory, match_counts_by_rate, **options):
    jobs = [
        (rate, seed, count)
        for rate, counts in match_counts_by_rate.items()
        for seed, count in enumerate(counts)
    ]
    for index, (rate, seed, count) in enumerate(jobs):
        write_run(directory / str(index), count, seed, schedule__learning_rate=rate, **options)
    return directory


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_sweep_is_grouped_into_means_with_controls_and_bold(tmp_path):
    sweep = write_sweep(tmp_path / "sweep_#1 50%", {0.1: [18, 20], 0.2: [4, 6, 8]})
    (sweep / "5").mkdir()  # a job that failed before writing anything
    before = read_tree(sweep)
    result = CliRunner().invoke(compare, [str(sweep), "--out", str(tmp_path / "tables")])
    assert (result.exit_code, read_tree(sweep)) == (0, before)
    assert "**0.950 ± 0.071**" in result.stdout
    _, worse = read_rows(tmp_path / "tables/comparison.csv")
    assert (worse["schedule.learning_rate"], worse["seeds"]) == ("0.2", "3")
    assert float(worse["rouge_l"]) == pytest.approx(0.3)
    assert float(worse["rouge_l_std"]) == pytest.approx(stdev([0.2, 0.3, 0.4]))
    markdown = (tmp_path / "tables/comparison.md").read_text()
    assert "| learning rate | parameters | seeds | ROUGE-L |" in markdown
    assert (
        "| 0.1 | 1,000 | 2 | **0.950 ± 0.071** |\n| 0.2 | 1,000 | 3 | 0.300 ± 0.100 |" in markdown
    )
    assert "| 0.2 | constant | 0.100 |\n| 0.2 | shuffled_audio | 0.050 |" in markdown
    assert "5 is excluded" in markdown
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    document += r"\input{comparison}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", document], cwd=tmp_path / "tables", check=True)


def test_higher_mean_is_not_bold_without_a_significant_test(tmp_path):
    table = onocap.compare(write_sweep(tmp_path, {0.1: [12, 12], 0.2: [9, 9]}))
    (test,) = table.tests[()]
    assert test.p_value == pytest.approx(2 / 2**3, abs=0.02)  # a sign test on three items
    assert "**" not in table.to_markdown()


def test_only_systems_with_the_same_test_items_are_compared(tmp_path):
    for name, reference in ("stationary", "a cat"), ("periodic", "a dog"):
        options = {"reference": reference, "task__target_names": [name]}
        write_sweep(tmp_path / name, {0.1: [20], 0.2: [3]}, description=name, **options)
    paths = [str(tmp_path / name) for name in ("stationary", "periodic")]
    tests = parse_json_lines(CliRunner().invoke(compare, [*paths, "--json"]).stdout)
    assert [(test["first"], test["second"]) for test in tests] == [("0.1", "0.2")] * 2
    table = onocap.compare(*paths)
    assert [row["data"] for row in table.rows] == ["stationary"] * 2 + ["periodic"] * 2
    assert (table.key_names[0], table.to_markdown().count("**1.000**")) == ("category", 2)


def test_new_seeds_join_a_system_and_repeated_seeds_do_not(tmp_path):
    first, repeated = (write_sweep(tmp_path / name, {0.1: [4, 6]}) for name in ("a", "b"))
    extra = write_run(tmp_path / "extra", 8, seed=2, schedule__learning_rate=0.1)
    assert [row["seeds"] for row in onocap.compare(first, extra, first / "0").rows] == [3]
    rows = onocap.compare(first, repeated).rows
    assert [(row["system"], row["seeds"]) for row in rows] == [(str(first), 2), (str(repeated), 2)]
    write_run(first / "2", 20, seed=1, schedule__learning_rate=0.1)
    table = onocap.compare(first)
    assert table.rows[0]["rouge_l"] == pytest.approx(0.25)
    assert "repeats the seed" in table.notes[0]


def test_rows_are_labelled_by_defaults_configs_and_file_names(tmp_path):
    default, wide = write_run(tmp_path / "a", 5), write_run(tmp_path / "b", 9, model__layers=6)
    assert [row["model.layers"] for row in onocap.compare(default, wide).rows] == ["3", "6"]
    RunDirectory(wide).update_metadata(overrides=[])  # as if a YAML file had set it
    assert [row["model.layers"] for row in onocap.compare(default, wide).rows] == ["3", "6"]
    table = onocap.compare(default, file := wide / "predictions.jsonl")
    assert [row["system"] for row in table.rows] == [str(default), str(file)]
    assert [test.difference for test in table.tests[()]] == [pytest.approx(-0.2)]


def test_runs_without_out_are_compared_one_by_one(tmp_path):
    paths = [str(run) for run in sorted(write_sweep(tmp_path, {0.1: [4, 6]}).iterdir())]
    options = ["--metrics=rouge_l", "--tokenizer=nltk", "--json"]
    test = json.loads(CliRunner().invoke(compare, [*paths, *options]).stdout)
    assert [test["first"], test["second"]] == paths


def test_large_group_tests_only_the_best_system_with_the_same_correction(tmp_path, monkeypatch):
    sweep = write_sweep(tmp_path, {0.1: [1], 0.2: [20], 0.3: [2], 0.4: [3]})
    all_pairs = onocap.compare(sweep).tests[()]
    monkeypatch.setattr(results, "MAX_SYSTEMS_FOR_ALL_PAIRS", 3)
    actual = [test.adjusted_p for test in onocap.compare(sweep).tests[()]]
    assert actual == [test.adjusted_p for test in all_pairs if "0.2" in (test.first, test.second)]


def test_stored_sbert_model_is_not_loaded(tmp_path):
    run = write_run(tmp_path, 1, scoring__sbert_model="unknown/model")
    with pytest.raises(InputError, match="--sbert-model unknown/model"):
        onocap.compare(run, metrics="sbert")


def test_sweep_without_finished_runs_is_rejected(tmp_path):
    (tmp_path / "0").mkdir()
    with pytest.raises(InputError, match="no finished run"):
        onocap.compare(tmp_path)


def test_format_1_run_gets_its_stored_scores():
    (row,) = onocap.compare(run := FORMAT_1 / "captioner_run").rows
    assert row["rouge_l"] == pytest.approx(read_metrics(run)["test"]["rouge_l"])


def test_setting_headings_stay_distinct():
    keys = ["model.encoder._target_", "data.size", "model.steps", "schedule.steps"]
    assert format_setting_headings(keys) == ["encoder", "data size", *keys[2:]]
