import pytest
from helpers import TINY_CAPTIONER, read_metrics, run_training

from onocap.errors import InputError


@pytest.mark.usefixtures("feature_cache", "skip_figures")
def test_sweep_writes_its_summary_even_if_a_run_fails(tmp_path, capsys):
    overrides = [*TINY_CAPTIONER, "trainer.max_epochs=1", "schedule.learning_rate=1e30,0.01"]
    with pytest.raises(InputError, match="not finite"):
        run_training(tmp_path, "-m", *overrides)
    header, failed, succeeded = (tmp_path / "summary.csv").read_text().splitlines()
    assert failed.endswith("failed")
    row = dict(zip(header.split(","), succeeded.split(","), strict=False))
    assert row["schedule.learning_rate"] == "0.01"
    assert float(row["bleu_4"]) == read_metrics(tmp_path / "1")["test"]["bleu_4"]
    assert "0 is excluded: it failed" in (tmp_path / "summary.md").read_text()
    assert "Test scores of the sweep" in capsys.readouterr().out
