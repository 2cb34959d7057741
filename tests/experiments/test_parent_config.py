"""`init_from=`, through the training command."""

import hashlib
import json
import shutil

import pytest
import yaml
from helpers import (
    FORMAT_1,
    FREE_TEXT,
    assert_equal_weights,
    make_white_noise,
    read_metadata,
    read_metrics,
    read_weights,
    run_training,
    write_audio,
    write_pairs,
)

import onocap
from onocap.errors import InputError
from onocap.experiments.evaluation import evaluate_run
from onocap.inference.loading import BUILTIN_MODEL

pytestmark = pytest.mark.usefixtures("feature_cache", "skip_figures")

SHORT = ("trainer.max_epochs=1", "metrics=fast", "logger=[]")


def read_config(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def read_candidates(run):
    lines = (run / "predictions.jsonl").read_text().splitlines()
    return [json.loads(line)["candidate"] for line in lines]


@pytest.mark.slow
def test_run_inherits_from_its_parent_and_outlives_it(tmp_path, captioner_run):
    parent = shutil.copytree(captioner_run, tmp_path / "親, 1")
    overrides = [*write_pairs(tmp_path, "caption", FREE_TEXT, 12), f"init_from={parent}", *SHORT]
    overrides += ["encoder.width=16", "model.beams=1", "schedule.decay=false", "schedule.warmup=0"]
    expected = run_training(tmp_path / "expected", *overrides, "trainer.max_epochs=2")
    run = run_training(tmp_path / "run", *overrides)
    weights_hash = hashlib.sha256((parent / "model/weights.safetensors").read_bytes()).hexdigest()
    assert read_metrics(run)["run"]["parent"] == {
        "path": str(parent),
        "weights_sha256": weights_hash,
        "trained_on": "simulated machines, rule-labelled",
    }
    assert set(read_metadata(run)["parent_sources"]) > set(
        read_metadata(parent)["training_sources"]
    )
    model = read_config(run)["model"]
    assert (model["layers"], model["feed_forward"], model["beams"]) == (1, 32, 1)
    assert read_weights(run)["mean"].equal(read_weights(parent)["mean"])
    shutil.rmtree(parent)
    run_training(run, f"resume={run}", "trainer.max_epochs=2")
    assert_equal_weights(run, expected)
    (run / "predictions.jsonl").unlink()
    assert evaluate_run(run).report["test"] == read_metrics(expected)["test"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["encoder.width=64"], r"encoder\.width=64 conflicts with the parent's 16"),
        (["features.shift_ms=16"], r"features\.shift_ms=16 conflicts with the parent's 32"),
        (["encoder=traenc"], "encoder=traenc conflicts with the parent's spaattn"),
        (["encoder=contrast_text"], "encoder=contrast_text conflicts with the parent's spaattn"),
        (["model.beam=2"], "Did you mean beams"),
        (["model=blstm_ctc"], "is a captioner, and this run needs a transcriber"),
        (["init_from=absent"], "absent: not a model directory"),
        (["init_from=null", "freeze_encoder=true"], "freeze_encoder=true needs init_from"),
        (["init_from=null", "encoder=contrast_text"], "needs a change classifier"),
    ],
)
def test_conflicting_override_is_rejected(tmp_path, captioner_run, overrides, message):
    with pytest.raises(InputError, match=message):
        run_training(tmp_path / "run", f"init_from={captioner_run}", "data.size=10", *overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("text", ["${oc.env:HOME}", {"_target_": "builtins.print"}])
def test_hydra_syntax_in_a_parent_is_rejected(tmp_path, text):
    path = shutil.copytree(BUILTIN_MODEL, tmp_path / "parent") / "model.json"
    metadata = json.loads(path.read_text())
    metadata["model"]["templates"][0]["note"] = text
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=r"templates\[0\]\.note has Hydra syntax"):
        run_training(tmp_path / "run", f"init_from={path.parent}")


