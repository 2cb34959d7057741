"""Builds each task's `Study` from the input files and command options."""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onocap.data.corpora.manifest import LineError, ManifestEntry, raise_line_errors
from onocap.data.items import ONOMATOPOEIA
from onocap.errors import InputError
from onocap.labelling.database import Study
from onocap.labelling.input_validation import normalize_annotator_name
from onocap.labelling.items import EVENT_COLUMNS, PAIR_COLUMNS, build_items, list_entries
from onocap.labelling.sources import get_source_file, read_self_labels, read_source_words
from onocap.labelling.tasks.listening import SELF_LABEL_SOURCE
from onocap.text.kana import to_phonemes
from onocap.text.onomatopoeia import to_katakana

log = logging.getLogger(__name__)

# The builders' parameters by their keys in `Study.settings`, where the names differ.
_PARAMETER_NAMES = {
    "people": "annotators_per_item",
    "agree": "min_agreement",
    "rounds": "max_rounds",
}


def get_stored_options(study: Study) -> dict[str, Any]:
    """Return the arguments of the builder of `study` that a restart may omit."""
    options = {_PARAMETER_NAMES.get(key, key): value for key, value in study.settings.items()}
    if study.task == "vet":
        options.setdefault("authors_count_once", False)  # release 0.1.0 counted each author
    if any(item.words.get("own") for item in study.items):
        options["self_labels"] = study.inputs[-1]
    return options


def restore_spellings(study: Study, stored_study: Study, answered_keys: Container[str]) -> Study:
    """Keep an answered item's stored words if only their spelling differs from the input."""
    stored_words = {i.key: i.words for i in stored_study.items if i.key in answered_keys}
    items = [
        replace(item, words=stored_words[item.key])
        if item.key in stored_words and _are_homophones(item.words, stored_words[item.key])
        else item
        for item in study.items
    ]
    return replace(study, items=items)


def build_captioning_study(
    manifest: Path, annotators_per_item: int = 1, encoding: str = "utf-8"
) -> Study:
    items = build_items(manifest, list_entries(manifest, PAIR_COLUMNS, encoding), PAIR_COLUMNS)
    return Study("pairs", {"people": annotators_per_item}, items, [manifest])


def build_transcription_study(
    sounds: Path, annotators_per_item: int = 1, lenient: bool = False, encoding: str = "utf-8"
) -> Study:
    items = build_items(sounds, list_entries(sounds, EVENT_COLUMNS, encoding), EVENT_COLUMNS)
    return Study("events", {"people": annotators_per_item, "lenient": lenient}, items, [sounds])


def build_vetting_study(
    manifest: Path,
    listeners: Sequence[str],
    min_agreement: int = 2,
    max_rounds: int = 10,
    lenient: bool = False,
    seed: int = 0,
    encoding: str = "utf-8",
    authors_count_once: bool = True,
) -> Study:
    names = list(dict.fromkeys(map(normalize_annotator_name, filter(str.strip, listeners))))
    if len(names) < min_agreement:
        raise InputError(f"--listeners needs {min_agreement} different names, got {len(names)}")
    entries = list_entries(manifest, EVENT_COLUMNS, encoding)
    if not any(entry.get_labels(ONOMATOPOEIA) for entry in entries):
        raise InputError(f"{manifest} has no {ONOMATOPOEIA} to vet: run `onocap label events`")
    errors: list[LineError] = []
    originals = [_select_original_word(entry, errors) for entry in entries]
    raise_line_errors(manifest, errors)
    items = build_items(manifest, entries, EVENT_COLUMNS)
    items = [replace(item, words=words) for item, words in zip(items, originals, strict=True)]
    settings = {"listeners": names, "agree": min_agreement, "rounds": max_rounds}
    settings |= {"lenient": lenient, "seed": seed, "authors_count_once": authors_count_once}
    return Study("vet", settings, items, [manifest])


def build_listening_study(
    sounds: Path,
    sources: Sequence[tuple[str, Path]],
    self_labels: Path | None = None,
    split: str | None = None,
    seed: int = 0,
    encoding: str = "utf-8",
) -> Study:
    """Use only the items that every source covers, so that the comparison is paired."""
    names = [name for name, _ in sources] + [SELF_LABEL_SOURCE] * bool(self_labels)
    if not names or len(set(names)) < len(names):
        raise InputError(f"expected at least one --source or --own, with unique names; got {names}")
    entries = list_entries(sounds, EVENT_COLUMNS, encoding)
    if split:
        entries = [e for e in entries if e.rows[0].get_text("split").lower() == split.lower()]
        if not entries:
            raise InputError(f"{sounds} has no items in the split {split!r}")
    words = {name: read_source_words(path, entries, encoding) for name, path in sources}
    listener_words = read_self_labels(self_labels, entries, encoding) if self_labels else {}
    words_by_source: Mapping[str, Mapping[str, Any]] = words or {SELF_LABEL_SOURCE: listener_words}
    for name, source_words in words_by_source.items():
        if missing_ids := [entry.id for entry in entries if entry.id not in source_words]:
            message = "Excluded %d of %d items (first: %s): the source %s has no word for them"
            log.warning(message, len(missing_ids), len(entries), missing_ids[0], name)
    covered = [e for e in entries if all(e.id in ids for ids in words_by_source.values())]
    if not covered:
        raise InputError(f"no item of {sounds} has a word from every source")
    items = []
    for item in build_items(sounds, covered, EVENT_COLUMNS):
        candidates = {name: words[name][item.id] for name in words}
        earlier_words = listener_words.get(item.id, {})
        items.append(replace(item, words={"sources": candidates, "own": earlier_words}))
    source_files = [get_source_file(path) for _, path in sources]
    inputs = [sounds, *source_files, *filter(None, [self_labels])]
    return Study("listen", {"seed": seed, "split": split}, items, inputs)


def _are_homophones(first: Any, second: Any) -> bool:
    """Compare two values of `AnnotationItem.words`, whose strings in mappings are katakana."""
    if isinstance(first, dict) and isinstance(second, dict):
        has_same_keys = first.keys() == second.keys()
        return has_same_keys and all(_are_homophones(first[key], second[key]) for key in first)
    if isinstance(first, str) and isinstance(second, str):
        return to_phonemes(first) == to_phonemes(second)
    return bool(first == second)


def _select_original_word(entry: ManifestEntry, errors: list[LineError]) -> dict[str, object]:
    """Return the word with the most authors (the first on a tie), and those authors."""
    names = {row.line: row.get_text("listener") for row in entry.rows}
    authors: dict[str, set[str]] = defaultdict(set)
    for line, text in entry.get_labels(ONOMATOPOEIA):
        try:
            authors[to_katakana(text)].add(names[line] and normalize_annotator_name(names[line]))
        except InputError as error:
            errors.append((line, str(error)))
            return {}
    authors.pop("", None)
    if not authors:
        errors.append((entry.line, f"{ONOMATOPOEIA} is empty"))
        return {}
    word = max(authors, key=lambda candidate: len(authors[candidate]))
    return {"word": word, "writers": sorted(authors[word])}
