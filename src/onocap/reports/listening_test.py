"""Tables IV and V of Miyazaki et al. 2018, from the answers of a listening test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from onocap.errors import InputError, raise_if_errors
from onocap.metrics import resampling
from onocap.metrics.statistics import MetricStatistics, mean_rows
from onocap.reports.tables import Table, Value, write_document
from onocap.storage import write_text
from onocap.tables import Row, read_table
from onocap.text.kana import to_phonemes

Trial = tuple[str, str]  # (sound id, listener)
Judgements = Mapping[Trial, bool]  # whether the word is acceptable

TABLE5_PREVIEW_SIZE = 5  # the number of sounds, and of listeners
BOOLEAN_VALUES = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}

PAPER_TABLE4 = Table(
    "As printed in Table IV of Miyazaki et al. 2018 (RWCP-SSD), as fractions",
    ["source", "acceptable", "unacceptable"],
    [
        ["One subject OD", 0.740, 0.260],
        ["CTC-OD", 0.745, 0.255],
        ["CTC-TOD", 0.818, 0.182],
        ["Self-labeled", 0.913, 0.087],
    ],
    [
        "The authors report p < 0.05 for CTC-TOD against CTC-OD. Their sounds, words and "
        "listeners are not ours, so the figures are not comparable."
    ],
)


def list_output_paths(output_directory: Path) -> list[Path]:
    """Return the files that `write_listening_test` writes."""
    names = [f"table{number}.{suffix}" for number in (4, 5) for suffix in ("csv", "md", "tex")]
    return [output_directory / f"miyazaki2018_{name}" for name in [*names, "table4_tests.csv"]]


def write_listening_test(output_directory: Path, answers_path: Path) -> None:
    """Write both tables from one row per judgement. docs/experiments.md lists the columns."""
    sources, transcriptions = _read_answers(answers_path)
    rates, tests = _build_rate_table(sources, answers_path.name), _build_significance_table(sources)
    write_text(output_directory / "miyazaki2018_table4.csv", rates.to_csv())
    write_text(output_directory / "miyazaki2018_table4_tests.csv", tests.to_csv())
    tables = [rates, tests] if tests.rows else [rates]
    write_document(output_directory / "miyazaki2018_table4", [*tables, PAPER_TABLE4])

    listeners = sorted({listener for _, listener in transcriptions})
    ids = dict.fromkeys(id for id, _ in transcriptions)
    header = ["id", *listeners]
    rows = [[id, *(transcriptions.get((id, listener)) for listener in listeners)] for id in ids]
    table5 = Table(f"Listeners' own transcriptions. Data: {answers_path.name}", header, rows)
    write_text(output_directory / "miyazaki2018_table5.csv", table5.to_csv())
    columns = slice(1 + TABLE5_PREVIEW_SIZE)
    preview_rows = [row[columns] for row in rows[:TABLE5_PREVIEW_SIZE]]
    preview = replace(table5, header=header[columns], rows=preview_rows)
    write_document(output_directory / "miyazaki2018_table5", [preview])


def _read_answers(answers_path: Path) -> tuple[dict[str, dict[Trial, bool]], dict[Trial, str]]:
    sources: dict[str, dict[Trial, bool]] = defaultdict(dict)
    transcriptions: dict[Trial, str] = {}
    errors = []
    columns = ["listener", "id", "source", "acceptable", "transcription"]
    for row in read_table(answers_path, columns):
        trial, source = (row.get_text("id"), row.get_text("listener")), row.get_text("source")
        try:
            if trial in sources[source]:
                raise InputError(f"{trial[1]} has already judged {source} for {trial[0]}")
            sources[source][trial] = _parse_judgement(row)
            if transcription := row.get_text("transcription"):
                transcriptions.setdefault(trial, " ".join(to_phonemes(transcription)))
        except InputError as error:
            errors.append(f"line {row.line}: {error}")
    raise_if_errors(str(answers_path), errors)
    return sources, transcriptions


def _parse_judgement(row: Row) -> bool:
    for column in ("listener", "id", "source"):
        if not row.get_text(column):
            raise InputError(f"{column} is empty")
    if (value := row.get_text("acceptable")).lower() not in BOOLEAN_VALUES:
        raise InputError(f"acceptable must be yes or no, not {value!r}")
    return BOOLEAN_VALUES[value.lower()]


def _build_rate_table(sources: Mapping[str, Judgements], data_name: str) -> Table:
    rows: list[list[Value]] = []
    for source, judgements in sources.items():
        statistics = _compute_statistics(judgements, list(judgements))
        interval = _compute_interval(statistics, list(judgements))
        counts = [len(judgements), *(len(set(names)) for names in zip(*judgements, strict=True))]
        rows.append([source, statistics.score, 1 - statistics.score, *interval, *counts])
    header = [*PAPER_TABLE4.header, "low", "high", "judgements", "sounds", "listeners"]
    note = "Low and high bound the 95% interval of acceptable, over sounds, for these listeners."
    return Table(f"Listening test. Data: {data_name}", header, rows, [note])


def _compute_interval(statistics: MetricStatistics, trials: list[Trial]) -> Sequence[float | None]:
    groups = _group_by_sound(trials)
    if statistics.score in (0, 1):  # the bootstrap is degenerate: use the Clopper-Pearson bound
        bound = 0.025 ** (1 / int(groups.max() + 1))
        return (bound, 1.0) if statistics.score else (0.0, 1 - bound)
    return resampling.compute_intervals([statistics], groups)[0] or (None, None)


def _build_significance_table(sources: Mapping[str, Judgements]) -> Table:
    rows: list[list[Value]] = []
    p_values = []
    for first, second in combinations(sources, 2):
        if trials := sorted(sources[first].keys() & sources[second].keys()):
            a, b = (_compute_statistics(sources[name], trials) for name in (first, second))
            rows.append([first, second, len(trials), a.score - b.score])
            groups = _group_by_sound(trials)
            p_values.append(resampling.compute_permutation_p_value([a], [b], groups))
    adjusted = resampling.apply_holm_correction(p_values)
    rows = [[*row, *p] for row, *p in zip(rows, p_values, adjusted, strict=True)]
    header = ["first", "second", "judgements", "difference", "p_value", "adjusted_p"]
    note = (
        "Two-sided permutation test over sounds, on the judgements that a listener gave to "
        "both sources. Adjusted by Holm's method over these rows."
    )
    return Table("Differences in acceptance, first minus second", header, rows, [note])


def _compute_statistics(judgements: Judgements, trials: Sequence[Trial]) -> MetricStatistics:
    return MetricStatistics(mean_rows(float(judgements[trial]) for trial in trials))


def _group_by_sound(trials: Sequence[Trial]) -> resampling.Groups:
    """Return resampling groups: the judgements of one sound are correlated."""
    return resampling.index_groups([id for id, _ in trials])
