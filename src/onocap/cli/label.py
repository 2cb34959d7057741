"""`onocap label`: web pages for annotation and listening tests."""

__lazy_modules__ = [
    "onocap.labelling",
    "onocap.labelling.database",
    "onocap.labelling.export",
    "onocap.reports.listening_test",
]

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from onocap.cli.console import encoding_option, json_option, print_json
from onocap.cli.data import force_option, output_option, seed_option
from onocap.labelling import studies
from onocap.labelling.database import Database, Study
from onocap.labelling.export import export_answers, get_status
from onocap.reports.listening_test import list_output_paths, write_listening_test

count_option = partial(click.option, type=click.IntRange(1), show_default=True)
database_argument = click.argument("db", type=Path)
database_option = click.option(
    "--db", required=True, type=Path, metavar="FILE", help="Answer database; created if missing."
)
people_option = count_option(
    "--people", "annotators_per_item", default=1, help="Annotators per item."
)
lenient_option = click.option(
    "--lenient/--strict", help="Treat annotation rule violations as warnings, or as errors."
)


def _update_study(
    database: Database, build_study: Callable[..., Study], options: dict[str, Any]
) -> Study:
    """Build the study. An option that the command line omits keeps its stored value."""
    if not database.exists():
        return build_study(**options)
    context, (stored_study, answers) = click.get_current_context(), database.read()
    if stored_study.task != context.command.name:
        return build_study(**options)  # `save_study` rejects the database of another task
    stored_options = {
        name: value
        for name, value in studies.get_stored_options(stored_study).items()
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE
    }
    study = build_study(**options | stored_options)
    return studies.restore_spellings(study, stored_study, {a.item_key for a in answers})


def _server_command(build_study: Callable[..., Any]) -> Callable[..., None]:
    """Add the server options to a command, and serve the study that it returns."""

    @click.option(
        "--host", default="127.0.0.1", show_default=True, help="Non-loopback needs --token."
    )
    @click.option("--port", default=8765, type=click.IntRange(0, 65535), show_default=True)
    @click.option("--token", envvar="ONOCAP_LABEL_TOKEN", show_envvar=True, help="Access token.")
    @click.option("--allow-host", multiple=True, metavar="NAME", help="Extra allowed host name.")
    @wraps(build_study)
    def command(
        db: Path, host: str, port: int, token: str | None, allow_host: list[str], **options: Any
    ) -> None:
        from onocap.labelling import server  # these two require Flask, which may be absent
        from onocap.labelling.access import AccessPolicy

        def print_url(url: str) -> None:
            click.echo(f"Open {url} (Ctrl+C stops; answers are saved in {db})")

        policy, database = AccessPolicy(host, token, allow_host), Database(db)
        study = _update_study(database, build_study, options) if options else None
        server.serve(database, study, policy, port, print_url)

    return command


@click.group()
def label() -> None:
    """Serve web pages for annotation, vetting and listening tests."""


@label.command()
@click.argument("manifest", type=Path)
@database_option
@people_option
@encoding_option
@_server_command
def pairs(**options: Any) -> Study:
    """Caption the changes in each before/after pair of a MANIFEST."""
    return studies.build_captioning_study(**options)


@label.command()
@click.argument("sounds", type=Path)
@database_option
@people_option
@lenient_option
@encoding_option
@_server_command
def events(**options: Any) -> Study:
    """Write an onomatopoeia for each of SOUNDS, a directory or a manifest."""
    return studies.build_transcription_study(**options)


@label.command()
@click.argument("manifest", type=Path)
@database_option
@click.option(
    "--listeners",
    type=lambda names: names.split(","),
    metavar="A,B,C",
    help="One subset per listener. Required for a new database.",
)
@count_option(
    "--agree",
    "min_agreement",
    default=2,
    type=click.IntRange(2),
    help="Annotators who must accept a word, including its author.",
)
@count_option("--rounds", "max_rounds", default=10, help="Maximum rounds per item.")
@lenient_option
@seed_option
@encoding_option
@_server_command
def vet(listeners: list[str] | None, **options: Any) -> Study:
    """Accept or replace the words of a MANIFEST until listeners agree."""
    return studies.build_vetting_study(listeners=listeners or [], **options)


def _parse_sources(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str, Path]]:
    parts = [value.partition("=") for value in values]
    if not all(name.strip() and file for name, _, file in parts):
        raise click.BadParameter("expected NAME=FILE, for example CTC=runs/ctc")
    return [(name.strip(), Path(file).expanduser()) for name, _, file in parts]


@label.command()
@click.argument("sounds", type=Path)
@database_option
@click.option(
    "--source",
    "sources",
    multiple=True,
    callback=_parse_sources,
    metavar="NAME=FILE",
    help="Words to judge: a manifest, a run directory or the output of transcribe --json.",
)
@click.option("--own", "self_labels", type=Path, metavar="FILE", help="Listeners' earlier export.")
@click.option("--split", metavar="NAME", help="Use only the items of this split.")
@seed_option
@encoding_option
@_server_command
def listen(**options: Any) -> Study:
    """Run a blind listening test on SOUNDS, a directory or a manifest."""
    return studies.build_listening_study(**options)


@label.command()
@database_argument
@_server_command
def serve() -> None:
    """Resume the study in DB with its stored settings."""


@label.command()
@database_argument
@json_option
def status(db: Path, as_json: bool) -> None:
    """Show the progress of the study in DB."""
    summary = get_status(db)
    if as_json:
        print_json(summary)
        return
    click.echo("{task}: {done} of {total} {counted}".format(**summary))
    for annotator in summary["people"]:
        counts = "{answers} answered, {skipped} skipped, {remaining} open".format(**annotator)
        click.echo(f"  {annotator['name']}: {counts}")


@label.command()
@database_argument
@output_option
@click.option("--original", type=Path, metavar="FILE", help="Vetting: the original words.")
@click.option("--tables", type=Path, metavar="DIR", help="Listening test: Tables IV and V.")
@force_option
def export(db: Path, out: Path, original: Path | None, tables: Path | None, force: bool) -> None:
    """Write the answers in DB as a manifest. The server may keep running."""
    export_answers(db, out, original, list_output_paths(tables) if tables else [], force)
    if tables:
        write_listening_test(tables, out)
