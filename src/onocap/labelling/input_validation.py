"""Validation of annotator input. The client has no rules: it calls these on every keystroke."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onocap.errors import InputError
from onocap.text.caption_parser import NONE, parse_change_labels
from onocap.text.kana import has_kana, to_phonemes, to_romaji
from onocap.text.onomatopoeia import find_onomatopoeia, pronounce, to_katakana
from onocap.text.phonotactics import find_rule_violations, is_well_formed
from onocap.text.templates import NO_CHANGE, TEMPLATES, render_caption

MAX_NAME_LENGTH, MAX_WORD_LENGTH, MAX_SENTENCE_LENGTH = 60, 60, 300
MAX_CHANGES = 6
FREE_TEXT = "own"  # the stored `change` of a row with a free-text `sentence`

_PITCH_MARK = re.compile("[←-⇿⤴⤵♩-♯]")
_ENGLISH_SPELLING = re.compile("c(?![hy])|l(?![ty])|t$")  # valid romaji too: "cuckoo", "toot"
_KANA_WITHOUT_PHONEMES = re.compile("ヴ|フ[ャュョ]")


@dataclass(frozen=True)
class ValidatedInput:
    """Normalized input. `errors` prevent saving; `warnings` do not. Annotators read both."""

    text: str = ""
    phonemes: str = ""
    errors: Sequence[str] = field(default_factory=list)
    warnings: Sequence[str] = field(default_factory=list)

    def get_valid_text(self) -> str:
        if self.errors:
            raise InputError(" ".join(self.errors))
        return self.text


def normalize_line(raw_input: Any, max_length: int) -> str:
    if not isinstance(raw_input, str):
        raise InputError("Expected text.")
    text = " ".join(raw_input.split())
    if len(text) > max_length:
        raise InputError(f"Use at most {max_length} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError("Remove the control characters.")
    return text


def normalize_annotator_name(raw_input: Any) -> str:
    """Normalize case and character width, so that spelling variants are one annotator."""
    name = unicodedata.normalize("NFKC", normalize_line(raw_input, MAX_NAME_LENGTH)).lower().strip()
    if not name:
        raise InputError("A name cannot be empty.")
    return name


def validate_word(raw_input: Any, strict: bool) -> ValidatedInput:
    """Parse kana, romaji or phonemes. Annotation rule violations are errors only if `strict`."""
    try:
        text = normalize_line(raw_input, MAX_WORD_LENGTH)
        phonemes, kana = pronounce(text), to_katakana(text)
    except InputError as error:
        return ValidatedInput(errors=[str(error)])
    if not kana:
        return ValidatedInput(errors=["Write a word."])
    kana_phonemes = to_phonemes(kana)
    # Kana cannot represent the isolated consonants of romaji, so check both phoneme sequences.
    violations = [*find_rule_violations(phonemes), *find_rule_violations(kana_phonemes)]
    if _PITCH_MARK.search(text):
        violations.append("Do not write changes in pitch.")
    messages = list(dict.fromkeys(violations))
    errors, warnings = (messages, []) if strict else ([], messages)
    return ValidatedInput(kana, " ".join(kana_phonemes), errors, warnings)


def validate_caption(changes: Any) -> ValidatedInput:
    """Build one category's caption from rows of a `change` and its template's slot values."""
    try:
        if not isinstance(changes, list) or not all(isinstance(row, dict) for row in changes):
            raise InputError("Expected a list of changes.")
        selected_rows = [row for row in changes if row.get("change")]
        if len(selected_rows) > MAX_CHANGES:
            raise InputError(f"State at most {MAX_CHANGES} changes.")
        sentences = list(dict.fromkeys(map(_build_sentence, selected_rows)))
        if not sentences:
            raise InputError("Choose a change, or “no change”.")
        if NO_CHANGE in sentences and len(sentences) > 1:
            raise InputError("“No change” cannot stand beside a change.")
    except InputError as error:
        return ValidatedInput(errors=[str(error)])
    warnings = [warning for sentence in sentences for warning in _get_warnings(sentence)]
    return ValidatedInput(" ".join(sentences), warnings=warnings)


def _build_sentence(row: dict[str, Any]) -> str:
    change = normalize_line(row["change"], MAX_WORD_LENGTH)
    if change == NONE:
        return NO_CHANGE
    if change == FREE_TEXT:
        sentence = normalize_line(row.get("sentence", ""), MAX_SENTENCE_LENGTH)
        if not any(map(str.isalnum, sentence)):
            raise InputError("Write a sentence.")
        return sentence if sentence.endswith(tuple(".!?。！？")) else sentence + "."
    if change not in TEMPLATES:
        raise InputError(f"Unknown change {change!r}.")
    words = [_format_caption_word(row.get(slot, "")) for slot in get_template_slots(change)]
    return render_caption(change, *words)


def get_template_slots(change: str) -> list[str]:
    return re.findall(r"{(\w+)}", TEMPLATES[change])


def _format_caption_word(raw_input: Any) -> str:
    """Convert an onomatopoeia to Hepburn romaji. An English word, such as "buzz", is lowercased.

    A word that would lose its spelling in the conversion, such as ヴィーン, is kept in katakana.
    """
    text = unicodedata.normalize("NFKC", normalize_line(raw_input, MAX_WORD_LENGTH))
    phonemes = pronounce(text)
    if not phonemes:
        raise InputError("Write the sound as an onomatopoeia.")
    is_latin = not has_kana(text) and re.fullmatch("[A-Za-z-]+", text)
    if is_latin and (not is_well_formed(phonemes) or _ENGLISH_SPELLING.search(text.lower())):
        return text.lower()
    kana = to_katakana(text)
    return kana if _KANA_WITHOUT_PHONEMES.search(kana) else to_romaji(phonemes)


def _get_warnings(sentence: str) -> list[str]:
    changes = {label.change for label in parse_change_labels(sentence)}
    warnings = [] if changes else ["Scores will find no change in this sentence."]
    if changes != {NONE} and not find_onomatopoeia(sentence):
        warnings.append('Name the sound with an onomatopoeia, in kana or in "quotes".')
    return warnings
