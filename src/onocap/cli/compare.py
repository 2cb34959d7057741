"""`onocap compare`."""

__lazy_modules__ = ["onocap.experiments.comparison", "onocap.reports.terminal"]

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from onocap.cli import console
from onocap.cli.score import add_scoring_options, exit_if_incomplete
from onocap.errors import InputError
from onocap.experiments.comparison import compare as compare_paths
from onocap.experiments.comparison import is_sweep_directory
from onocap.reports.terminal import print_results


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="SWEEP_RUN_OR_FILE...")
@click.option(
    "--out", type=Path, metavar="DIR", help="Write the table as CSV, Markdown and LaTeX to DIR."
)
@add_scoring_options
def compare(paths: tuple[str, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    """Test whether systems differ on the same items, by a paired test with Holm's correction.

    With a sweep directory or --out, runs that differ only in their seed are one system, the result
    is a table of means and standard deviations, and --metrics defaults to the runs' own.
    """
    group_seeds = bool(out) or any(is_sweep_directory(Path(path)) for path in paths)
    if not group_seeds and len(set(paths)) < 2:
        raise InputError("compare needs a sweep directory, or at least two different runs or files")
    if click.get_current_context().get_parameter_source("metrics") == ParameterSource.DEFAULT:
        options["metrics"] = None
    if options["sound_words"]:
        options["sound_words"] = console.read_lexicon(options["sound_words"], options["encoding"])
    table = compare_paths(*paths, out=out, group_seeds=group_seeds, **options)
    if group_seeds and not as_json:
        print_results(table)
    for group, tests in table.tests.items():
        for test in tests:
            if as_json:
                settings = dict(zip(table.key_names, group, strict=False))
                console.print_json(asdict(test) | ({"group": settings} if group else {}))
            elif not group_seeds:
                coverage = "" if test.coverage is None else f"  coverage {test.coverage:.1%}"
                click.echo(
                    f"{test.metric:<12}{test.first} - {test.second} = {test.difference:+.4f}  "
                    f"p {test.p_value:.4g}  adjusted p {test.adjusted_p:.4g}{coverage}"
                )
    incomplete = {
        " ".join(key): run.test
        for key, cell in table.cells.items()
        for run in cell.runs
        if run.test.missing
    }
    exit_if_incomplete(tuple(incomplete), incomplete)
