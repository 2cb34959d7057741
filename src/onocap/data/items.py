"""The common corpus representation: items with clips and labels."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from onocap.audio.activity import is_silent
from onocap.audio.io import SAMPLE_RATE, Clip, Waveform, read_audio
from onocap.errors import InputError
from onocap.storage import compute_file_hash, compute_hash
from onocap.text.delexicalization import ParsedCaption, parse_caption
from onocap.text.rules import CURRENT_VERSION, RulesVersion
from onocap.text.targets import ENGLISH, Target

SPLITS = ("train", "validation", "test")
ONOMATOPOEIA = "onomatopoeia"  # an event's target name; a pair's target names are the categories
EVENT_TARGET_NAMES = (ONOMATOPOEIA, ENGLISH)
CAPTION = "caption"  # the target name of a pair with one free-text caption
MAX_CLIP_SECONDS = 15 * 60
SAMPLES_PREFIX = "samples "  # of a source that is a hash of decoded samples


@dataclass(frozen=True)
class ClipInfo:
    samples_key: str | None = None  # equal for lossless copies; None if silent or unreadable
    seconds: float = 0
    error: str | None = None


@dataclass(frozen=True)
class FileClip:
    path: Path

    @cached_property
    def key(self) -> str:
        rate = self.path.parent.name if self.path.suffix.lower() == ".raw" else ""
        return compute_file_hash(self.path)[:24] + rate

    def read(self) -> Waveform:
        return read_audio(self.path, MAX_CLIP_SECONDS)

    def read_without_dc(self, min_offset: float) -> Waveform:
        return read_audio(self.path, MAX_CLIP_SECONDS, min_dc_offset=min_offset)

    @cached_property
    def info(self) -> ClipInfo:
        """Decodes the file once. `inspect_clips` does so for many files in parallel."""
        try:
            waveform = self.read()
        except (InputError, OSError) as error:
            return ClipInfo(error=str(error))
        seconds = len(waveform) / SAMPLE_RATE
        if is_silent(waveform[:SAMPLE_RATE]) and is_silent(waveform):  # 1 s usually decides it
            return ClipInfo(None, seconds)
        digest = hashlib.sha256((waveform + 0).data).hexdigest()  # adding 0 normalizes -0.0
        return ClipInfo(SAMPLES_PREFIX + digest[:24], seconds)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The hashes of the file and of its samples, or the path of a missing or empty file."""
        if not (self.path.is_file() and os.access(self.path, os.R_OK) and self.path.stat().st_size):
            return (str(self.path.resolve()),)
        return (self.key, *filter(None, [self.info.samples_key]))


@dataclass(frozen=True)
class Item:
    """A pair with its captions, or an event with its words as space-separated phonemes."""

    id: str
    clips: tuple[Clip, ...]
    references: Mapping[str, tuple[str, ...]]  # by target name
    split: str = "train"
    sources: tuple[str, ...] = ()  # source recordings, each of which stays in one split
    training_targets: Mapping[str, tuple[str, ...]] | None = None  # default: `references`
    structures: Mapping[str, ParsedCaption] | None = None  # of a synthesized item's captions
    is_leaked: bool = False  # held out, but shares a source with train or validation
    rules_version: RulesVersion = CURRENT_VERSION  # of the parser of its captions

    def get_targets(self) -> list[Target]:
        return [
            Target(name, text, self._get_structure(name, text))
            for name, texts in (self.training_targets or self.references).items()
            for text in texts
        ]

    def _get_structure(self, name: str, text: str) -> ParsedCaption | None:
        if self.rules_version != CURRENT_VERSION and name != ONOMATOPOEIA:
            return parse_caption(text, self.rules_version)
        return (self.structures or {}).get(name)


@dataclass(frozen=True)
class Corpus:
    description: str  # the origin of the labels, reported with every score
    items: Sequence[Item]
    # By split, the sources of sounds that are mixed into many items, and so do not group them.
    event_sources: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def get_sources(self, split: str) -> frozenset[str]:
        sources = frozenset(source for item in self.split(split) for source in item.sources)
        return sources.union(self.event_sources.get(split, ()))

    def split(self, name: str) -> list[Item]:
        return [item for item in self.items if item.split == name]

    def fingerprint(self) -> str:
        """Hash the ids, splits, labels and audio content. Runs store the result."""
        records = [
            (i.id, i.split, _get_hashed_labels(i), i.training_targets, [c.key for c in i.clips])
            for i in self.items
        ]
        return compute_hash(records)


def _get_hashed_labels(item: Item) -> Mapping[str, object]:
    """Prefer structured labels, so that rewording a caption template changes no fingerprint."""
    if not item.structures:
        return item.references
    structures = item.structures.items()
    return {name: ([label.change for label in s.labels], s.words) for name, s in structures}


def inspect_clips(clips: Iterable[FileClip]) -> dict[FileClip, ClipInfo]:
    """Decode and hash the distinct clips in parallel, which caches their `info` and `sources`."""
    distinct = list(dict.fromkeys(clips))
    with ThreadPoolExecutor() as pool:
        sources = pool.map(lambda clip: clip.sources, distinct)
        list(tqdm(sources, "Reading", len(distinct), leave=False, disable=None, delay=1))
    return {clip: clip.info for clip in distinct}


def find_unreadable_clips(clips: Iterable[FileClip]) -> dict[FileClip, str]:
    """Return the error message of each clip that cannot be read."""
    return {clip: info.error for clip, info in inspect_clips(clips).items() if info.error}
