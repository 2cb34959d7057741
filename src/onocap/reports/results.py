"""A table of scores over seeds, with standard deviations, controls and paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from functools import cached_property
from math import comb
from pathlib import Path
from statistics import fmean, stdev

from onocap.metrics import LOWER_IS_BETTER, Comparison, Result, compare_results
from onocap.metrics.resampling import apply_holm_correction
from onocap.reports.headings import format_metric_heading, format_setting_headings
from onocap.reports.tables import Bold, Table, Value, write_document
from onocap.runs.results import CONTROLS, ScoredRun
from onocap.storage import write_text

SIGNIFICANCE_LEVEL = 0.05
MAX_SYSTEMS_FOR_ALL_PAIRS = 8
_METADATA_COLUMNS = ("seeds", "parameters", "cnn14_weights", "data", "problems")
_SCORE_NOTE = (
    "Mean over seeds, ± standard deviation where there are several. Bold: better than every other "
    "system with the same test items, in a paired test over those items, not over seeds "
    f"(Holm-corrected p below {SIGNIFICANCE_LEVEL})."
)
_CONTROL_NOTES = (
    "constant: the most frequent training label.",
    "shuffled_audio: the model, given another item's audio.",
)
PAPER_NOTE = (
    "These are the authors' figures, on their labels, which are not public. "
    "They are not comparable with ours, and ours are no reproduction of them."
)


@dataclass
class Cell:
    """One system's runs, one per seed, and the error messages of those that failed."""

    runs: list[ScoredRun] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def get_scores(self, metric: str, control: str | None = None) -> list[float]:
        by_seed = [
            run.report["controls"].get(control, {}) if control else run.test.scores
            for run in self.runs
        ]
        return [scores[metric] for scores in by_seed if metric in scores]

    def compute_mean(self, metric: str, control: str | None = None) -> float | None:
        return fmean(scores) if (scores := self.get_scores(metric, control)) else None

    def compute_std(self, metric: str) -> float | None:
        return stdev(scores) if len(scores := self.get_scores(metric)) > 1 else None

    def compute_coverage(self, metric: str) -> float | None:
        """Return the mean fraction of items scored, or None if `metric` cannot skip items."""
        values = [run.test.coverage[metric] for run in self.runs if metric in run.test.coverage]
        return fmean(values) if values else None

    def get_metadata(self, name: str) -> str | int | None:
        return self.runs[0].report["run"].get(name) if self.runs else None


type CellKey = tuple[str, ...]  # such as a category and an encoder
type Grid = Mapping[CellKey, Cell]


def describe_data(cells: Grid) -> str:
    reports = [run.report for cell in cells.values() for run in cell.runs]
    return "; ".join(dict.fromkeys(report["data"]["description"] for report in reports)) or "none"


