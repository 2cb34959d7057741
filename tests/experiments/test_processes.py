"""Runs in separate processes: signals, launchers and DDP."""

__lazy_modules__ = ["optuna", "lightning_fabric.utilities"]

import signal
import socket
import subprocess
import time

import optuna
import psutil
import pytest
import torch
from helpers import (
    TINY_CAPTIONER,
    assert_equal_weights,
    read_metadata,
    read_metrics,
    read_weights,
    run_process,
    run_training,
    start_process,
)
from lightning_fabric.utilities import rank_zero_only
from omegaconf import OmegaConf

from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_figures")]
# 24 training items make 4 full batches.
TINY = (*TINY_CAPTIONER, "data.size=40", "schedule.batch_size=6", "trainer.accelerator=cpu")
SHORT = (*TINY, "trainer.max_epochs=2", "model.dropout=0", "trainer.precision=32-true")
LONG = (*TINY, "trainer.max_epochs=30")


@pytest.fixture(scope="module")
def cache(feature_cache):
    """The subprocesses' ONOCAP_CACHE. They use one thread, and so must runs in this process."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield feature_cache.parent
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory, cache):
    return run_training(tmp_path_factory.mktemp("uninterrupted"), *LONG)


@pytest.fixture(scope="module")
def single_process_runs(tmp_path_factory, cache):
    """For each seed, a run that accumulates the two batches that two processes would average."""
    overrides = [*SHORT, "trainer.accumulate_grad_batches=2"]
    return [
        run_training(tmp_path_factory.mktemp("single"), *overrides, f"seed={n}") for n in (0, 1)
    ]


def wait_until(condition, description):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.01)


def wait_until_exists(path):
    wait_until(path.exists, path)


def wait_for_more_epochs(log_path, epoch_count):
    expected = log_path.read_text().count("Epoch") + epoch_count
    wait_until(lambda: log_path.read_text().count("Epoch") >= expected, f"epoch {expected}")


def make_slurm_environment(task_count, rank=0, is_srun=False):
    """The variables of `sbatch --ntasks=N` on one node, and of `srun` inside it."""
    variables = {"NTASKS": task_count, "PROCID": rank, "LOCALID": rank, "NNODES": 1, "NODEID": 0}
    variables |= {"JOB_ID": 4321, "JOB_NAME": "train.sh", "NODELIST": "127.0.0.1"}
    variables |= {"STEP_ID": 0} if is_srun else {}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


def assert_matches_single_process(run, single_process_run):
    summary = read_metrics(run)["run"]
    assert (summary["world_size"], summary["steps"]) == (2, 4)
    expected = read_weights(single_process_run)
    torch.testing.assert_close(read_weights(run), expected, rtol=0, atol=1e-5)


def restore_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_killed_run_resumes_to_the_same_weights(tmp_path, cache, uninterrupted_run, signal_number):
    arguments = ["train.py", *LONG, f"output_dir={tmp_path}"]
    process = start_process(
        *arguments, cache=cache, stderr=subprocess.DEVNULL, preexec_fn=restore_sigint
    )
    wait_until_exists(tmp_path / "checkpoints/last.ckpt")
    process.send_signal(signal_number)
    assert process.wait() != 0
    assert not (tmp_path / "model").exists()
    main([f"resume={tmp_path}"])
    assert_equal_weights(tmp_path, uninterrupted_run)


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_parallel_jobs_use_one_feature_cache(tmp_path, launcher):
    sweep = ["-m", f"sweep={launcher}", *SHORT, "category=stationary,periodic"]
    output = run_process("train.py", *sweep, f"output_dir={tmp_path}/sweep", cache=tmp_path)
    assert "Test scores of the sweep" in output
    assert len((tmp_path / "sweep/summary.csv").read_text().splitlines()) == 3
    assert all(read_metrics(tmp_path / f"sweep/{n}")["run"]["steps"] == 8 for n in (0, 1))
    assert len(list(tmp_path.glob("features/*.f16"))) == 1


def test_preempted_job_is_requeued_and_resumes(tmp_path, cache, uninterrupted_run):
    # The job's config names an import path, which it may use again without --plugin.
    callbacks = "trainer.callbacks=[{_target_:pytorch_lightning.Callback}]"
    process = start_process(
        "train.py", "sweep=submitit_local", *LONG, callbacks, f"output_dir={tmp_path}", cache=cache
    )
    wait_until_exists(tmp_path / "0/checkpoints/last.ckpt")
    descendants = psutil.Process(process.pid).children(recursive=True)
    (job,) = [child for child in descendants if "submitit.core._submit" in child.cmdline()]
    # Slurm's order: SIGCONT and SIGTERM start the grace time, and the job's --signal follows.
    job.send_signal(signal.SIGCONT)
    job.send_signal(signal.SIGTERM)
    wait_for_more_epochs(tmp_path / "0/train.log", 2)
    job.send_signal(signal.SIGUSR2)
    assert process.wait(300) == 0
    assert len(read_metadata(tmp_path / "0")["resumed_in"]) == 1
    assert_equal_weights(tmp_path / "0", uninterrupted_run)


def test_optuna_optimizes_a_validation_score(tmp_path, cache):
    overrides = [override for override in SHORT if "learning_rate" not in override]
    storage = f"sqlite:///{tmp_path}/study.db"
    overrides += [f"hydra.sweeper.storage={storage}", "hydra.sweeper.study_name=search"]
    run_training(tmp_path, "sweep=optuna", "hydra.sweeper.n_trials=3", *overrides)
    losses = [read_metrics(tmp_path / str(n))["validation"]["loss"] for n in range(3)]
    assert len(set(losses)) == 3
    assert OmegaConf.load(tmp_path / "optimization_results.yaml").best_value == min(losses)
    run_training(tmp_path / "continued", "sweep=optuna", "hydra.sweeper.n_trials=1", *overrides)
    losses.append(read_metrics(tmp_path / "continued/0")["validation"]["loss"])
    assert [trial.value for trial in optuna.load_study("search", storage).trials] == losses
    assert len(set(losses)) == 4


@pytest.mark.parametrize("is_srun", [False, True])
def test_one_device_trains_in_an_allocation_of_several_tasks(
    tmp_path, monkeypatch, single_process_runs, is_srun
):
    for name, value in make_slurm_environment(4, is_srun=is_srun).items():
        monkeypatch.setenv(name, value)
    overrides = [*SHORT, "trainer.accumulate_grad_batches=2"]
    assert_equal_weights(run_training(tmp_path / "main", *overrides), single_process_runs[0])
    if is_srun:
        monkeypatch.setattr(rank_zero_only, "rank", 1)
        assert not run_training(tmp_path / "secondary", *overrides).exists()


def test_ddp_under_srun_with_ntasks_matches_a_single_process(tmp_path, cache, single_process_runs):
    arguments = ["train.py", *SHORT, "trainer.devices=2", f"output_dir={tmp_path}"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = {"MASTER_PORT": str(server.getsockname()[1])}
    tasks = [
        start_process(*arguments, cache=cache, env=make_slurm_environment(2, rank, True) | port)
        for rank in (0, 1)
    ]
    assert [task.wait(300) for task in tasks] == [0, 0]
    assert_matches_single_process(tmp_path, single_process_runs[0])


@pytest.mark.parametrize("launcher", [[], ["sweep=joblib"]])
def test_ddp_in_a_sweep_matches_a_single_process(tmp_path, cache, single_process_runs, launcher):
    ddp = ["trainer.devices=2", "+trainer.strategy=ddp", "seed=0,1"]
    run_process("train.py", "-m", *launcher, *SHORT, *ddp, f"output_dir={tmp_path}", cache=cache)
    for seed, single_process_run in enumerate(single_process_runs):
        run = tmp_path / str(seed)
        assert_matches_single_process(run, single_process_run)
        report, rows = read_metrics(run), (run / "predictions.jsonl").read_text().splitlines()
        assert len(rows) == report["data"]["test"] == 8
        assert evaluate_run(run, [f"output_dir={run}/again"]).test.scores == report["test"]
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 3


def test_ddp_under_torchrun_matches_a_single_process(tmp_path, cache, single_process_runs):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = ["train.py", *SHORT, "trainer.devices=2", f"output_dir={tmp_path}"]
    run_process(*torchrun, *arguments, cache=cache)
    assert_matches_single_process(tmp_path, single_process_runs[0])
