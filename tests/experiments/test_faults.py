"""Full disks and corrupt run directories. Killed runs are in test_processes.py."""

import errno
import os

import pytest
from helpers import read_metrics

from onocap.errors import InputError
from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run
from onocap.models.files import load_model

pytestmark = pytest.mark.usefixtures("skip_figures")
RESUME_ARGUMENTS = ["resume=captioner_run", "trainer.max_epochs=61"]


@pytest.mark.parametrize("name", ["last.ckpt", "weights.safetensors", "predictions.jsonl"])
def test_full_disk_leaves_a_valid_model_and_no_stale_scores(stored_run, monkeypatch, name):
    def fsync(descriptor):
        if list(stored_run.rglob(f".*.{name}")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=rf"No space left.*/{name}"):
            main(RESUME_ARGUMENTS)
    assert not list(stored_run.rglob(f".*.{name}"))
    assert load_model(stored_run).target_names == ["stationary"]
    if name == "weights.safetensors":
        with pytest.raises(InputError, match="no finished model"):
            evaluate_run(stored_run)
    else:
        expected_epochs = 60 if name == "last.ckpt" else 61
        assert evaluate_run(stored_run).report["run"]["epochs"] == expected_epochs
    main(RESUME_ARGUMENTS[:1])
    assert read_metrics(stored_run)["run"]["epochs"] == 61


def truncate(content):
    return content[: len(content) // 2]


def flip_one_bit(content):
    index = content.index(b"state_dict")
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("config.yaml", truncate),
        ("config.yaml", lambda content: bytes(len(content))),
        ("run.json", truncate),
        ("run.json", lambda content: b"[]"),
        ("checkpoints/last.ckpt", truncate),
        ("checkpoints/last.ckpt", flip_one_bit),
    ],
)
def test_resume_names_a_corrupt_file_and_keeps_the_scores(stored_run, name, corrupt):
    scores = read_metrics(stored_run)
    (stored_run / name).write_bytes(corrupt((stored_run / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name} is corrupt"):
        main(RESUME_ARGUMENTS)
    assert read_metrics(stored_run) == scores


def test_evaluate_run_rejects_mismatched_row_counts(stored_run):
    path = stored_run / "predictions.jsonl"
    path.write_text(path.read_text().splitlines()[0])
    with pytest.raises(InputError, match=r"different row counts \[1, 2, 2\]"):
        evaluate_run(stored_run)


def test_evaluate_run_replaces_corrupt_metrics(stored_run):
    scores = read_metrics(stored_run)["test"]
    (stored_run / "metrics.json").write_text('{"test": {"bl')
    evaluate_run(stored_run)
    assert read_metrics(stored_run)["test"] == pytest.approx(scores)
