"""Section V of Miyazaki et al. 2018: transcribe a sound, then judge candidate words blind."""

from collections.abc import Mapping
from typing import Any

from onocap.errors import InputError
from onocap.labelling.database import AnnotationItem, Answer, Assignment
from onocap.labelling.tasks.base import ExportRow, Progress, Task
from onocap.storage import compute_hash

TRANSCRIBE = "transcribe"  # any other `question` is a word to judge
SELF_LABEL_SOURCE = "Self-labeled"


class ListeningTest(Task):
    """`item.words` is {"sources": {source: word}, "own": {annotator: earlier word}}."""

    title = "Listening test"
    progress_label = "judged"
    can_skip = False  # skipping difficult items would bias the acceptance rates upwards
    shows_spectrograms = False
    enforces_rules = False

    def assign_next(self, annotator: str) -> Assignment | None:
        def get_priority(item: AnnotationItem) -> tuple[bool, str]:
            is_started = self.get_answer(Assignment(annotator, item.key, TRANSCRIBE)) is not None
            return not is_started, self._get_shuffle_key(annotator, item.id)

        item = min(self._get_incomplete_items(annotator), key=get_priority, default=None)
        return self._get_pending(annotator, item)[0] if item else None

    def is_open(self, assignment: Assignment) -> bool:
        pending = self._get_pending(assignment.annotator, self.items[assignment.item_key])
        return pending[:1] == [assignment]

    def get_lock_reason(self, assignment: Assignment) -> str | None:
        """Lock a transcription when it is saved, because the next page shows a source's word."""
        if assignment.question == TRANSCRIBE and self.get_answer(assignment):
            return "You have seen other words for this sound, so your own stays as it is."
        return None

    def get_prompt(self, assignment: Assignment) -> dict[str, Any]:
        if assignment.question == TRANSCRIBE:
            note = "You cannot change this word after you save it."
            return {"form": "word", "heading": "First, your own word", "rules": False, "note": note}
        return {"form": "judge", "heading": "Now judge a word", "word": assignment.question}

    def validate_answer(self, assignment: Assignment, raw_input: Mapping[str, Any]) -> Answer:
        if assignment.question == TRANSCRIBE:
            word = self.validate_word(raw_input.get("word", "")).get_valid_text()
            return {"typed": {"word": raw_input["word"]}, "word": word}
        if not isinstance(raw_input.get("acceptable"), bool):
            raise InputError("Say whether the word is acceptable.")
        return {"typed": {"acceptable": raw_input["acceptable"]}}

    def get_progress(self) -> Progress:
        """Count every item once per annotator who has started."""
        done = [len(self.items) - self.count_remaining(name) for name in self.history_by_annotator]
        return Progress(sum(done), len(self.items) * max(len(done), 1))

    def count_remaining(self, annotator: str) -> int:
        return len(self._get_incomplete_items(annotator))

    def export_rows(self) -> list[ExportRow]:
        """Export only completed items, so that all sources are judged on the same trials."""
        return [
            row
            for item in self.study.items
            for annotator in self.history_by_annotator
            if not self._get_pending(annotator, item)
            for row in self._build_rows(annotator, item)
        ]

    def _build_rows(self, annotator: str, item: AnnotationItem) -> list[ExportRow]:
        item_answers = self.answers_by_item[item.key]
        answers = {a.question: item_answers[a] for a in self._get_sequence(annotator, item)}
        return [
            {
                "listener": annotator,
                "id": item.id,
                "transcription": answers[TRANSCRIBE]["word"],
                "source": source,
                "word": word,
                "acceptable": "yes" if word and answers[word]["typed"]["acceptable"] else "no",
            }
            for source, word in self._get_source_words(annotator, item).items()
        ]

    def _get_source_words(self, annotator: str, item: AnnotationItem) -> dict[str, str]:
        self_label = item.words["own"].get(annotator)
        return item.words["sources"] | ({SELF_LABEL_SOURCE: self_label} if self_label else {})

    def _get_sequence(self, annotator: str, item: AnnotationItem) -> list[Assignment]:
        """Return the transcription, then one judgement per distinct non-empty word."""
        words = set(self._get_source_words(annotator, item).values()) - {""}
        shuffled = sorted(words, key=lambda word: self._get_shuffle_key(annotator, item.id, word))
        return [Assignment(annotator, item.key, question) for question in [TRANSCRIBE, *shuffled]]

    def _get_pending(self, annotator: str, item: AnnotationItem) -> list[Assignment]:
        return [a for a in self._get_sequence(annotator, item) if self.get_answer(a) is None]

    def _get_incomplete_items(self, annotator: str) -> list[AnnotationItem]:
        return [item for item in self.study.items if self._get_pending(annotator, item)]

    def _get_shuffle_key(self, *names: str) -> str:
        """Return a seeded pseudorandom sort key that is stable across restarts."""
        return compute_hash(self.settings["seed"], *names)