@dataclass(frozen=True, repr=False)
class ResultsTable:
    """One row per system. Rows whose keys share their first `group_depth` parts are compared."""

    title: str
    key_names: Sequence[str]
    metrics: Sequence[str]
    cells: Grid
    group_depth: int = 0
    notes: Sequence[str] = ()
    always_test_all_pairs: bool = False

    @cached_property
    def tests(self) -> dict[CellKey, list[Comparison]]:
        """The paired tests of each group, by the first `group_depth` parts of its keys."""
        groups: dict[CellKey, dict[str, list[Result]]] = {}
        for key, cell in self.cells.items():
            systems = groups.setdefault(key[: self.group_depth], {})
            if cell.runs:
                systems[self._get_system_name(key)] = [run.test for run in cell.runs]
        return {
            group: compare_results(systems, self.metrics)
            if self.always_test_all_pairs or len(systems) <= MAX_SYSTEMS_FOR_ALL_PAIRS
            else compare_with_best(systems, self.metrics)
            for group, systems in groups.items()
        }

    @property
    def rows(self) -> list[dict[str, Value]]:
        """The rows of the CSV file: settings, means, standard deviations and metadata."""
        table = self._build_mean_table()
        return [dict(zip(table.header, row, strict=True)) for row in table.rows]

    def write(self, stem: Path, paper: Table | None = None, means_suffix: str = "") -> None:
        """Write `stem.md` and `stem.tex`, and one CSV file each for means, controls and tests."""
        test_columns = [*self.key_names[: self.group_depth], *(f.name for f in fields(Comparison))]
        test_rows = [[*group, *astuple(test)] for group in self.tests for test in self.tests[group]]
        coverage_columns = [f"{metric}_coverage" for metric in self._partial_metrics]
        control_columns = [*self.key_names, "control", *self.metrics, *coverage_columns, "data"]
        for suffix, table in {
            means_suffix: self._build_mean_table(),
            "_controls": Table(self.title, control_columns, self._build_control_rows()),
            "_tests": Table(self.title, test_columns, test_rows),
            **({"_paper": paper} if paper else {}),
        }.items():
            write_text(stem.with_name(f"{stem.name}{suffix}.csv"), table.to_csv())
        write_document(stem, [*self.build_tables(), *([paper] if paper else [])])

    def build_tables(self) -> list[Table]:
        """Return the formatted scores, and the controls if any system has them."""
        header = [*format_setting_headings(self.key_names), "control"]
        header += map(format_metric_heading, self.metrics)
        header += [f"{format_metric_heading(metric)} coverage" for metric in self._partial_metrics]
        rows = [row[:-1] for row in self._build_control_rows()]
        controls = Table(
            f"Controls. Data: {describe_data(self.cells)}", header, rows, _CONTROL_NOTES
        )
        return [self._build_score_table(), *([controls] if rows else [])]

    def to_markdown(self) -> str:
        return "\n".join(table.to_markdown() for table in self.build_tables())

    __repr__ = _repr_markdown_ = to_markdown

    @cached_property
    def _partial_metrics(self) -> list[str]:
        return [m for m in self.metrics if any(c.compute_coverage(m) for c in self.cells.values())]

    def _get_system_name(self, key: CellKey) -> str:
        return ", ".join(key[self.group_depth :])

    def _describe_row_data(self, key: CellKey) -> str:
        cell = self.cells[key]
        return describe_data({key: cell} if cell.runs else self.cells)

    def _build_mean_table(self) -> Table:
        rows: list[list[Value]] = [
            [
                *key,
                *map(cell.compute_mean, self.metrics),
                *map(cell.compute_std, self.metrics),
                len(cell.runs),
                *map(cell.get_metadata, ["parameters", "cnn14_weights"]),
                self._describe_row_data(key),
                "; ".join(dict.fromkeys(cell.failures)),
                *map(cell.compute_coverage, self._partial_metrics),
            ]
            for key, cell in self.cells.items()
        ]
        header = [*self.key_names, *self.metrics, *(f"{metric}_std" for metric in self.metrics)]
        header += [*_METADATA_COLUMNS, *(f"{metric}_coverage" for metric in self._partial_metrics)]
        return Table(self.title, header, rows)

    def _build_control_rows(self) -> list[list[Value]]:
        return [
            [
                *key,
                control,
                *(cell.compute_mean(metric, control) for metric in self.metrics),
                *map(cell.compute_coverage, self._partial_metrics),
                self._describe_row_data(key),
            ]
            for key, cell in self.cells.items()
            if all(run.report["controls"] for run in cell.runs)  # a prediction file has none
            for control in CONTROLS
        ]

    def _build_score_table(self) -> Table:
        rows: list[list[Value]] = []
        notes, data = [_SCORE_NOTE], describe_data(self.cells)
        if error_rates := [format_metric_heading(m) for m in self.metrics if m in LOWER_IS_BETTER]:
            notes.append(f"Lower is better for {', '.join(error_rates)}.")
        if self._partial_metrics:
            notes.append("In parentheses: the coverage, the percentage of items scored.")
        for key, cell in self.cells.items():
            is_random = cell.get_metadata("cnn14_weights") == "random"
            notes += ["† CNN14 had random weights."] * is_random
            notes += [f"{' '.join(key)}: {failure}" for failure in cell.failures]
            if (row_data := self._describe_row_data(key)) != data:
                notes.append(f"Data of {' '.join(key)}: {row_data}.")
            labels = [*key[:-1], key[-1] + " †" * is_random]
            scores = [self._format_score(key, metric) for metric in self.metrics]
            rows.append([*labels, cell.get_metadata("parameters"), len(cell.runs), *scores])
        header = [*format_setting_headings(self.key_names), "parameters", "seeds"]
        header += map(format_metric_heading, self.metrics)
        unique_notes = list(dict.fromkeys([*notes, *self.notes]))
        return Table(f"{self.title}. Data: {data}", header, rows, unique_notes)

    def _format_score(self, key: CellKey, metric: str) -> str:
        cell, tests = self.cells[key], self.tests[key[: self.group_depth]]
        values = cell.compute_mean(metric), cell.compute_std(metric)
        text = " ± ".join(f"{value:.3f}" for value in values if value is not None) or "n/a"
        if (coverage := cell.compute_coverage(metric)) is not None:
            text += f" ({coverage:.1%})"
        is_best = is_significantly_best(self._get_system_name(key), metric, tests)
        return Bold(text) if is_best else text


def compare_with_best(
    systems: Mapping[str, Sequence[Result]], metrics: Sequence[str]
) -> list[Comparison]:
    """Test only each metric's best system against the others, in time linear in their number.

    The data selects the best system, so the correction still counts every pair.
    """
    results = [result for seeds in systems.values() for result in seeds]
    common_metrics = [key for key in metrics if all(key in result.scores for result in results)]
    tests = []
    for key in common_metrics:
        means = {name: fmean(result.scores[key] for result in systems[name]) for name in systems}
        best = (min if key in LOWER_IS_BETTER else max)(means, key=means.__getitem__)
        for name in filter(best.__ne__, systems):
            tests += compare_results({best: systems[best], name: systems[name]}, [key])
    untested_count = comb(len(systems), 2) * len(common_metrics) - len(tests)
    adjusted = apply_holm_correction([test.p_value for test in tests] + [1.0] * untested_count)
    return [replace(test, adjusted_p=p) for test, p in zip(tests, adjusted, strict=False)]


def is_significantly_best(system: str, metric: str, tests: Sequence[Comparison]) -> bool:
    relevant = [t for t in tests if t.metric == metric and system in (t.first, t.second)]
    sign = -1 if metric in LOWER_IS_BETTER else 1
    return bool(relevant) and all(
        t.adjusted_p < SIGNIFICANCE_LEVEL and (sign * t.difference > 0) == (system == t.first)
        for t in relevant
    )
