"""W&B in offline mode, and MLflow on a SQLite file."""

__lazy_modules__ = ["mlflow", "wandb", "wandb.proto.wandb_internal_pb2"]

import json
import struct

import mlflow
import pytest
import wandb
from helpers import TINY_CAPTIONER, read_metadata, read_metrics, run_process, run_training
from wandb.proto.wandb_internal_pb2 import Record

from onocap.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_figures")]
TINY = (*TINY_CAPTIONER, "data.size=20", "trainer.max_epochs=2")
GMM_HMM = ("model=gmm_hmm", "data.size=40", "model.mixtures=1", "trainer.max_epochs=1")


@pytest.fixture(autouse=True)
def offline_trackers(tmp_path, monkeypatch, feature_cache):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in "CONFIG", "CACHE", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb_home"))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    yield
    wandb.teardown()


def read_mlflow_runs(directory):
    client = mlflow.MlflowClient(f"sqlite:///{directory}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("onocap").experiment_id])
    return sorted(runs, key=lambda run: run.info.run_name)


def read_wandb_records(run):
    """Parse the transaction log: a 7-byte header, then LevelDB's chunks in blocks of 32 KiB."""
    (path,) = run.glob("wandb/offline-run-*/*.wandb")
    content, offset, payload, records = path.read_bytes(), 7, b"", []
    while offset < len(content):
        if (remaining := -offset % 32768) < 7:
            offset += remaining
        length, kind = struct.unpack_from("<HB", content, offset + 4)
        payload += content[offset + 7 : offset + 7 + length]
        offset += 7 + length
        if kind in (1, 4):  # a complete record, or its last chunk
            records.append(Record.FromString(payload))
            payload = b""
    return records


def parse_wandb_items(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def assert_wandb_run_matches(run, seed):
    records = read_wandb_records(run)
    config = parse_wandb_items(item for record in records for item in record.config.update)
    history = parse_wandb_items(item for record in records for item in record.history.item)
    assert (config["seed"], config["data"]["size"]) == (seed, 20)
    assert history["test/cider"] == read_metrics(run)["test"]["cider"]
    assert history["validation_loss"] == read_metadata(run)["history"][-1]["validation_loss"]
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [0]


def test_each_job_of_a_sweep_gets_one_run_with_config_and_scores(tmp_path):
    sweep = run_training(tmp_path / "sweep", "-m", *TINY, "logger=[csv,wandb,mlflow]", "seed=0,1")
    runs = read_mlflow_runs(tmp_path)
    assert [run.info.run_name for run in runs] == ["sweep/0", "sweep/1"]
    for seed, run in enumerate(runs):
        report = read_metrics(sweep / str(seed))
        assert (run.info.status, run.data.params["seed"]) == ("FINISHED", str(seed))
        assert run.data.params["model/encoder/width"] == "16"
        assert run.data.metrics["test/cider"] == report["test"]["cider"]
        assert run.data.metrics["constant/cider"] == report["controls"]["constant"]["cider"]
        assert_wandb_run_matches(sweep / str(seed), seed)
    assert len({read_metadata(sweep / name)["tracker_ids"]["wandb"] for name in "01"}) == 2


def test_spawned_processes_log_to_the_run_of_their_job(tmp_path, feature_cache):
    overrides = [*TINY, "logger=[wandb,mlflow]", "trainer.devices=2", "trainer.accelerator=cpu"]
    run_process("train.py", *overrides, f"output_dir={tmp_path}/run", cache=feature_cache.parent)
    assert_wandb_run_matches(tmp_path / "run", 0)
    (run,) = read_mlflow_runs(tmp_path)
    assert {"train_loss", "test/cider"} <= run.data.metrics.keys()


def test_parallel_jobs_without_gradients_share_a_new_database(tmp_path, feature_cache):
    overrides = [*GMM_HMM, "sweep=joblib", "logger=[mlflow]", "model.states=1,2"]
    run_process("train.py", *overrides, f"output_dir={tmp_path}/sweep", cache=feature_cache.parent)
    actual = [run.data.metrics["test/per"] for run in read_mlflow_runs(tmp_path)]
    assert actual == [read_metrics(tmp_path / "sweep" / name)["test"]["per"] for name in "01"]


def test_requeued_job_continues_its_failed_run(tmp_path, monkeypatch):
    overrides = [*TINY, "logger=[mlflow]"]
    with monkeypatch.context() as patch:
        patch.setattr("onocap.experiments.runs.write_predictions", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_training(tmp_path / "run", *overrides)
    assert [run.info.status for run in read_mlflow_runs(tmp_path)] == ["FAILED"]
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    run_training(tmp_path / "run", *overrides)
    assert [run.info.status for run in read_mlflow_runs(tmp_path)] == ["FINISHED"]
    run_training(tmp_path / "run", f"resume={tmp_path}/run", *overrides, "trainer.max_epochs=3")
    epochs = {run.data.params["trainer/max_epochs"] for run in read_mlflow_runs(tmp_path)}
    assert epochs == {"2", "3"}


def test_unknown_tracker_setting_is_named(tmp_path):
    with pytest.raises(InputError, match=r"logger\.wandb.*entiti"):
        run_training(tmp_path / "run", *TINY, "logger=[wandb]", "+logger.wandb.entiti=lab")
