"""`onocap data`: download, pair, split and check."""

__lazy_modules__ = ["onocap.data.corpora", "onocap.data.curation"]

import difflib
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import click

from onocap.cli import console
from onocap.data.corpora import manifest_columns
from onocap.data.curation import catalogue, downloading, pairing, splitting, validation
from onocap.errors import InputError

VIOLATIONS_HEADING = "Vocabulary constraint violations"
JSON_FIELD_NAMES = {  # attribute -> public name in `--json` output
    "requested_counts": "wanted",
    "vocabulary_violations": "words_in_the_way",
    "is_optimal": "proved_best",
}

output_option = click.option(
    "--out", required=True, type=Path, metavar="FILE", help="The manifest: .csv, .tsv or .jsonl."
)
force_option = click.option("--force", is_flag=True, help="Overwrite FILE if it exists.")
seed_option = click.option("--seed", default=0, type=click.IntRange(min=0), show_default=True)
audio_option = click.option(
    "--audio",
    "audio_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Base directory of relative audio paths. Default: the manifest's directory.",
)
columns_option = click.option(
    "--columns",
    multiple=True,
    metavar="FIELD:COLUMN,...",
    callback=lambda _context, _parameter, texts: manifest_columns.parse_column_mapping(texts),
    help="The manifest's own column names, as in before:s1_fn,after:s2_fn.",
)


@click.group()
def data() -> None:
    """Download corpora, pair recordings, and split and check manifests."""


