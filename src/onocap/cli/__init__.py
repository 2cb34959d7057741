"""The `onocap` command. Subcommands import their dependencies lazily, so `--help` is fast."""

import click

from onocap.cli.compare import compare
from onocap.cli.console import report_errors
from onocap.cli.data import data
from onocap.cli.inference import explain
from onocap.cli.label import label
from onocap.cli.score import score
from onocap.cli.train import evaluate, reproduce, train
from onocap.cli.transcribe import transcribe


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="onocap")
def onocap() -> None:
    """Describe sounds with onomatopoeia and captions."""


for command in train, evaluate, reproduce, explain, transcribe, score, compare, data, label:
    onocap.add_command(command)


def main() -> None:
    with report_errors():
        onocap()
