"""Test `experiment=explain_best` and its calibration on machine types that both left out.

    python scripts/leave_machines_out.py INDEX_DIR --out DIR [OVERRIDES]
    python scripts/leave_machines_out.py --dcase DCASE_DIR --out DIR

INDEX_DIR is the output of index_corpora.py. For each fold, a model is trained and calibrated
without the fold's types, and tested on their real faults, on their normal recordings, and on the
changes of `probes.py`. With --dcase, the built-in model or --model is scored as in DCASE task 2.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
from calibrate_model import calibrate_model
from dcase_scores import score_dcase_directory
from machine_units import Unit, group_by_type, read_events, read_units
from screening_trials import ROWS, evaluate_type, summarize_types

from onocap.cli.console import report_errors
from onocap.data.items import Corpus, FileClip
from onocap.experiments.config import build_training_config, load_corpus, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.inference.loading import BUILTIN_MODEL
from onocap.models.files import load_model, save_model
from onocap.reports.terminal import print_table
from onocap.runs.directory import RunDirectory
from onocap.tables import write_table
from onocap.training.train import build_model, prepare_trainer, train_model


@click.command(help=__doc__)
@click.argument("index", type=Path, required=False)
@click.argument("overrides", nargs=-1)
@click.option("--out", required=True, type=Path, help="For the scores, and the reused models.")
@click.option("--fold", "folds", multiple=True, help="Comma-separated types.  [default: each type]")
@click.option("--model", type=Path, help="Test this model in every fold, and train none.")
@click.option("--queries", default=120, show_default=True, help="Per row and type.")
@click.option("--dcase", type=Path, help="A directory of machine types, with train/ and test/.")
def main(
    index: Path | None,
    overrides: tuple[str, ...],
    out: Path,
    folds: tuple[str, ...],
    model: Path | None,
    queries: int,
    dcase: Path | None,
) -> None:
    if not (index or dcase):
        raise click.UsageError("pass INDEX_DIR or --dcase")
    if dcase:
        report_rows(
            "DCASE task 2", score_dcase_directory(dcase, model or BUILTIN_MODEL), out / "dcase.csv"
        )
    if not index:
        return
    units, events = read_units(index / "machines.csv"), read_events(index / "events.csv", "test")
    types, trials = group_by_type(units), {}
    for fold in folds or sorted(types):
        if unknown := set(names := fold.split(",")) - set(types):
            raise click.UsageError(f"--fold {fold}: no machine type is named {min(unknown)}")
        fold_model = load_model(model or build_fold(index, units, names, overrides, out / fold))
        for name in names:
            trials[name] = evaluate_type(fold_model, types[name], events, queries)
    title = "Real faults, and injected (rule-labelled) changes" + f", by {model}" * bool(model)
    rows = summarize_types(trials)
    report_rows(title, sorted(rows, key=lambda row: ROWS.index(row["row"])), out / "scores.csv")


def build_fold(
    index: Path, units: Sequence[Unit], names: Sequence[str], overrides: Sequence[str], out: Path
) -> Path:
    """Return the directory of a model that is trained and calibrated without the types `names`."""
    run, calibrated = RunDirectory(out), out / "calibrated"
    if not run.model.exists():
        data = f"data.recordings={index / 'training.csv'}", f"data.events={index / 'events.csv'}"
        held_out = [unit for unit in units if unit.machine in names]
        train_fold(held_out, ["data=injected", *data, *overrides], run)
    if not (calibrated / "model.json").exists():
        others = [unit for unit in units if unit.machine not in names]
        events = read_events(index / "events.csv", "train")
        model = calibrate_model(load_model(run.model), others, events)
        save_model(model, calibrated, f"all machine types except {', '.join(names)}")
    return calibrated


def train_fold(held_out: Sequence[Unit], overrides: Sequence[str], run: RunDirectory) -> None:
    """Held-out pairs stay in the corpus without a split, so that all folds use one cache."""
    config = resolve_config(compose_config(["experiment=explain_best", "logger=[]", *overrides]))
    corpus, training_config = load_corpus(config), build_training_config(config)
    keys = {FileClip(path).key for unit in held_out for path in unit.normal}
    items = [i if keys.isdisjoint(i.sources) else replace(i, split="") for i in corpus.items]
    corpus = Corpus(corpus.description, items)
    model = build_model(training_config, corpus)
    trainer = prepare_trainer(model, training_config, corpus, run)
    train_model(model, trainer, training_config, corpus, run)


def report_rows(title: str, rows: list[dict[str, str]], path: Path) -> None:
    print_table(title, list(rows[0]), (list(row.values()) for row in rows))
    write_table(path, rows)


if __name__ == "__main__":
    with report_errors():
        main()
