import os
import sys

import pytest
import torch
from helpers import TINY_CAPTIONER, assert_equal_weights, read_metrics, read_weights

import onocap
from onocap.errors import InputError

pytestmark = pytest.mark.usefixtures("feature_cache", "skip_figures")
TINY = (*TINY_CAPTIONER, "data.size=20", "trainer.max_epochs=1", "logger=[]")


def test_train_is_repeatable_and_leaves_the_process_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    argv = list(sys.argv)
    with pytest.raises(InputError, match="encodr"):
        onocap.train("encodr=traenc")
    first, second = onocap.train(*TINY), onocap.train(*TINY)
    assert sorted(tmp_path.glob("runs/*")) == [first.directory, second.directory]
    assert first.metrics == read_metrics(first.directory)
    assert_equal_weights(first.directory, second.directory)
    assert sys.argv == argv
    assert "HYDRA_FULL_ERROR" not in os.environ
    loaded_weights = onocap.load_model(first).state_dict()
    for name, tensor in read_weights(first.directory).items():
        assert torch.equal(loaded_weights[name], tensor)


def test_sweep_summary_and_compare_agree_with_the_runs(tmp_path):
    arguments = ["-m", *TINY, "seed=0,1", f"output_dir={tmp_path}"]
    sweep = onocap.train(*arguments)
    first, second = (run.metrics["test"]["bleu_1"] for run in sweep.runs)
    (row,) = onocap.compare(sweep, out=tmp_path / "tables").rows
    assert row["bleu_1"] == pytest.approx((first + second) / 2)
    assert row["bleu_1_std"] == pytest.approx(abs(first - second) / 2**0.5)
    summary = (tmp_path / "summary_means.csv").read_text()
    assert summary == (tmp_path / "tables/comparison.csv").read_text()
    assert " ± " in (tmp_path / "summary.md").read_text()
    with pytest.raises(InputError, match="already contains runs"):
        onocap.train(*arguments)
