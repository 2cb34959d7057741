"""The terminal output of a finished run or sweep."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from onocap.data.items import ONOMATOPOEIA
from onocap.metrics import Item
from onocap.reports.results import ResultsTable
from onocap.reports.tables import Bold
from onocap.runs.results import CONTROLS, ScoredRun
from onocap.text.kana import to_kana


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    print(f"\n{title}")
    Console(width=400, markup=False, emoji=False).print(table)  # brackets are not markup


def print_results(results: ResultsTable) -> None:
    for table in results.build_tables():
        rows = [[f"**{c}**" if isinstance(c, Bold) else c for c in r] for r in table.format_rows()]
        print_table(table.title, table.header, rows)
        print(*table.notes, sep="\n")


def print_run(result: ScoredRun) -> None:
    report, coverage = result.report, result.test.coverage

    def format_row(key: str) -> list[str]:
        interval = report["intervals"]["test"].get(key)
        controls = [report["controls"][name].get(key) for name in CONTROLS]
        interval_text = "{:.3f} to {:.3f}".format(*interval) if interval else ""
        control_texts = ["" if score is None else f"{score:.3f}" for score in controls]
        coverage_cells = [f"{coverage[key]:.1%}" if key in coverage else ""] if coverage else []
        return [key, f"{report['test'][key]:.3f}", *coverage_cells, interval_text, *control_texts]

    title = f"Test scores on {format_data_label(report)}"
    header = ["metric", "model", *(["coverage"] if coverage else []), "95% interval", *CONTROLS]
    print_table(title, header, map(format_row, report["test"]))
    for key, reason in (report["not_applicable"] | report["missing"]).items():
        print(f"No {key}: {reason}")
    if report["missing"]:
        print(f"After fixing that, complete the scores with: {report['complete_with']}")
    samples = [
        [item.id, format_label(item, item.candidate), format_label(item, item.references[0])]
        for item in result.test.items[:6]
    ]
    print_table("Samples", ["id", "model", "reference"], samples)


def format_data_label(report: dict[str, Any]) -> str:
    is_random = report["run"].get("cnn14_weights") == "random"
    return report["data"]["description"] + ("; CNN14 has random weights" if is_random else "")


def format_label(item: Item, text: str) -> str:
    return f"{to_kana(text.split())} ({text})" if item.category == ONOMATOPOEIA and text else text
