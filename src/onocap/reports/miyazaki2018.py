"""Tables II and III of Miyazaki et al. 2018, with the published figures in a separate table."""

from pathlib import Path

from onocap.reports.results import PAPER_NOTE, Grid, ResultsTable, describe_data
from onocap.reports.tables import Table

EXAMPLE_COUNT = 12

PAPER_TABLE2 = Table(
    "As printed in Table II of Miyazaki et al. 2018 (RWCP-SSD), as fractions",
    ["model", "WER", "PER"],
    [["blstm_ctc", "0.4600", "0.2049"], ["gmm_hmm", "1.0000", "1.1128"]],
    [PAPER_NOTE],
)


def write_table2(out: Path, cells: Grid) -> None:
    metrics = ["wer", "per", "nearest_per"]
    table = ResultsTable("Onomatopoeia transcription", ["model"], metrics, cells)
    table.write(out / "miyazaki2018_table2", PAPER_TABLE2)


def write_table3(out: Path, cells: Grid) -> None:
    """Show the first test items, as predicted by each model's first seed."""
    first_runs = {key[0]: cell.runs[0] for key, cell in cells.items() if cell.runs}
    predictions = {name: run.test.items[:EXAMPLE_COUNT] for name, run in first_runs.items()}
    data = describe_data(cells)
    rows = [
        [items[0].id, items[0].references[0], *(item.candidate for item in items), data]
        for items in zip(*predictions.values(), strict=True)
    ]
    header = ["id", "reference", *predictions, "data"]
    Table("Examples of converted onomatopoeia", header, rows).write(out / "miyazaki2018_table3")
