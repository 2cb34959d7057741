"""`data=rwcp`: RWCP-SSD's sound events with the onomatopoeia annotations of Okamoto et al."""

import csv
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from onocap.audio.decoding import RAW_RATES
from onocap.config_validation import NonNegative
from onocap.data.corpora import manifest
from onocap.data.corpora.label_selection import Annotation, LabelSelector, SelectionMethod
from onocap.data.items import Corpus, FileClip, find_unreadable_clips
from onocap.data.migrations import find_corpus_files
from onocap.data.splits import Split, complete_split
from onocap.errors import InputError, raise_if_errors
from onocap.text.rules import CURRENT_VERSION, TEXT_RULES, RulesVersion

log = logging.getLogger(__name__)


def load(
    target_names: Sequence[str],
    split: Split,
    audio: str,
    labels: str,
    encoding: str = "utf-8",
    words: SelectionMethod = "all",
    min_confidence: NonNegative = 1,
    min_acceptance: NonNegative = 0,
) -> Corpus:
    """`labels` is the directory of `.ono` and `.acc` files, or a manifest relative to `audio`."""
    selector = LabelSelector(words, min_confidence, min_acceptance)
    if not Path(labels).is_dir():
        corpus = manifest.load(target_names, split, labels, audio, encoding)
        return replace(corpus, items=list(map(selector.select_from_references, corpus.items)))
    # Of two files with the same id, the first in sorted order is used: 16 kHz, and `_en`.
    paths = find_corpus_files(Path(audio), split.version)
    clips = {_parse_id(path): FileClip(path) for path in reversed(paths)}
    label_paths = {_parse_id(p): p for p in sorted(Path(labels).rglob("[!.]*.ono"), reverse=True)}
    ids = sorted(label_paths.keys() & clips.keys())
    if not ids:
        raise InputError(f"no audio file under {audio} matches a .ono file under {labels}")
    annotations, errors = {}, list(find_unreadable_clips(clips[id] for id in ids).values())
    for id in ids:
        try:
            annotations[id] = read_annotations(label_paths[id], encoding, split.version)
        except InputError as error:
            errors.append(str(error))
    raise_if_errors("RWCP", errors)
    if unmatched_count := len(label_paths.keys() ^ clips.keys()):
        log.warning("Skipped %d clips that have audio or labels, but not both", unmatched_count)
    items = [selector.build_item(id, clips[id], annotations[id], source=id) for id in ids]
    return Corpus("RWCP-SSD, words of Okamoto et al.'s listeners", complete_split(items, split))


def read_annotations(
    path: Path, encoding: str = "utf-8", version: RulesVersion = CURRENT_VERSION
) -> list[Annotation]:
    """Read a `.ono` file, with acceptance ratings from its sibling `.acc` file if there is one."""
    ratings = defaultdict(list)
    if (ratings_path := path.with_suffix(".acc")).exists():
        for _, (word_id, _, _), score in _read_rows(ratings_path, encoding):
            ratings[word_id].append(score)
    annotations = []
    for location, (annotator, word_id, word), confidence in _read_rows(path, encoding):
        try:
            phonemes = TEXT_RULES[version].to_phonemes(word)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        if phonemes:
            acceptance = fmean(ratings[word_id]) if word_id in ratings else None
            annotations.append(Annotation(annotator, phonemes, confidence, acceptance))
    if not annotations:
        raise InputError(f"{path}: contains no word")
    return annotations


def _read_rows(path: Path, encoding: str) -> Iterator[tuple[str, list[str], float]]:
    """Yield the location, three text fields and score of each row. The files have no header."""
    try:
        rows = list(csv.reader(path.read_text(encoding).removeprefix("\ufeff").splitlines()))
    except (UnicodeError, LookupError, csv.Error) as error:
        raise InputError(f"{path}: {error}; data.encoding sets the encoding") from None
    for line, row in enumerate(rows, 1):
        fields, location = [field.strip() for field in row], f"{path}, line {line}"
        if not any(fields):
            continue
        if len(fields) != 4 or not fields[3].isdecimal():
            raise InputError(f"{location}: expected 3 fields and an integer, got {fields!s:.80}")
        yield location, fields[:3], float(fields[3])


def _parse_id(path: Path) -> str:
    """Return group/class/NNN, which is the same for a clip and its label files."""
    directories = [part for part in path.absolute().parent.parts if part.lower() not in RAW_RATES]
    return "/".join([*directories[-2:], path.stem])
