"""`onocap train`, `onocap evaluate` and `onocap reproduce`."""

__lazy_modules__ = [
    "onocap.experiments.app",
    "onocap.experiments.evaluation",
    "onocap.experiments.reproduce",
    "onocap.reports.terminal",
]

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from onocap.cli.console import json_option, print_json
from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run
from onocap.experiments.reproduce import reproduce_tables
from onocap.reports.terminal import print_run

plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="MODULE",
    help="Import MODULE, and allow a stored run or model to name what it defines.",
)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("overrides", nargs=-1, type=click.UNPROCESSED)
@plugin_option
def train(overrides: tuple[str, ...], plugins: tuple[str, ...]) -> None:
    """Train and score a model. OVERRIDES are Hydra's, such as encoder=traenc.

    \b
    model=        captioner, blstm_ctc, gmm_hmm, consensus
    encoder=      spaattn, traenc, panns_traenc, pretrained, contrast
    category=     stationary, periodic, non_periodic, all
    data=         simulated, injected, manifest, mimii_change, rwcp, esc50
    experiment=   tsubaki2023, miyazaki2018, onomatopoeia_best, explain_best
    metrics=      all, fast, or a list such as [bleu_4,cider]
    trainer.*     any argument of Lightning's Trainer
    output_dir=   the run directory
    seed=N, resume=RUN_DIR

    -m sweeps over comma-separated values, --cfg job prints every setting, and --config-dir DIR
    adds a directory of custom configs.
    """
    main(overrides, plugins)


@click.command()
@click.argument("run_dir", type=Path)
@click.argument("overrides", nargs=-1)
@plugin_option
@json_option
def evaluate(
    run_dir: Path, overrides: tuple[str, ...], plugins: tuple[str, ...], as_json: bool
) -> None:
    """Score a run's model again, or on other data.

    OVERRIDES may set data, metrics, scoring and output_dir, as in data=manifest data.path=a.csv
    """
    result = evaluate_run(run_dir, overrides, plugins)
    if as_json:
        print_json(result.report)
    else:
        print_run(result)
    if result.report["missing"]:
        sys.exit(1)


@click.command()
@click.option("--out", required=True, type=Path, metavar="DIR", help="The output directory.")
@click.option("--quick", is_flag=True, help="Short training on little data: a smoke test.")
@click.option("--seeds", type=click.IntRange(1), help="Runs per cell.  [default: 3, quick: 1]")
@click.option(
    "--pairs",
    type=shlex.split,
    default="",
    metavar="OVERRIDES",
    help="For the change captioning runs, such as 'data=manifest data.path=pairs.csv'.",
)
@click.option(
    "--events", type=shlex.split, default="", metavar="OVERRIDES", help="For the onomatopoeia runs."
)
@click.option(
    "--paper", type=click.Choice(["tsubaki2023", "miyazaki2018"]), help="Only this paper."
)
@click.option(
    "--encoders",
    default="traenc,spaattn,panns_traenc",
    show_default=True,
    help="The rows of Table 3. traenc:conv and spaattn:conv use the convolutional stem.",
)
@click.option(
    "--cnn14",
    metavar="FILE",
    help="CNN14's weights, or random.  [default: download, quick: random]",
)
@click.option("--listening-test", type=Path, metavar="FILE", help="Results for Tables IV and V.")
@click.argument("launcher", nargs=-1)
def reproduce(**options: Any) -> None:
    """Train the missing runs, and write the papers' tables as CSV, Markdown and LaTeX.

    LAUNCHER overrides train in parallel, as in sweep=joblib hydra.launcher.n_jobs=4 or sweep=slurm.
    """
    if not reproduce_tables(**options):
        sys.exit(1)
