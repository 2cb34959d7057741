"""Thread-safe access to a task: serves assignments and persists answers."""

import threading
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from onocap.errors import InputError
from onocap.labelling.database import Answer, Assignment, Database
from onocap.labelling.input_validation import normalize_annotator_name
from onocap.labelling.tasks import load_task
from onocap.labelling.tasks.base import SKIPPED
from onocap.storage import compute_hash


class StaleAssignmentError(InputError):
    """The assignment or its stored answer has changed since the client loaded it."""


class AnnotationService:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.task = load_task(database)
        self._lock = threading.Lock()

    def get_overview(self) -> dict[str, Any]:
        with self._lock:
            allowed = self.task.allowed_annotators
            names = allowed or sorted(self.task.history_by_annotator)
            return {"title": self.task.title, "annotators": names, "any_name": allowed is None}

    def get_state(
        self, name: Any, index: int | None = None, key: str = "", question: str = ""
    ) -> dict[str, Any]:
        """Return progress and one assignment, the first of these that exists: the one of `key`
        and `question` if it is answered or open, the one at `index` in the history, the next."""
        with self._lock:
            task, annotator = self.task, self._resolve_annotator(name)
            history, requested = task.get_history(annotator), Assignment(annotator, key, question)
            assignment: Assignment | None
            if task.get_answer(requested):
                index, assignment = history.index(requested), requested
            elif key in task.items and task.is_open(requested):
                index, assignment = len(history), requested
            elif index is not None and 0 <= index < len(history):
                assignment = history[index]
            else:
                index, assignment = len(history), task.assign_next(annotator)
            return {
                "study_id": self.database.study_id,
                "annotator": annotator,
                "index": index,
                "answered": len(history),
                "remaining": task.count_remaining(annotator),
                "progress": {**asdict(task.get_progress()), "label": task.progress_label},
                "assignment": assignment and self._serialize_assignment(assignment),
            }

    def save_answer(
        self,
        name: Any,
        key: str,
        question: str,
        raw_input: Mapping[str, Any] | None,
        revision: str | None = None,
    ) -> None:
        """Validate and store an answer for item `key`. A `raw_input` of None skips it.

        Replacing a stored answer requires its `revision`. A skip never replaces an answer.
        """
        with self._lock:
            task, assignment = self.task, Assignment(self._resolve_annotator(name), key, question)
            previous = task.get_answer(assignment)
            if key not in task.items or not (previous or task.is_open(assignment)):
                message = "That question has changed meanwhile, so here is the next one."
                raise StaleAssignmentError(message)
            if raw_input is None and not task.can_skip:
                raise InputError("This question cannot be skipped.")
            answer = SKIPPED if raw_input is None else task.validate_answer(assignment, raw_input)
            if previous and answer in (previous, SKIPPED):
                return
            lock_reason = task.get_lock_reason(assignment)
            if previous and previous != SKIPPED and revision != _compute_revision(previous):
                raise StaleAssignmentError(
                    f"Conflict: another tab or device has saved “{_describe_answer(previous)}” "
                    f"under your name. {lock_reason or 'Save again to replace it, or discard.'}"
                )
            if lock_reason:
                raise StaleAssignmentError(lock_reason)
            self.database.add_answer(assignment, answer)
            task.record_answer(assignment, answer)

    def _resolve_annotator(self, name: Any) -> str:
        annotator, allowed = normalize_annotator_name(name), self.task.allowed_annotators
        if allowed is not None and annotator not in allowed:
            raise InputError(f"{annotator} is not one of the listeners: {', '.join(allowed)}.")
        return annotator

    def _serialize_assignment(self, assignment: Assignment) -> dict[str, Any]:
        answer = self.task.get_answer(assignment)
        return {
            "item_key": assignment.item_key,
            "question": assignment.question,
            "clips": list(self.task.items[assignment.item_key].clips),
            "spectrograms": self.task.shows_spectrograms,
            "can_skip": self.task.can_skip,
            "skipped": answer == SKIPPED,
            "raw_input": answer and answer.get("typed"),
            "revision": answer and _compute_revision(answer),
            "lock_reason": self.task.get_lock_reason(assignment),
            **self.task.get_prompt(assignment),
        }


def _compute_revision(answer: Answer) -> str:
    return compute_hash(answer)


def _describe_answer(answer: Answer) -> str:
    if "labels" in answer:
        return " / ".join(answer["labels"].values())
    return answer.get("word") or ("" if answer["typed"]["acceptable"] else "not ") + "acceptable"
