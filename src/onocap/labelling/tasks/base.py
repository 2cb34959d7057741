"""The task interface, and the index of answers by annotator and by item."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from onocap.labelling.database import AnnotationItem, Answer, Assignment, Study
from onocap.labelling.input_validation import ValidatedInput, validate_word

SKIPPED: Answer = {"skipped": True}

ExportRow = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


class Task(ABC):
    """State is derived from the stored answers, so that a restarted server resumes."""

    title: ClassVar[str]
    progress_label: ClassVar[str]  # describes `Progress.done`, as in "3 of 5 agreed"
    can_skip: ClassVar[bool] = True
    shows_spectrograms: ClassVar[bool] = True
    enforces_rules: ClassVar[bool] = True  # the annotation rules for onomatopoeia

    def __init__(self, study: Study, answers: Mapping[Assignment, Answer]) -> None:
        self.study = study
        self.settings = study.settings
        self.allowed_annotators: list[str] | None = study.settings.get("listeners")  # None: anyone
        self.items = {item.key: item for item in study.items}
        self.history_by_annotator: dict[str, list[Assignment]] = defaultdict(list)
        self.answers_by_item: dict[str, dict[Assignment, Answer]] = defaultdict(dict)
        for assignment, answer in answers.items():
            self.record_answer(assignment, answer)

    def record_answer(self, assignment: Assignment, answer: Answer) -> None:
        if self.get_answer(assignment) is None:
            self.history_by_annotator[assignment.annotator].append(assignment)
        self.answers_by_item[assignment.item_key][assignment] = answer

    def get_answer(self, assignment: Assignment) -> Answer | None:
        return self.answers_by_item.get(assignment.item_key, {}).get(assignment)

    def get_history(self, annotator: str) -> list[Assignment]:
        return self.history_by_annotator.get(annotator, [])

    def validate_word(self, raw_input: Any) -> ValidatedInput:
        return validate_word(raw_input, self.enforces_rules and not self.settings.get("lenient"))

    def get_lock_reason(self, assignment: Assignment) -> str | None:
        """Return a message for the annotator if the answer is read-only."""
        return None

    @abstractmethod
    def assign_next(self, annotator: str) -> Assignment | None:
        """Return the next assignment, or None if none is available to `annotator`."""

    @abstractmethod
    def is_open(self, assignment: Assignment) -> bool:
        """Return whether `assignment` accepts a first answer."""

    @abstractmethod
    def get_prompt(self, assignment: Assignment) -> dict[str, Any]:
        """Return the name of the client's `form`, its parameters, and optionally a `note`."""

    @abstractmethod
    def validate_answer(self, assignment: Assignment, raw_input: Mapping[str, Any]) -> Answer:
        """Return the answer to store, with the raw input under "typed", or raise InputError."""

    @abstractmethod
    def get_progress(self) -> Progress:
        """Return the progress over all annotators."""

    @abstractmethod
    def count_remaining(self, annotator: str) -> int:
        """Return the number of items that `annotator` can currently answer."""

    @abstractmethod
    def export_rows(self) -> list[ExportRow]:
        """Return the rows to export, in manifest order."""


def build_manifest_row(item: AnnotationItem, **labels: str) -> ExportRow:
    return {"id": item.id, **item.clips, **item.columns, **labels}
