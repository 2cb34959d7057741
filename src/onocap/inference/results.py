"""The result of `onocap.explain`. Its fields are those of `--json`."""

from collections.abc import Iterable
from dataclasses import dataclass

from onocap.inference.change_measurement import Evidence


@dataclass(frozen=True)
class Change:
    category: str
    change: str
    onomatopoeia: str | None
    confidence: float
    evidence: Evidence


@dataclass(frozen=True)
class Segment:
    start: float  # seconds
    end: float
    change_score: float


@dataclass(frozen=True)
class Explanation:
    id: str
    captions: dict[str, str]  # by category
    changes: list[Change]
    change_score: float
    before: str  # of several references, the nearest to the query
    after: str
    notices: list[str]  # warnings, such as that a recording is silent or clipped
    is_anomalous: bool | None  # None without a threshold
    threshold: float | None
    segments: list[Segment]
    references: list[str]  # those that were not excluded

    @property
    def verdict(self) -> str:
        if self.is_anomalous is None:
            return "changed" if self.changes else "no change"
        return "anomalous" if self.is_anomalous else "normal"

    def format_changes(self) -> str:
        """Return the captions of the changed categories with their evidence, on one line."""
        evidence = {change.category: str(change.evidence) for change in self.changes}
        parts = (self.captions[c] + f" ({text})" * bool(text) for c, text in evidence.items())
        return " ".join(parts) or " ".join(dict.fromkeys(self.captions.values()))


def rank_results(results: Iterable[Explanation]) -> list[Explanation]:
    return sorted(results, key=lambda result: -result.change_score)
