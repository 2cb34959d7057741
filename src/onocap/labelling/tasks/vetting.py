"""Section III-B of Miyazaki et al. 2018: listeners accept or replace words until they agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onocap.errors import InputError
from onocap.labelling.database import AnnotationItem, Answer, Assignment, Study
from onocap.labelling.tasks.base import SKIPPED, ExportRow, Progress, Task, build_manifest_row
from onocap.storage import compute_hash


@dataclass(frozen=True)
class VettingState:
    word: str
    round_count: int  # completed rounds; a skip is not a round
    effective: Sequence[Assignment]  # the answers and skips that determine `word`, in order
    is_agreed: bool
    pending: Assignment | None


class Vetting(Task):
    """`item.words` is {"word": original word, "writers": its authors, with "" if anonymous}."""

    title = "Vetting"
    progress_label = "agreed"

    def __init__(self, study: Study, answers: Mapping[Assignment, Answer]) -> None:
        self._state_cache: dict[str, VettingState] = {}
        super().__init__(study, answers)
        seed, count = self.settings["seed"], len(self.settings["listeners"])
        shuffled = sorted(study.items, key=lambda item: compute_hash(seed, item.id))
        self._first_annotator_index = {item.key: i % count for i, item in enumerate(shuffled)}

    def record_answer(self, assignment: Assignment, answer: Answer) -> None:
        super().record_answer(assignment, answer)
        self._state_cache.pop(assignment.item_key, None)

    def get_state(self, key: str) -> VettingState:
        if key not in self._state_cache:
            self._state_cache[key] = self._replay_answers(self.items[key])
        return self._state_cache[key]

    def assign_next(self, annotator: str) -> Assignment | None:
        states = self._get_pending_states(annotator)
        return min(states, key=lambda state: state.round_count).pending if states else None

    def is_open(self, assignment: Assignment) -> bool:
        return self.get_state(assignment.item_key).pending == assignment

    def get_lock_reason(self, assignment: Assignment) -> str | None:
        """Lock an answer that no longer counts, or on which a later verdict depends."""
        if self.get_answer(assignment) is None:
            return None
        state = self.get_state(assignment.item_key)
        if assignment not in state.effective:
            reason = "This answer no longer counts, because an earlier one was corrected."
        elif self._count_verdicts(state.effective[state.effective.index(assignment) + 1 :]):
            reason = "Another listener has answered after you, so this answer stays as it is."
        else:
            return None
        return f"{reason} {_describe_state(state)}"

    def get_prompt(self, assignment: Assignment) -> dict[str, Any]:
        state = self.get_state(assignment.item_key)
        prompt = {"form": "vet", "word": assignment.question.split(":")[1]}
        if assignment == state.pending:
            return prompt | {"heading": f"Round {state.round_count + 1}"}
        if assignment not in state.effective:
            return prompt | {"heading": "Superseded round"}
        round_index = self._count_verdicts(state.effective[: state.effective.index(assignment)])
        return prompt | {"heading": f"Round {round_index + 1}", "note": _describe_state(state)}

    def validate_answer(self, assignment: Assignment, raw_input: Mapping[str, Any]) -> Answer:
        current_word = self.get_prompt(assignment)["word"]
        if raw_input.get("acceptable") is True:
            return {"typed": {"acceptable": True}, "word": current_word}
        if raw_input.get("acceptable") is not False:
            raise InputError("Accept the word, or replace it.")
        word = self.validate_word(raw_input.get("word", "")).get_valid_text()
        if word == current_word:
            raise InputError("That is the same word. Accept it, or write another.")
        return {"typed": {"acceptable": False, "word": raw_input["word"]}, "word": word}

    def get_progress(self) -> Progress:
        return Progress(sum(self.get_state(key).is_agreed for key in self.items), len(self.items))

    def count_remaining(self, annotator: str) -> int:
        return len(self._get_pending_states(annotator))

    def get_deadlocked_ids(self) -> list[str]:
        """Return the ids of items without agreement that have no round or annotator left."""
        states = ((item.id, self.get_state(item.key)) for item in self.study.items)
        return [id for id, state in states if not state.is_agreed and not state.pending]

    def export_rows(self, original: bool = False) -> list[ExportRow]:
        """Export agreed items only, even if `original`, so that both exports are comparable."""
        return [
            build_manifest_row(item, onomatopoeia=item.words["word"] if original else state.word)
            for item in self.study.items
            if (state := self.get_state(item.key)).is_agreed
        ]

    def _get_pending_states(self, annotator: str) -> list[VettingState]:
        states = map(self.get_state, self.items)
        return [state for state in states if state.pending and state.pending.annotator == annotator]

    def _count_verdicts(self, assignments: Sequence[Assignment]) -> int:
        return sum(self.get_answer(assignment) != SKIPPED for assignment in assignments)

    def _replay_answers(self, item: AnnotationItem) -> VettingState:
        """Derive the state from the answers. A question is "step:word", where a step is a verdict
        or a skip, so an answer applies only to the word that its annotator saw."""
        word, authors = item.words["word"], item.words["writers"]
        # Several authors have one anonymous vote, so that every word needs a verdict.
        has_joint_vote = len(authors) > 1 and self.settings.get("authors_count_once")
        votes = dict.fromkeys([""] if has_joint_vote else authors, word)  # annotator -> latest word
        effective: list[Assignment] = []
        skipped_by: set[str] = set()  # of the current word
        answers, annotators = self.answers_by_item[item.key], self.settings["listeners"]
        next_index = self._first_annotator_index[item.key]
        while True:
            round_count = self._count_verdicts(effective)
            supporters = {annotator for annotator, vote in votes.items() if vote == word}
            if len(supporters) >= self.settings["agree"]:
                return VettingState(word, round_count, effective, is_agreed=True, pending=None)
            question = f"{len(effective) + 1}:{word}"
            excluded = supporters | skipped_by
            matches = (a for a in answers if a.question == question and a.annotator not in excluded)
            if (assignment := next(matches, None)) is None:
                break
            effective.append(assignment)
            if (answer := answers[assignment]) == SKIPPED:
                skipped_by.add(assignment.annotator)
            else:
                if answer["word"] != word:
                    skipped_by.clear()
                word = votes[assignment.annotator] = answer["word"]
            if assignment.annotator in annotators:
                next_index = annotators.index(assignment.annotator) + 1
        rotation = annotators[next_index:] + annotators[:next_index]
        eligible = [annotator for annotator in rotation if annotator not in excluded]
        if word == item.words["word"]:  # an author is the last choice; the sort is stable
            eligible.sort(key=lambda annotator: annotator in authors)
        can_continue = eligible and round_count < self.settings["rounds"]
        pending = Assignment(eligible[0], item.key, question) if can_continue else None
        return VettingState(word, round_count, effective, is_agreed=False, pending=pending)


def _describe_state(state: VettingState) -> str:
    if state.is_agreed:
        return f"The agreed word is {state.word}."
    if state.pending:
        return f"{state.word} is waiting for a verdict."
    return f"{state.word} is not agreed, and no round or listener is left."
