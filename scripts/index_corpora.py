"""Write the machines.csv and events.csv that the built-in captioner is trained and tested on.

    python scripts/index_corpora.py MACHINES.csv... --events EVENTS.csv --out DIR

Each MACHINES.csv has the columns audio, corpus, machine, unit and label. EVENTS.csv has audio,
corpus, class and source. Its machine-like classes become machine types, whose units are the source
recordings. A type with many units keeps fewer normal recordings of each for training, in
training.csv, so that it does not dominate.
"""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import numpy as np

from onocap.audio.io import read_audio
from onocap.data.filename_metadata import has_anomaly_label
from onocap.features.spectral_statistics import SpectralStatistics
from onocap.tables import read_table, resolve_audio_path

MACHINE_CLASSES = {
    *("air_conditioner", "engine_idling", "drilling", "jackhammer"),  # UrbanSound8K
    *("vacuum_cleaner", "washing_machine", "engine", "chainsaw", "helicopter", "train"),  # ESC-50
}
MAX_CUTS_PER_SOURCE = 6
MAX_DEVIATION_DB = 2.5  # RMS over bands; a cut that is further from its source's median changed
MIN_SECONDS = 3
MAX_TRAINING_RECORDINGS_PER_TYPE = 400

Row = dict[str, str]


def read_rows(path: Path) -> Iterator[Row]:
    for row in read_table(path, ["audio", "corpus"]):
        audio = resolve_audio_path(path.parent, row.get_text("audio")).resolve()
        yield {column: row.get_text(column) for column in row.values} | {"audio": str(audio)}


def group_rows(rows: Iterable[Row], *columns: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[*map(row.get, columns)].append(row)
    return list(groups.values())


def select_unchanged_cuts(cuts: list[Row]) -> list[Row]:
    """Return the cuts of one source recording that have the same spectrum, as a normal unit."""
    cuts = cuts[:: -(-len(cuts) // MAX_CUTS_PER_SOURCE)]
    statistics = [SpectralStatistics.from_waveform(read_audio(Path(c["audio"]))) for c in cuts]
    levels = np.array([s.band_levels[:, [0, 1, 5]] for s in statistics])  # median, floor and peak
    deviations = np.sqrt(np.square(levels - np.median(levels, axis=0)).mean(axis=(1, 2)))
    selected = [
        cut | {"machine": cut["class"], "unit": cut["source"], "label": "normal"}
        for cut, deviation, s in zip(cuts, deviations, statistics, strict=True)
        if deviation < MAX_DEVIATION_DB and s.seconds >= MIN_SECONDS
    ]
    return selected if len(selected) > 1 else []


def select_training_rows(rows: list[Row]) -> Iterator[Row]:
    normal = (row for row in rows if not has_anomaly_label(row["label"]))
    for machine_rows in group_rows(normal, "machine"):
        units = group_rows(machine_rows, "corpus", "unit")
        for unit in units:
            yield from unit[: max(MAX_TRAINING_RECORDINGS_PER_TYPE // len(units), 4)]


def write_rows(path: Path, rows: Iterable[Row], *columns: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["audio", "corpus", *columns], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


@click.command(help=__doc__)
@click.argument("machines", nargs=-1, required=True, type=Path)
@click.option("--events", required=True, type=Path)
@click.option("--out", required=True, type=Path)
def main(machines: tuple[Path, ...], events: Path, out: Path) -> None:
    rows, event_rows = [row for path in machines for row in read_rows(path)], [*read_rows(events)]
    machine_like = (row for row in event_rows if row["class"] in MACHINE_CLASSES)
    for cuts in group_rows(machine_like, "corpus", "class", "source"):
        rows += select_unchanged_cuts(cuts) if len(cuts) > 1 else []
    out.mkdir(parents=True, exist_ok=True)
    write_rows(out / "machines.csv", rows, "machine", "unit", "label")
    write_rows(out / "training.csv", select_training_rows(rows), "machine", "unit", "label")
    others = [row for row in event_rows if row["class"] not in MACHINE_CLASSES]
    for row in others:  # ESC-50's fifth fold
        row["split"] = "test" if Path(row["audio"]).name.startswith("5-") else "train"
    write_rows(out / "events.csv", others, "class", "source", "split")


if __name__ == "__main__":
    main()
