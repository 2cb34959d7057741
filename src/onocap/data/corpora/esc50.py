"""`data=esc50`: clips of ESC-50 with the onomatopoeia annotations of Okamoto et al."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onocap.config_validation import NonNegative
from onocap.data.corpora.label_selection import Annotation, LabelSelector, SelectionMethod
from onocap.data.filename_metadata import parse_esc50_source
from onocap.data.items import Corpus, FileClip, find_unreadable_clips
from onocap.data.migrations import find_corpus_files
from onocap.data.splits import Split, complete_split
from onocap.errors import InputError, raise_if_errors
from onocap.tables import read_table
from onocap.text.rules import TEXT_RULES

COLUMNS = ("worker_id", "wav_name", "onomatopoeia_en", "confidence_score")


def load(
    target_names: Sequence[str],
    split: Split,
    audio: str,
    labels: str,
    encoding: str = "utf-8",
    words: SelectionMethod = "all",
    min_confidence: NonNegative = 1,
) -> Corpus:
    """Load the labelled clips that are present in the directory `audio`, in any format."""
    table = Path(labels) / "ESC_50_Onomatopoeia.csv" if Path(labels).is_dir() else Path(labels)
    clips = {path.stem: FileClip(path) for path in find_corpus_files(Path(audio), split.version)}
    annotations, errors = defaultdict(list), []
    for row in read_table(table, COLUMNS, encoding):
        annotator, filename, word, confidence = (row.values[column] for column in COLUMNS)
        if (id := Path(filename).stem) not in clips:
            continue
        try:
            if not (phonemes := TEXT_RULES[split.version].to_phonemes(word)):
                raise InputError("onomatopoeia_en is empty")
            annotations[id].append(Annotation(annotator, phonemes, float(confidence)))
        except ValueError as error:
            errors.append(f"{table}, line {row.line}: {error}")
    errors += find_unreadable_clips(clips[id] for id in annotations).values()
    raise_if_errors("ESC-50", errors)
    if not annotations:
        raise InputError(f"{audio}: contains none of the clips listed in {table}")
    build_item = LabelSelector(words, min_confidence).build_item
    sources = {id: parse_esc50_source(clips[id].path) or id for id in sorted(annotations)}
    items = [build_item(id, clips[id], annotations[id], source) for id, source in sources.items()]
    return Corpus("ESC-50, words of Okamoto et al.'s listeners", complete_split(items, split))
