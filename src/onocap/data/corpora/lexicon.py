"""`data=lexicon`: recorded and synthetic events, labelled from `synthesis/lexicon.toml`."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from onocap.audio.envelope import CALLS, IMPACTS, Envelope, compute_envelopes
from onocap.audio.io import Clip
from onocap.data.corpora.injected import read_audio_index
from onocap.data.filename_metadata import parse_esc50_class
from onocap.data.grouping import collect_sources
from onocap.data.items import Corpus, FileClip, Item
from onocap.data.splits import Split, complete_split
from onocap.data.synthesis.event_sampling import sample_synthetic_event, sample_variant
from onocap.data.synthesis.lexicon import Profile, load_kinds, sample_words
from onocap.data.synthesis.onomatopoeia_rules import SHARP_ATTACK_SECONDS, estimate_acoustics
from onocap.errors import InputError
from onocap.tables import read_table
from onocap.text.kana import to_kana, to_phonemes
from onocap.text.targets import ENGLISH

log = logging.getLogger(__name__)

Count = Annotated[int, Field(ge=0, le=10**6)]
JAPANESE_WORD_COUNT, ENGLISH_WORD_COUNT = 24, 12  # per item
GENERIC_KINDS = {  # by (noisy, sharp attack)
    (False, False): "tone",
    (True, False): "noise",
    (False, True): "impact",
    (True, True): "burst",
}


def load(
    target_names: Sequence[str],
    split: Split,
    events: str | None = None,
    variants: Count = 6,
    synthetic_size: Count = 10000,
    word_counts: str | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    prior_counts = _read_word_counts(Path(word_counts), encoding) if word_counts else {}
    items: list[Item] = []

    def add_item(id: str, clip: Clip, profile: Profile, sources: tuple[str, ...] = ()) -> None:
        references = {}
        for name in target_names:
            count = ENGLISH_WORD_COUNT if name == ENGLISH else JAPANESE_WORD_COUNT
            references[name] = sample_words(profile, name, count, prior_counts, label_rng)
        items.append(Item(id, (clip,), references, sources=sources))

    label_rng = np.random.default_rng([split.seed, 0])
    entries = read_audio_index(Path(events), encoding, split.version, False) if events else []
    kinds = [_find_kind(clip, row) for clip, row in entries]
    if unknown_count := kinds.count(None):
        log.info("%d recordings have no class of the lexicon, and get generic words", unknown_count)
    for index, ((clip, row), kind) in enumerate(zip(entries, kinds, strict=True)):
        envelope, profile = _measure_recording(clip, kind)
        id, sources = f"{index}-{clip.path.stem}", collect_sources([clip], [row.get("source", "")])
        add_item(id, clip, profile, sources)
        rng = np.random.default_rng([split.seed, 1, index])
        for variant in range(1, variants + 1):
            add_item(f"{id}-{variant}", *sample_variant(clip, envelope, profile, rng), sources)
    for index in range(synthetic_size):
        rng = np.random.default_rng([split.seed, 2, index])
        add_item(f"synthetic-{index}", *sample_synthetic_event(rng))
    description = "recorded and synthetic events" if entries else "synthetic events"
    return Corpus(f"{description}, model-labelled from a lexicon", complete_split(items, split))


def _find_kind(clip: FileClip, row: Mapping[str, str]) -> str | None:
    """Look up the `class` column, the class in an ESC-50 file name, then the directory name."""
    kinds, number = load_kinds(), parse_esc50_class(clip.path)
    esc50_names = [
        name for name, kind in kinds.items() if number is not None and kind.esc50 == number
    ]
    names = [row.get("class", ""), *esc50_names, clip.path.parent.name]
    return next(filter(kinds.__contains__, ("_".join(n.lower().split()) for n in names)), None)


def _measure_recording(clip: FileClip, kind: str | None) -> tuple[Envelope, Profile]:
    waveform = clip.read()
    acoustics = estimate_acoustics(waveform, steady=False)
    kind = kind or GENERIC_KINDS[acoustics.noisy, bool(acoustics.attack < SHARP_ATTACK_SECONDS)]
    resolution = IMPACTS if load_kinds()[kind].repeats == "impacts" else CALLS
    (envelope,) = compute_envelopes(waveform, resolution)
    return envelope, Profile(kind, len(envelope.peaks), envelope.event_seconds, acoustics.frequency)


def _read_word_counts(path: Path, encoding: str) -> Counter[str]:
    """Return counts by katakana spelling. Words that are not kana, such as "!?", are skipped."""
    counts = Counter[str]()
    for row in read_table(path, ["word", "count"], encoding):
        if not (count := row.get_text("count")).isdecimal():
            raise InputError(
                f"{path}, line {row.line}: count must be an integer; got {count!r:.40}"
            )
        with suppress(InputError):
            counts[to_kana(to_phonemes(row.get_text("word")))] += int(count)
    return counts
