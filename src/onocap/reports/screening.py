"""The terminal output and the CSV file of `onocap explain`, ranked by score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from onocap.errors import InputError
from onocap.inference.results import Explanation, rank_results
from onocap.models.anomaly_detector import MIN_REFERENCES
from onocap.tables import write_table

SCORE_SCALE = "About 1 in 10 normal recordings scores above 1, and 1 in 100 above 2."


def format_explanation(result: Explanation) -> Iterator[str]:
    for category, caption in result.captions.items():
        changes = [change for change in result.changes if change.category == category]
        details = ((f"confidence {c.confidence:.2f}", str(c.evidence)) for c in changes)
        yield f"{category:<14}{caption}" + "".join(
            f"  ({', '.join(filter(None, d))})" for d in details
        )
    yield f"{'change score':<14}{result.change_score:.2f}"
    if result.threshold is not None:
        yield f"{'verdict':<14}{result.verdict}"


def format_ranking(results: Sequence[Explanation], show_ids: bool) -> Iterator[str]:
    names = {id(r): f"{r.id}: " * show_ids + r.after for r in results}
    width = max(map(len, names.values()))
    yield f"{'score':>6}  {'verdict':<9}  {'file':<{width}}  change"
    for r in rank_results(results):
        name = names[id(r)].ljust(width)
        yield f"{r.change_score:6.2f}  {r.verdict:<9}  {name}  {r.format_changes()}"


def summarize_thresholds(results: Sequence[Explanation], rate: float | None) -> Iterator[str]:
    """`rate` is the false-alarm rate, or None for a model without an anomaly detector."""
    if rate is None:
        yield "No threshold: this model has no anomaly detector, so its captions give the verdict."
        return
    if decided := [result for result in results if result.threshold is not None]:
        low, high = (f"{f(r.threshold or 0 for r in decided):.2f}" for f in (min, max))
        threshold = low if low == high else f"{low} to {high}, by duration,"
        count = sum(bool(result.is_anomalous) for result in decided)
        target = f"{100 * rate:g}% false alarms"
        yield f"{count} of {len(decided)} anomalous: the threshold is {threshold} for {target}."
    if len(decided) < len(results):
        yield f"Too few references for a threshold: {MIN_REFERENCES} are needed."
        yield SCORE_SCALE


def check_csv_path(path: Path) -> None:
    """Only an earlier ranking may be replaced, and not a manifest or another table."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"--csv {path}: the file name must end in .csv or .tsv")
    if path.exists() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline(200)
        if not (header.startswith("rank") and "change_score" in header):
            raise InputError(
                f"--csv {path}: the file exists and is not a ranking; choose another name"
            )


def write_ranking(path: Path, results: Sequence[Explanation]) -> None:
    write_table(path, [_build_row(rank, r) for rank, r in enumerate(rank_results(results), 1)])


def _build_row(rank: int, result: Explanation) -> dict[str, Any]:
    return {
        "rank": rank,
        "id": result.id,
        "after": result.after,
        "change_score": round(result.change_score, 4),
        "threshold": result.threshold and round(result.threshold, 4),
        "is_anomalous": result.is_anomalous,
        "verdict": result.verdict,
        **result.captions,
        "evidence": "; ".join(f"{c.category} {c.change}: {c.evidence}" for c in result.changes),
        "before": result.before,
        "notices": "; ".join(result.notices),
    }
