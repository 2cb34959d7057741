"""Pair captioning and event transcription: annotators lease items from one queue."""

import time
from collections.abc import Mapping
from typing import Any

from onocap.data.items import ONOMATOPOEIA
from onocap.errors import InputError
from onocap.labelling.database import Answer, Assignment, Study
from onocap.labelling.input_validation import (
    FREE_TEXT,
    MAX_CHANGES,
    get_template_slots,
    validate_caption,
)
from onocap.labelling.tasks.base import SKIPPED, ExportRow, Progress, Task, build_manifest_row
from onocap.text.caption_parser import NONE
from onocap.text.templates import CATEGORIES, CHANGES

QUESTION = "label"
LEASE_SECONDS = 15 * 60  # after this, an unanswered item can be assigned to another annotator

# Shown to annotators; based on section 4 of Tsubaki et al. 2023.
CATEGORY_DEFINITIONS = {
    "stationary": "A single sound that goes on without a break for more than about 5 s.",
    "periodic": "A sound that repeats for more than 5 s, counting its intervals.",
    "non_periodic": "A sound that recurs with no period, or that comes and goes suddenly.",
}


class Annotation(Task):
    progress_label = "labelled"

    def __init__(self, study: Study, answers: Mapping[Assignment, Answer]) -> None:
        super().__init__(study, answers)
        self._leases: dict[str, tuple[str, float]] = {}  # annotator -> (item key, expiry time)

    def assign_next(self, annotator: str) -> Assignment | None:
        now = time.monotonic()
        previous_key, _ = self._leases.pop(annotator, ("", 0))
        leased_keys = [
            key
            for owner, (key, expiry) in self._leases.items()
            if expiry > now and self.get_answer(Assignment(owner, key, QUESTION)) is None
        ]
        capacities = self._get_capacities(annotator)
        available = [key for key, count in capacities.items() if count > leased_keys.count(key)]
        if not available:
            return None
        key = previous_key if previous_key in available else available[0]
        self._leases[annotator] = key, now + LEASE_SECONDS
        return Assignment(annotator, key, QUESTION)

    def is_open(self, assignment: Assignment) -> bool:
        return assignment.question == QUESTION  # after lease expiry, it is an extra reference

    def get_progress(self) -> Progress:
        return Progress(sum(self._count_missing(key) <= 0 for key in self.items), len(self.items))

    def count_remaining(self, annotator: str) -> int:
        return len(self._get_capacities(annotator))

    def export_rows(self) -> list[ExportRow]:
        return [
            build_manifest_row(item, **answer["labels"], listener=assignment.annotator)
            for item in self.study.items
            for assignment, answer in self.answers_by_item[item.key].items()
            if answer != SKIPPED
        ]

    def _count_missing(self, key: str) -> int:
        answers = self.answers_by_item[key].values()
        return self.settings["people"] - sum(answer != SKIPPED for answer in answers)

    def _get_capacities(self, annotator: str) -> dict[str, int]:
        """Return the missing answer count of each incomplete item that is new to `annotator`."""
        answered = {assignment.item_key for assignment in self.get_history(annotator)}
        keys = (key for key in self.items if key not in answered)
        return {key: count for key in keys if (count := self._count_missing(key)) > 0}


class Captioning(Annotation):
    title = "Pair captioning"

    def get_prompt(self, assignment: Assignment) -> dict[str, Any]:
        slots = {change: get_template_slots(change) for change in CHANGES}
        return {
            "form": "captions",
            "heading": self.items[assignment.item_key].id,
            "categories": CATEGORY_DEFINITIONS,
            "changes": {NONE: [], **slots, FREE_TEXT: ["sentence"]},
            "max_changes": MAX_CHANGES,
        }

    def validate_answer(self, assignment: Assignment, raw_input: Mapping[str, Any]) -> Answer:
        inputs = {category: raw_input.get(category, []) for category in CATEGORIES}
        labels = {}
        for category, rows in inputs.items():
            try:
                labels[category] = validate_caption(rows).get_valid_text()
            except InputError as error:
                name = category.replace("_", "-").capitalize()
                raise InputError(f"{name} sounds: {error}") from None
        return {"typed": inputs, "labels": labels}


class Transcription(Annotation):
    title = "Event transcription"

    def get_prompt(self, assignment: Assignment) -> dict[str, Any]:
        return {"form": "word", "heading": self.items[assignment.item_key].id, "rules": True}

    def validate_answer(self, assignment: Assignment, raw_input: Mapping[str, Any]) -> Answer:
        word = self.validate_word(raw_input.get("word", "")).get_valid_text()
        return {"typed": {"word": raw_input["word"]}, "labels": {ONOMATOPOEIA: word}}
