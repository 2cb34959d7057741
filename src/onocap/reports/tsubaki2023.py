"""Tables 1 and 3 of Tsubaki et al. 2023, with the paper's published figures in separate tables."""

from collections.abc import Mapping
from pathlib import Path

from onocap.data.curation.vocabulary_constraints import collect_vocabulary
from onocap.data.items import Corpus
from onocap.reports.headings import format_metric_heading
from onocap.reports.results import PAPER_NOTE, Grid, ResultsTable
from onocap.reports.tables import Table, write_document
from onocap.storage import write_text

PAPER_METRICS = ("bleu_3", "bleu_4", "meteor", "cider", "spice", "spider", "sbert", "mper")
VOCABULARY_COLUMNS = ("category", "onomatopoeia", "other_words", "total")

PAPER_TABLE1 = Table(
    "As printed in Table 1 of Tsubaki et al. 2023 (MIMII-Change)",
    VOCABULARY_COLUMNS,
    [["stationary", 146, 68, 214], ["periodic", 756, 107, 863], ["non_periodic", 1155, 105, 1260]],
    [PAPER_NOTE],
)
PAPER_TABLE3 = Table(
    "As printed in Table 3 of Tsubaki et al. 2023 (MIMII-Change)",
    ["category", "encoder", "parameters", *map(format_metric_heading, PAPER_METRICS)],
    [
        row.split()
        for row in """\
        stationary   traenc       10.8M 0.616 0.542 0.427 0.969 0.340 0.655 0.793 0.281
        stationary   spaattn       0.9M 0.669 0.601 0.441 1.086 0.365 0.726 0.796 0.266
        stationary   panns_traenc 82.6M 0.659 0.583 0.436 0.933 0.381 0.657 0.791 0.251
        periodic     traenc       10.8M 0.464 0.387 0.390 0.946 0.255 0.601 0.725 0.338
        periodic     spaattn       0.9M 0.426 0.354 0.402 0.881 0.249 0.565 0.727 0.380
        periodic     panns_traenc 82.6M 0.383 0.306 0.369 0.729 0.213 0.471 0.689 0.362
        non_periodic traenc       10.8M 0.413 0.339 0.427 1.864 0.373 1.118 0.728 0.327
        non_periodic spaattn       0.9M 0.328 0.269 0.411 1.441 0.304 0.873 0.678 0.321
        non_periodic panns_traenc 82.6M 0.346 0.284 0.392 1.434 0.331 0.882 0.682 0.365
        """.strip().splitlines()
    ],
    [PAPER_NOTE],
)


def write_table1(out: Path, corpora: Mapping[str, Corpus]) -> None:
    """Count the distinct words of each category's captions, over all splits."""
    rows: list[list[str | int]] = []
    for category, corpus in corpora.items():
        captions = {caption for item in corpus.items for caption in item.references[category]}
        onomatopoeia, other_words = collect_vocabulary(captions)
        counts = len(onomatopoeia), len(other_words), len(onomatopoeia) + len(other_words)
        rows.append([category, *counts, corpus.description])
    table = Table("Words in each category", [*VOCABULARY_COLUMNS, "data"], rows)
    write_text(out / "tsubaki2023_table1.csv", table.to_csv())
    write_document(out / "tsubaki2023_table1", [table, PAPER_TABLE1])


def write_table3(out: Path, cells: Grid) -> None:
    key_names, metrics = ["category", "encoder"], [*PAPER_METRICS, "change_f1"]
    table = ResultsTable("Change captioning", key_names, metrics, cells, group_depth=1)
    table.write(out / "tsubaki2023_table3", PAPER_TABLE3)