def test_format_1_transcriber_is_fine_tuned_on_the_task_of_its_manifest(tmp_path):
    parent = FORMAT_1 / "models/blstm_ctc"
    data = "data=manifest", f"data.path={FORMAT_1 / 'events.csv'}"
    run = run_training(tmp_path, *data, f"init_from={parent}", "freeze_encoder=true", *SHORT)
    child_state, parent_state = (onocap.load_model(path).state_dict() for path in (run, parent))
    changed = {name for name, tensor in child_state.items() if not tensor.equal(parent_state[name])}
    assert changed == {"output.weight", "output.bias"}


@pytest.mark.slow
def test_builtin_transcriber_is_selected_by_a_manifest_of_events(tmp_path):
    data = "data=manifest", f"data.path={FORMAT_1 / 'events.csv'}"
    run = run_training(tmp_path, *data, "init_from=builtin", *SHORT)
    parent, child = (onocap.load_model(path) for path in (BUILTIN_MODEL / "transcriber", run))
    assert child.vocabulary.tokens[: len(parent.vocabulary)] == parent.vocabulary.tokens
    assert (child.output.weight - parent.output.weight).abs().max() < 0.01


@pytest.mark.slow
def test_recordings_of_the_parent_are_not_tested_on(tmp_path, manifest_overrides):
    parent = run_training(tmp_path / "parent", *manifest_overrides, *SHORT)
    manifest = tmp_path / "音 pairs.csv"
    header, *rows = manifest.read_text().splitlines()
    other = tmp_path / "other.csv"
    rows = [rows[0].replace("train", "test"), rows[8], rows[9].replace("test", "train")]
    other.write_text("\n".join([header, *rows]))
    data = "data=manifest", f"data.path={other}"
    run = run_training(tmp_path / "run", *data, f"init_from={parent / 'model'}", *SHORT)
    assert read_metrics(run)["data"]["test"] == 1
    other.write_text("\n".join([header, rows[0]]))
    with pytest.raises(InputError, match="no item is left to test on"):
        evaluate_run(run, data)


@pytest.mark.slow
def test_builtin_model_learns_free_text_from_few_captions(tmp_path):
    data = write_pairs(tmp_path, "caption", FREE_TEXT, 21)
    overrides = "init_from=builtin", "metrics=fast", "trainer.max_epochs=60", "logger=[]"
    run = run_training(tmp_path / "run", *data, *overrides)
    assert read_candidates(run) == list(FREE_TEXT * 2)
    (run / "predictions.jsonl").unlink()
    assert evaluate_run(run).report["test"] == read_metrics(run)["test"]
    result = onocap.explain(tmp_path / "18_0.wav", tmp_path / "18_1.wav", model=run)
    assert result.captions == {"caption": FREE_TEXT[0]}
    child = run_training(tmp_path / "child", *data, f"init_from={run}", *SHORT)
    assert read_candidates(child) == list(FREE_TEXT * 2)


@pytest.mark.slow
def test_builtin_model_learns_the_templates_of_its_captions(tmp_path):
    captions = 'A "piii" noise started.', 'The "piii" noise stopped.', "Nothing changed."
    data = write_pairs(tmp_path, "stationary", captions, 15)
    run = run_training(tmp_path / "run", *data, "init_from=builtin", *SHORT, "trainer.max_epochs=3")
    assert read_config(run)["model"]["_target_"] == "change_classifier"
    endings = [candidate.split()[-1] for candidate in read_candidates(run)]
    assert endings == ["started.", "stopped.", "changed."] * 2


@pytest.mark.slow
def test_builtin_model_adapts_to_normal_recordings(tmp_path):
    for index in range(6):
        write_audio(tmp_path / f"normal/{index}.wav", make_white_noise(index, 2.0))
    data = "data=injected", f"data.recordings={tmp_path / 'normal'}", "data.size=20"
    run = run_training(tmp_path / "run", "init_from=builtin", *data, "data.seconds=2", *SHORT)
    assert read_config(run)["data"]["variety"] == "field"
    assert evaluate_run(run).report["test"] == read_metrics(run)["test"]
    result = onocap.explain(tmp_path / "normal/0.wav", tmp_path / "normal/1.wav", model=run)
    assert list(result.captions) == ["stationary", "periodic", "non_periodic"]
    assert not result.changes
