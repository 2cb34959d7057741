"""Files written by earlier releases load, evaluate and resume.

Release 0.1.0 wrote every fixture in `format_1/`, from synthetic tones and noise. The JSON files
beside them contain that release's fp32 outputs. Label databases are in labelling/test_database.py.
It also wrote the runs in `format_1_text/`, on labels that the current text rules read differently.
"""

import json
import shutil

import pytest
import torch
from helpers import (
    FORMAT_1,
    make_impulse,
    make_pulse_train,
    make_tone,
    make_white_noise,
    parse_json_lines,
    read_metadata,
    read_metrics,
)

import onocap
from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run
from onocap.metrics import read_items
from onocap.models.files import load_model

MODEL_OUTPUTS, BUILTIN_OUTPUTS, RESUMED_RUNS = (
    json.loads((FORMAT_1 / f"{name}.json").read_text("utf-8"))
    for name in ("model_outputs", "builtin_outputs", "resumed_runs")
)


@pytest.fixture(params=[False, True], ids=["cpu_without_bf16", "cpu_with_bf16"])
def cpu_capabilities(request, monkeypatch):
    for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported"):
        monkeypatch.setattr(torch.cpu, name, lambda: request.param)


@pytest.mark.usefixtures("cpu_capabilities")
@pytest.mark.parametrize("name", MODEL_OUTPUTS)
def test_stored_model_gives_recorded_outputs(name):
    model = load_model(FORMAT_1 / name)
    for index, (text, score) in zip((4, 5), MODEL_OUTPUTS[name], strict=True):
        before, after = (FORMAT_1 / f"audio/{index}{side}.wav" for side in "ab")
        if model.clips_per_item == 2:
            result = onocap.explain(before, after, model)
            actual = result.captions["stationary"], result.change_score
        else:
            (result,) = onocap.transcribe([after], model, n_best=2)
            actual = result.kana, result.n_best[0].probability
        assert actual == (text, pytest.approx(score, rel=0.01))


def make_hum(seed, seconds=4):
    return make_white_noise(seed, seconds, 0.01) + make_tone(180, seconds, 0.02)


BUILTIN_INPUTS = {
    "unchanged": lambda: (make_hum(0), make_hum(1)),
    "louder": lambda: (make_hum(0), 3 * make_hum(1)),
    "tone": lambda: (make_hum(0), make_hum(1) + make_tone(1200, 4, 0.03)),
    "ticks": lambda: (make_hum(0) + make_pulse_train(4, 4), make_hum(1)),
    "knock": lambda: (make_hum(0), make_hum(1) + make_impulse(2, 4)),
    "long": lambda: (make_hum(0, 21), make_hum(1, 31) + make_impulse(25, 31)),
}


@pytest.mark.parametrize("name", BUILTIN_OUTPUTS)
def test_builtin_model_detects_the_changes_that_its_first_release_did(name):
    changes = onocap.explain(*BUILTIN_INPUTS[name](), sample_rate=16_000).changes
    expected = [(c["category"], c["change"]) for c in BUILTIN_OUTPUTS[name]["changes"]]
    assert [(change.category, change.change) for change in changes] == expected


def read_history(run):
    return read_metadata(run)["history"]


@pytest.mark.usefixtures("skip_figures")
def test_finished_run_evaluates_and_resumes(stored_run):
    scores = read_metrics(stored_run)["test"]
    (stored_run / "predictions.jsonl").unlink()
    assert evaluate_run(stored_run).report["test"] == pytest.approx(scores)
    main([f"resume={stored_run}", "trainer.max_epochs=62"])
    assert [entry["epoch"] for entry in read_history(stored_run)] == list(range(1, 63))
    assert read_metrics(stored_run)["test"]["change_f1"] == 1


@pytest.mark.parametrize("name", RESUMED_RUNS)
def test_unfinished_run_resumes_as_in_its_release(stored_run, monkeypatch, name):
    monkeypatch.setattr("onocap.reports.pictures.EXAMPLE_COUNT", 1)
    run, expected = stored_run.with_name(name), RESUMED_RUNS[name]
    main([f"resume={run}"])
    assert read_history(run) == [pytest.approx(entry, rel=0.02) for entry in expected["history"]]
    predictions = parse_json_lines((run / "predictions.jsonl").read_text())
    assert [row["references"] for row in predictions] == expected["references"]
    (run / "predictions.jsonl").unlink()
    assert evaluate_run(run).report["test"] == read_metrics(run)["test"]


@pytest.mark.slow
def test_panns_traenc_config_resumes_and_evaluates(stored_run):
    run = stored_run.with_name("panns_run")
    main([f"resume={run}"])
    assert read_metrics(run)["run"]["cnn14_weights"] == "random"
    assert evaluate_run(run).report["test"] == read_metrics(run)["test"]


@pytest.fixture
def text_runs(stored_run, skip_figures):
    fixtures = FORMAT_1.with_name("format_1_text")
    return shutil.copytree(fixtures, stored_run.parent, dirs_exist_ok=True)


def read_predictions(run):
    return [(item.candidate, item.references) for item in read_items(run)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kana_run", "free_text_run", "accents_run"])
def test_run_keeps_its_text_rules(text_runs, name):
    run = text_runs / name
    expected_predictions, expected = read_predictions(run), load_model(run).get_config()
    (run / "predictions.jsonl").unlink()
    evaluate_run(run)
    assert read_predictions(run) == expected_predictions
    shutil.rmtree(run / "model")
    main([f"resume={run}", "trainer.max_epochs=1"])
    actual = load_model(run).get_config()
    for key in "tokens", "templates", "romaji_version":
        assert actual.get(key) == expected.get(key)


@pytest.mark.parametrize("command", [evaluate_run, lambda run: main([f"resume={run}"])])
def test_leakage_of_stored_run_is_recorded(text_runs, command):
    run = text_runs / "kana_run"  # audio/0b.wav is in train and in test
    fingerprint = read_metadata(run)["data"]["fingerprint"]
    (run / "predictions.jsonl").unlink()
    command(run)
    data = read_metrics(run)["data"]
    assert (data["leaked_items"], data["fingerprint"]) == (1, fingerprint)
