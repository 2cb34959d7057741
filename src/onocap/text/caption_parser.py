"""A rule-based parser from English or Japanese captions to change labels."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from onocap.text import change_cues as cues
from onocap.text.onomatopoeia import locate_onomatopoeia
from onocap.text.templates import REVERSED

NONE = "none"
# Part of the signature of `change_f1`. Increment when any caption's labels change.
PARSER_VERSION = 2

_SENTENCE_END = re.compile(r"[;!?。]|\.(?!\d)")
_CLAUSE_END = re.compile(
    r"(?<!\bnew),(?!\d)|、|\b(?:and|but|while|whereas|then|although|though|yet)\b|(?<=たが)"
)


@dataclass(frozen=True)
class ChangeLabel:
    category: str | None  # only if the caption names it
    change: str  # one of the nine changes, or NONE
    word: str | None  # the onomatopoeia of the sound that changed


def parse_change_labels(caption: str, known_words: Iterable[str] = ()) -> list[ChangeLabel]:
    """Return the change labels in caption order, or an empty list if no rule matches."""
    text, words = mask_onomatopoeia(caption, known_words)
    clauses = _split_clauses(_expand_there_is(text))
    return collect_labels(clauses, words, cues.CATEGORY, _parse_clause)


def collect_labels(
    clauses: Iterable[str],
    words: Iterator[str],
    category_pattern: re.Pattern[str],
    parse_clause: Callable[[str], Iterable[str]],
) -> list[ChangeLabel]:
    """Assign a category and one of the masked `words` to each change that `parse_clause` finds."""
    labels: list[ChangeLabel] = []
    category = word = None
    for clause in clauses:
        # A clause without a subject inherits the previous one: "... louder and higher".
        if clause_category := _get_group_name(category_pattern.search(clause)):
            category, word = clause_category, None
        word, *_ = [*islice(words, clause.count(cues.MASK)), word]
        labels += [ChangeLabel(category, change, word) for change in parse_clause(clause)]
    # "The pitch did not change, but it got louder" yields one label for its category.
    changed = {label.category for label in labels if label.change != NONE}
    labels = [label for label in labels if label.change != NONE or label.category not in changed]
    return list(dict.fromkeys(labels))


def parse_category(name: str) -> str | None:
    """Return the category that `name` spells, such as non_periodic for "Non-periodic sound"."""
    text = " ".join(unicodedata.normalize("NFKC", name).lower().replace("_", " ").split())
    return _get_group_name(cues.CATEGORY.match(text))


def may_describe_one_clip(caption: str, known_words: Iterable[str] = ()) -> bool:
    """Return whether any change in `caption` may be an event within a clip: "a car speeds up"."""
    text = _expand_there_is(mask_onomatopoeia(caption, known_words)[0])
    if cues.COMPARISON.search(text) or cues.IMPERATIVE.match(text):
        return False
    if cues.NARRATION.search(text) or cues.NARRATED_PROGRESS.match(text):
        return True
    is_definite = text.startswith(("the ", "it ", "its "))
    return all(
        cues.PRESENT_TENSE_CUE.fullmatch(cue[0]) and not (is_definite and _is_acoustic(cue))
        for cue in cues.CUE.finditer(text)
    )


def mask_onomatopoeia(caption: str, known_words: Iterable[str] = ()) -> tuple[str, Iterator[str]]:
    """Return the normalized caption and its onomatopoeia, masked so that none matches a cue."""
    matches = locate_onomatopoeia(caption, known_words)
    starts = [0, *(span.stop for _, span in matches)]
    stops = [*(span.start for _, span in matches), len(caption)]
    gaps = (caption[start:stop] for start, stop in zip(starts, stops, strict=True))
    parts = (unicodedata.normalize("NFKC", gap) for gap in gaps)
    text = cues.MASK.join(part.replace(cues.MASK, " ") for part in parts).lower()
    text = re.sub(r"n['’]t\b|(?<=can)not\b", " not", text)
    return " ".join(text.split()), (word for word, _ in matches)


def _expand_there_is(text: str) -> str:
    return re.sub(r"(?<=there)['’]s\b", " is", text)


def _split_clauses(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        parts = []
        for part in map(str.strip, _CLAUSE_END.split(sentence)):
            parts.append(part)
            # A part without a cue belongs to the next subject: "A and B stopped".
            if cues.IMPERATIVE.match(part) or cues.CUE.search(part):
                yield " , ".join(parts)
                parts = []
        yield " , ".join(parts)


def _parse_clause(clause: str) -> Iterator[str]:
    imperative = cues.IMPERATIVE.search(clause)
    matches = [imperative] if imperative else _select_cues(clause)
    for cue in matches:
        name = _compare_numbers(cue[0]) if cue.lastgroup == "numeric" else cue.lastgroup or NONE
        start = cue.start(cue.lastgroup or 0)
        is_negated = cues.NEGATION_BEFORE.search(clause, 0, start) or (
            name != NONE and cues.NEGATION_AFTER.match(clause, cue.end())
        )
        if is_negated:
            yield "changed" if cue[0] in ("the same", "identical") else NONE
            continue
        changes = [name]
        if change_by_property := cues.DIRECTIONS.get(name):
            properties = _find_properties(cue, is_only_cue=len(matches) == 1)
            changes = [change_by_property[key] for key in properties if key in change_by_property]
        is_reversed = not imperative and _describes_reference_clip(cue)
        yield from (REVERSED.get(change, change) if is_reversed else change for change in changes)


def _select_cues(clause: str) -> list[re.Match[str]]:
    """Return the cues of the highest precedence in `clause`."""
    ranked = [(_get_precedence(cue), cue) for cue in cues.CUE.finditer(clause)]
    highest = max((precedence for precedence, _ in ranked), default=0)
    return [cue for precedence, cue in ranked if precedence == highest > 0]


def _get_precedence(cue: re.Match[str]) -> int:
    """Return 0 for a match that is no cue in its context, and at most 5."""
    before, after = cue.string[: cue.start()], cue.string[cue.end() :]
    if cues.MOTION_CUE.fullmatch(cue[0]) and not _is_acoustic(cue):
        # "The pitch of the fan dropped", but not "the volume of the falling rain".
        return 4 if cues.PROPERTY.search(before) and not cue[0].endswith("ing") else 0
    if cues.WEAK_CUE.fullmatch(cue[0]):
        return 2 if cue[0] in ("new", "extra", "additional", "only") else 1
    is_attribute = cues.ATTRIBUTE_BEFORE.search(before[-20:]) and cues.ATTRIBUTE_AFTER.match(after)
    if is_attribute and cue[0].endswith("er"):
        return 1
    if cue.lastgroup == "numeric":
        return 4
    if cue.lastgroup == "changed" and cue.string.count(cues.MASK) < 2:
        return 3  # "changed to a higher pitch" is not a timbre change
    return 5


def _is_acoustic(cue: re.Match[str]) -> bool:
    """Return whether the subject or the object of `cue` is a sound or one of its properties."""
    subject = cues.ACOUSTIC_SUBJECT.search(cue.string, max(0, cue.start() - 60), cue.start())
    return bool(subject or cues.ACOUSTIC_OBJECT.match(cue.string, cue.end()))


def _describes_reference_clip(cue: re.Match[str]) -> bool:
    if not cues.STATE_CUE.fullmatch(cue[0]) or "no longer" in cue[0]:
        return False
    if cues.QUERY_CLIP.search(cue.string[: cue.start()].rpartition(" , ")[2]):
        return False
    text = cues.STANDARD_OF_COMPARISON.sub("", cue.string.rpartition(" , ")[2])
    introduction = cues.STANDARD_OF_COMPARISON.sub("", cue.string.partition(" , ")[0])
    if introduction.startswith("in "):  # "In the first clip, the hum is louder"
        text = f"{introduction} {text}"
    return bool(cues.REFERENCE_CLIP.search(text.strip())) and not cues.QUERY_CLIP.search(text)


def _compare_numbers(phrase: str) -> str:
    """Return the direction of "from 2 to 5" or of "five knocks instead of two"."""
    values = []
    for digits, kilohertz, word in cues.NUMBER.findall(phrase):
        digits = re.sub(r",(?=\d{3})", "", digits).replace(",", ".")
        value = cues.NUMBERS.get(word) or float(".".join(digits.split(".")[:2]))
        values.append(value * (1000 if kilohertz else 1))
    if len(set(values)) < 2:
        return NONE
    is_increase = (values[-1] > values[0]) == phrase.startswith("from")
    return "larger_number" if is_increase else "smaller_number"


def _find_properties(cue: re.Match[str], is_only_cue: bool) -> list[str]:
    """Return the properties that `cue` modifies: all if it is the only cue, else the nearest."""
    matches = list(cues.PROPERTY.finditer(cue.string))
    # "Tone" is a property only where there is no other: "the volume of the tone rose".
    matches = [match for match in matches if match[0] != "tone"] or matches
    if not is_only_cue:
        matches.sort(key=lambda match: max(match.start() - cue.end(), cue.start() - match.end()))
        del matches[1:]
    return [match.lastgroup or cues.UNSPECIFIED for match in matches] or [cues.UNSPECIFIED]


def _get_group_name(match: re.Match[str] | None) -> str | None:
    return match.lastgroup if match else None