@data.command()
@click.argument("names", nargs=-1, metavar="[CORPUS]...")
@click.option("--out", default="data", type=Path, metavar="DIR", help="Default: data.")
@click.option("--machine", "machines", multiple=True, help="Only this machine; may be repeated.")
@click.option("--snr", "snrs", multiple=True, type=int, help="Only this MIMII SNR: -6, 0 or 6.")
@click.option("--yes", is_flag=True, help="Accept the licences without a prompt.")
@click.option("--mirror", metavar="URL", help="Download from URL/CORPUS/FILE instead.")
@click.option("--keep-archives", is_flag=True, help="Keep archives in DIR/downloads.")
@click.option("--verify/--no-verify", default=True, help="Verify checksums (the default).")
@console.json_option
def download(
    names: tuple[str, ...],
    out: Path,
    machines: tuple[str, ...],
    snrs: tuple[int, ...],
    yes: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Download public corpora into DIR/CORPUS, after showing their licences.

    With no CORPUS, list them: mimii_dg, mimii, esc50, esc50_words, rwcp_words and rwcp. Rerun the
    command to resume an interrupted download.
    """
    selected_names = names or catalogue.SOURCES
    sources = {name: catalogue.select_source(name, machines, snrs) for name in selected_names}
    for name, source in sources.items():
        if as_json and not names:
            console.print_json({"corpus": name, **asdict(source)})
        else:
            summary = f"{name}: {source.title}, {source.size}\n  Licence: {source.licence}"
            click.echo(f"{summary}\n  {source.page}", err=bool(names))
    if not names:
        return
    downloads = [(name, file) for name, source in sources.items() for file in source.downloads]
    if downloads and not yes:
        if not sys.stdin.isatty():
            raise InputError("accept these terms with --yes")
        click.confirm("Accept these terms and download?", abort=True, err=True)
    restricted = [(name, source.page) for name, source in sources.items() if not source.downloads]
    failures = [f"{name} is not a public download: apply at {page}" for name, page in restricted]
    for name, file in downloads:
        try:
            result = downloading.install_download(name, file, out, **options)
        except (InputError, OSError) as error:  # continue with the remaining files
            failures.append(str(error))
            continue
        if as_json:
            console.print_json(asdict(result))
        else:
            note = ", skipped" if result.status == "present" else ""
            click.echo(f"{result.path}: {result.status}{note}")
    for failure in failures:
        console.print_error(failure)
    if failures:
        sys.exit(1)


@data.command()
@click.argument("directory", type=Path, metavar="DIR")
@output_option
@click.option("--use-train", is_flag=True, help="Fall back to normal recordings in train/.")
@seed_option
@force_option
@console.json_option
def pair(directory: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Pair anomalous and normal recordings under DIR, in a manifest with empty captions.

    A pair has one machine, section and domain, and equal attributes where possible. DIR has the
    layout of MIMII DG, MIMII or DCASE, or MACHINE/normal/ and MACHINE/abnormal/.
    """
    result = pairing.write_pair_manifest(directory, out, **options)
    if as_json:
        console.print_json({"out": str(out), **asdict(result)})
        return
    click.echo(f"Wrote {result.pairs} pairs to {out}: {_format_counts(result.by_machine)}")
    click.echo(f"{result.pairs - result.same_attributes} of them differ in their attributes.")
    in_train = f", and {result.unused_train} in train/ (--use-train)" if result.unused_train else ""
    click.echo(f"Unused normal recordings: {len(result.unused_normal)}{in_train}")
    _print_list("Not paired", [f"{path}: {reason}" for path, reason in result.unpaired.items()])


@data.command()
@click.argument("manifest", type=Path)
@output_option
@click.option(
    "--test",
    type=click.FloatRange(min=0, min_open=True, max=10**9),
    metavar="SIZE",
    help="A fraction, or a count that is capped at 20%. Default: 0.25 of pairs, 100 events.",
)
@click.option(
    "--validation",
    type=click.FloatRange(min=0, max=10**9),
    metavar="SIZE",
    help="As --test. Default: no pairs, 500 events.",
)
@click.option("--by", "group_column", metavar="COLUMN", help="Keep equal values in one split.")
@click.option("--balance", "stratify_column", metavar="COLUMN", help="Strata. Default: machine.")
@click.option("--ignore-words", is_flag=True, help="Disable the vocabulary constraints.")
@console.lexicon_option
@click.option(
    "--time-limit",
    default=60.0,
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Solver timeout. Default: 60.",
)
@seed_option
@audio_option
@columns_option
@console.encoding_option
@force_option
@console.json_option
def split(
    manifest: Path, out: Path, sound_words: Path | None, as_json: bool, **options: Any
) -> None:
    """Copy MANIFEST with a new split column.

    Pairs are split 75/25 and stratified by machine, so that every word of a category is more
    frequent in train than in test (Tsubaki et al.). Of events, 100 go to test and 500 to
    validation (Miyazaki et al.). Items that share a recording are in the same split.
    """
    lexicon = console.read_lexicon(sound_words, options["encoding"])
    split_options = splitting.SplitOptions(lexicon=lexicon, **options)
    result = splitting.split_manifest(manifest, out, split_options)
    if as_json:
        console.print_json({"out": str(out), **_to_json_fields(result)})
        return
    click.echo(f"Wrote {out}: {_format_counts(result.items)}")
    if result.items != result.requested_counts:
        click.echo(f"Grouping prevents the requested {_format_counts(result.requested_counts)}")
    for name, counts in result.balance.items():
        click.echo(f"  {name}: {_format_counts(counts)}")
    if result.only_in_train:
        click.echo(f"Words only in train: {_format_counts(result.only_in_train)}")
        if not result.vocabulary_violations:
            click.echo("Every word is more frequent in train than in a held-out split.")
    _print_list(VIOLATIONS_HEADING, result.vocabulary_violations)
    if not result.is_optimal:
        click.echo("The solver timed out: a longer --time-limit may improve or change the split.")


@data.command()
@click.argument("manifest", type=Path)
@console.lexicon_option
@audio_option
@columns_option
@console.encoding_option
@console.json_option
def check(manifest: Path, sound_words: Path | None, as_json: bool, **options: Any) -> None:
    """Validate MANIFEST and its audio, and print word counts.

    Report missing, unreadable, silent and duplicate audio, leakage between splits, invalid kana,
    and captions with no onomatopoeia. Exit with status 1 if there is any problem. Also list the
    unrecognized columns, which are not problems.
    """
    lexicon = console.read_lexicon(sound_words, options["encoding"])
    diagnostics, statistics = validation.check_manifest(manifest, lexicon=lexicon, **options)
    if as_json:
        for diagnostic in diagnostics:
            console.print_json(asdict(diagnostic))
        console.print_json({"problems": len(diagnostics), **_to_json_fields(statistics)})
    else:
        _print_list("Problems", diagnostics)
        if not diagnostics:
            click.echo("No problems.")
        columns = map(_format_unrecognized_column, statistics.unrecognized_columns)
        _print_list("Unrecognized columns, ignored unless --columns maps them", columns)
        click.echo(f"Items: {_format_counts(statistics.items)}")
        click.echo(f"Audio: {statistics.recordings} recordings, {statistics.seconds / 60:.1f} min")
        format_row = "{:<14}{:>7}{:>14}{:>13}{:>7}".format
        if statistics.words:
            click.echo(format_row("category", "labels", "onomatopoeia", "other words", "total"))
        for category, counts in statistics.words.items():
            click.echo(format_row(category, *astuple(counts)))
        _print_list(VIOLATIONS_HEADING, statistics.vocabulary_violations)
    if diagnostics:
        sys.exit(1)


def _to_json_fields(result: Any) -> dict[str, Any]:
    return {JSON_FIELD_NAMES.get(name, name): value for name, value in asdict(result).items()}


def _format_unrecognized_column(column: str) -> str:
    fields = manifest_columns.STRUCTURE_FIELDS + manifest_columns.TARGET_FIELDS
    matches = [field for field in difflib.get_close_matches(column, fields, 1) if field != column]
    return f"{column} (did you mean {matches[0]}?)" if matches else column


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def _print_list(heading: str, entries: Iterable[object]) -> None:
    if lines := [f"  {entry}" for entry in entries]:
        click.echo("\n".join([f"{heading} ({len(lines)}):", *lines]))
