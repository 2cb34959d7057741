"""Shared options and output. Results go to stdout; logs and errors go to stderr."""

__lazy_modules__ = ["onocap.tables"]

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from onocap.errors import InputError, configure_logging
from onocap.tables import read_text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines only.")
encoding_option = click.option(
    "--encoding", default="utf-8", help="Input table encoding; cp932 for Japanese Excel CSV."
)
lexicon_option = click.option(
    "--sound-words",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file of words, one per line, that count as onomatopoeia without quotes.",
)


def read_lexicon(path: Path | None, encoding: str) -> tuple[str, ...]:
    return tuple(read_text(path, encoding).split()) if path else ()


def print_json(row: Any) -> None:
    click.echo(json.dumps(row, ensure_ascii=False))


def print_error(error: object) -> None:
    click.echo(f"Error: {error}", err=True)


def print_results(
    results: Iterable[Any], format_result: Callable[[Any], list[str]], as_json: bool
) -> bool:
    """Print all results and errors, and return whether there was no error."""
    succeeded = True
    for result in results:
        if isinstance(result, InputError):
            print_error(result)
            succeeded = False
        elif as_json:
            print_json(asdict(result))
        else:
            click.echo("\n".join(format_result(result)))
    return succeeded


@contextmanager
def report_errors() -> Iterator[None]:
    """Configure logging; on `InputError` or `OSError`, print it and exit with status 1."""
    configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # write kana and JSON as UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except (InputError, OSError) as error:
        print_error(error)
        sys.exit(1)
