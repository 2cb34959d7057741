"""`onocap transcribe`."""

__lazy_modules__ = ["onocap.experiments.instantiation", "onocap.inference.transcribe"]

import sys
from pathlib import Path

import click

from onocap.cli.console import json_option, print_results
from onocap.cli.train import plugin_option
from onocap.experiments.instantiation import import_plugins
from onocap.inference.transcribe import Transcription, Word, iterate_transcriptions


@click.command()
@click.argument("audio", nargs=-1, required=True)
@click.option("--model", type=Path, metavar="DIR", help="A run's model.  [default: the built-in]")
@click.option("--n-best", default=0, metavar="N", help="Print N words with probabilities.")
@click.option("--events", is_flag=True, help="Detect events, and print their times.")
@plugin_option
@json_option
def transcribe(
    audio: tuple[str, ...],
    model: Path | None,
    n_best: int,
    events: bool,
    plugins: tuple[str, ...],
    as_json: bool,
) -> None:
    """Transcribe sound events, in files or directories, as Japanese and English onomatopoeia."""

    def format_result(result: Transcription) -> list[str]:
        times = [f"{result.start:.2f}-{result.end:.2f} s"] if events else []
        spellings = [result.kana, result.romaji, " ".join(result.phonemes), result.english]
        lines = ["\t".join([result.audio, *times, *([*filter(None, spellings)] or ["(no word)"])])]
        for word in result.n_best:
            text = f"{word.kana}\t{word.romaji}" if isinstance(word, Word) else word.english
            lines.append(f"  {word.probability:.3g}\t{text}")
        return lines

    import_plugins(plugins)
    results = iterate_transcriptions(audio, model, n_best, events)
    sys.exit(0 if print_results(results, format_result, as_json) else 1)
