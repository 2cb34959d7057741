"""`onocap score`, and the options that `onocap compare` shares with it."""

__lazy_modules__ = ["onocap.metrics"]

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from onocap.cli import console
from onocap.errors import InputError
from onocap.metrics import Item, Result, read_items, score_sets


def add_scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--references",
            type=click.Path(path_type=Path),
            help="A file of references, such as DCASE's CSV or COCO's JSON, joined by id.",
        ),
        click.option(
            "--metrics",
            default="all",
            show_default=True,
            help="all, fast (no Java, no download), or keys such as bleu_4,cider.",
        ),
        click.option(
            "--tokenizer",
            type=click.Choice(["ptb", "nltk"]),
            help="ptb is pycocoevalcap's. The default is nltk for --metrics fast, else ptb.",
        ),
        click.option("--sbert-model", help="Name or directory of a sentence-transformers model."),
        console.lexicon_option,
        console.encoding_option,
        console.json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("files", nargs=-1, required=True)
@add_scoring_options
@click.option("--per-item", is_flag=True, help="Also print each item's scores.")
def score(files: tuple[str, ...], per_item: bool, as_json: bool, **options: Any) -> None:
    """Score captions or onomatopoeia against references, with 95% confidence intervals.

    Each of FILES is a run directory, JSON Lines with id, candidate and references, or CSV with
    caption_predicted, caption_1, caption_2 and so on. With --references, FILES need only an id and
    a prediction, as in a DCASE task 6 submission or COCO results.
    """
    sets = {}
    for file in files:
        try:
            sets[file] = read_items(Path(file), options["encoding"], options["references"])
        except (InputError, OSError) as error:  # the other files are still scored
            console.print_error(error)
    results = _score_with_options(sets, **options)
    for file, result in results.items():
        if as_json:
            console.print_json({"file": file, **result.to_json(per_item)})
        else:
            _print_result(file, result, per_item)
    exit_if_incomplete(files, results)


def _score_with_options(
    sets: dict[str, list[Item]], encoding: str, sound_words: Path | None, **options: Any
) -> dict[str, Result]:
    options.pop("references", None)  # `sets` already contains them
    explicit_options = {name: value for name, value in options.items() if value is not None}
    lexicon = console.read_lexicon(sound_words, encoding)
    return score_sets(sets, sound_words=lexicon, **explicit_options)


def _format_coverage(result: Result, key: str) -> str:
    return f"  coverage {result.coverage[key]:.1%}" if key in result.coverage else ""


def _print_result(file: str, result: Result, per_item: bool) -> None:
    click.echo(file)
    for key, value in result.scores.items():
        interval = result.intervals.get(key)
        bounds = "  [{:.4f}, {:.4f}]".format(*interval) if interval else ""
        click.echo(f"  {key:<12}{value:.4f}{bounds}{_format_coverage(result, key)}")
    for key, reason in result.not_applicable.items():
        click.echo(f"  {key:<12}does not apply: {reason}")
    for name, note in result.notes.items():
        click.echo(f"  {name}: {round(note, 4)}")
    click.echo(f"  signature: {result.signature}")
    for item_id, scores in result.per_item().items() if per_item else ():
        click.echo("  ".join(["", item_id, *(f"{k} {v:.4f}" for k, v in scores.items())]))


def exit_if_incomplete(files: tuple[str, ...], results: dict[str, Result]) -> None:
    missing = [(file, *entry) for file in results for entry in results[file].missing.items()]
    for file, key, reason in missing:
        console.print_error(f"{file}: cannot compute {key}: {reason}")
    if missing:
        click.echo(f"After fixing the errors above, rerun: {_format_command_line()}", err=True)
    if missing or len(results) < len(set(files)):
        sys.exit(1)


def _format_command_line() -> str:
    context = click.get_current_context()
    arguments = ["onocap", context.command.name]
    for parameter in context.command.params:
        value = context.params[parameter.name or ""]
        if isinstance(parameter, click.Argument):
            arguments += value
        elif value and value != parameter.default:
            arguments += parameter.opts[:1] if value is True else [parameter.opts[0], value]
    return shlex.join(map(str, arguments))
