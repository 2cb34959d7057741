import csv
import shutil
import subprocess

import pytest
from helpers import read_metrics, run_process
from omegaconf import OmegaConf

from onocap.errors import InputError
from onocap.experiments import run_grid
from onocap.experiments.reproduce import compose_captioner, reproduce_tables
from onocap.reports.tsubaki2023 import PAPER_METRICS
from onocap.storage import get_cache_directory

TINY_PAIRS = ["data.size=16", "data.seconds=1", "trainer.max_epochs=1", "metrics=fast", "logger=[]"]
TINY_PAIRS += ["model.feed_forward=16", "model.layers=1", "encoder.width=16"]


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_grid_reuses_only_matching_runs_and_isolates_failures(
    tmp_path, feature_cache, skip_figures, monkeypatch
):
    trained_seeds, run_experiment = [], run_grid.run_experiment

    def record_run(config, *arguments, **options):
        if config.task.target_names != ["periodic"]:
            raise RuntimeError("out of memory")
        trained_seeds.append(config.seed)
        run_experiment(config, *arguments, **options)

    def reproduce(*overrides, seeds=1):
        trained_seeds.clear()
        options = {"paper": "tsubaki2023", "encoders": "spaattn:conv", "seeds": seeds}
        assert not reproduce_tables(tmp_path, pairs=[*TINY_PAIRS, *overrides], **options)
        return trained_seeds

    monkeypatch.setattr(run_grid, "run_experiment", record_run)
    assert reproduce() == [0]
    assert reproduce(seeds=2) == [1]
    failed, periodic, _ = read_rows(tmp_path / "tsubaki2023_table3.csv")
    assert (failed["bleu_4"], failed["problems"]) == ("", "out of memory")
    assert periodic["encoder"] == "spaattn:conv"
    first, second = (read_metrics(run)["test"]["cider"] for run in tmp_path.glob("runs/periodic*"))
    assert float(periodic["cider"]) == pytest.approx((first + second) / 2)
    assert float(periodic["cider_std"]) == pytest.approx(abs(first - second) / 2**0.5)
    assert reproduce("data.split.seed=1") == [0]
    monkeypatch.setattr(run_grid, "compute_source_hash", lambda: "newer code")
    assert reproduce() == [0]


def test_encoder_suffix_selects_the_stem():
    def get_encoder(name):
        return compose_captioner("periodic", name, 0, "random", True, []).encoder

    for name in "traenc", "spaattn":
        plain, conv = get_encoder(name), get_encoder(f"{name}:conv")
        assert (plain._target_, plain.stem) == (name, "linear")
        assert (conv._target_, conv.stem) == (name, "conv")
    with pytest.raises(InputError, match=r"encoder\.stem"):
        get_encoder("panns_traenc:conv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"launcher": ["seed=1"]}, "--pairs or --events"),
        ({"launcher": ["sweep=optuna"]}, "joblib, slurm"),
        ({"pairs": ["sweep=joblib"]}, "outside --pairs"),
        ({"pairs": ["+epochs=3"]}, "unknown setting epochs"),
    ],
)
def test_misplaced_override_is_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        reproduce_tables(tmp_path, quick=True, **options)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launcher_trains_the_runs_of_a_sequential_call(tmp_path, feature_cache, caplog, launcher):
    events = ["data.size=40", "trainer.max_epochs=1", "model.cells=8", "model.projection=4"]
    arguments = ["--quick", "--paper=miyazaki2018", "--events", " ".join(events), "--out", tmp_path]
    run_process(
        "scripts/reproduce_tables.py", *arguments, f"sweep={launcher}", cache=feature_cache.parent
    )
    (launch,) = tmp_path.glob("launches/*")
    assert (
        launcher.split("_")[0] in OmegaConf.load(launch / "multirun.yaml").hydra.launcher._target_
    )
    rows = read_rows(tmp_path / "miyazaki2018_table2.csv")
    assert [(row["model"], row["seeds"]) for row in rows] == [("blstm_ctc", "1"), ("gmm_hmm", "1")]
    with caplog.at_level("INFO", "onocap"):
        assert reproduce_tables(tmp_path, quick=True, paper="miyazaki2018", events=events)
    assert caplog.text.count("Reusing") == 2


@pytest.mark.slow
def test_quick_mode_fills_every_cell_and_its_latex_compiles(tmp_path):
    arguments = ["scripts/reproduce_tables.py", "--quick", "--out", tmp_path]
    arguments += ["--pairs", "trainer.max_epochs=2 data.size=30 data.seconds=1"]
    arguments += ["--events", "trainer.max_epochs=1 data.size=100"]
    run_process(*arguments, cache=get_cache_directory(""))
    rows = read_rows(tmp_path / "tsubaki2023_table3.csv")
    assert len({(row["category"], row["encoder"]) for row in rows}) == 9
    assert all(float(row[metric]) >= 0 for row in rows for metric in PAPER_METRICS)
    assert [row["cnn14_weights"] for row in rows] == ["", "", "random"] * 3
    rows = read_rows(tmp_path / "miyazaki2018_table2.csv")
    assert [row["model"] for row in rows] == ["blstm_ctc", "gmm_hmm"]
    shutil.rmtree(tmp_path / "runs")
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile the tables")
    tables = "".join(rf"\input{{{path.name}}}" for path in sorted(tmp_path.glob("*.tex")))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    document = preamble + tables + r"\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", document], cwd=tmp_path, check=True)
