"""`onocap explain`."""

__lazy_modules__ = [
    "onocap.experiments.instantiation",
    "onocap.inference.explain",
    "onocap.inference.loading",
    "onocap.reports.explanations",
    "onocap.reports.screening",
    "tqdm",
]

import sys
from dataclasses import asdict
from pathlib import Path

import click
from tqdm import tqdm

from onocap.cli.console import encoding_option, json_option, print_error, print_json
from onocap.cli.train import plugin_option
from onocap.errors import InputError
from onocap.experiments.instantiation import import_plugins
from onocap.inference.explain import build_pairs, explain_pairs, has_detector, read_pairs
from onocap.inference.loading import prepare_model
from onocap.reports.explanations import write_report
from onocap.reports.screening import (
    check_csv_path,
    format_explanation,
    format_ranking,
    summarize_thresholds,
    write_ranking,
)


@click.command()
@click.argument("recordings", nargs=-1, type=Path, metavar="[REFERENCE QUERY...]")
@click.option("--pairs", type=Path, metavar="FILE", help="A manifest with id, before and after.")
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    metavar="R",
    help="The fraction of normal queries that may be flagged.",
)
@click.option("--model", type=Path, metavar="DIR", help="A run's model.  [default: the built-in]")
@click.option("--transcriber", type=Path, metavar="DIR", help="A model for new sounds' words.")
@click.option("--csv", "csv_path", type=Path, metavar="FILE", help="Also write the ranked table.")
@click.option("--report", type=Path, metavar="FILE.html", help="Also write an HTML report.")
@plugin_option
@encoding_option
@json_option
def explain(
    recordings: tuple[Path, ...],
    pairs: Path | None,
    false_alarm_rate: float,
    model: Path | None,
    transcriber: Path | None,
    csv_path: Path | None,
    report: Path | None,
    plugins: tuple[str, ...],
    encoding: str,
    as_json: bool,
) -> None:
    """Detect and describe changes in a machine's sound.

    REFERENCE is a normal recording, or a directory of them: three or more set a threshold. Each
    QUERY is a recording or a directory.
    """
    if recordings if pairs else len(recordings) < 2:
        raise click.UsageError("pass either REFERENCE and at least one QUERY, or --pairs FILE")
    if report and report.suffix.lower() not in (".html", ".htm"):  # never overwrite a recording
        raise click.UsageError(f"--report {report}: the file name must end in .html")
    if csv_path:
        check_csv_path(csv_path)
    import_plugins(plugins)
    inputs = read_pairs(pairs, encoding) if pairs else build_pairs(recordings[0], recordings[1:])
    captioner = prepare_model(model, clips_per_item=2) if model else None
    outputs = explain_pairs(inputs, captioner, transcriber, false_alarm_rate)
    is_silent = as_json or len(inputs) == 1 or None  # None hides the bar unless on a terminal
    results, errors = [], []
    for output in tqdm(outputs, total=len(inputs), unit="file", leave=False, disable=is_silent):
        if isinstance(output, InputError):
            print_error(output)
            errors.append(str(output))
            continue
        if as_json:
            print_json(asdict(output))
        if csv_path or report or not as_json:
            results.append(output)
    if results:  # a failed run leaves an earlier table and report as they are
        rate = false_alarm_rate if captioner is None or has_detector(captioner) else None
        summary = list(summarize_thresholds(results, rate))
        if not as_json:
            is_single = len(recordings) == 2 and not recordings[1].is_dir()
            lines = (
                format_explanation(results[0])
                if is_single
                else format_ranking(results, bool(pairs))
            )
            click.echo("\n".join([*lines, "", *summary]))
        if csv_path:
            write_ranking(csv_path, results)
        if report:
            write_report(report, results, errors, summary)
    sys.exit(1 if errors else 0)
