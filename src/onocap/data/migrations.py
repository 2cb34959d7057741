"""The files and the corpus fingerprints of format 1 runs."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from onocap.audio.io import Clip, find_audio_files
from onocap.data.items import Corpus, FileClip
from onocap.data.synthesis.augmentation import AugmentedMachine
from onocap.data.synthesis.changes import ChangeSpec, MixtureSource
from onocap.data.synthesis.events import SimulatedEvent
from onocap.data.synthesis.keys import SYNTHESIS_VERSION
from onocap.data.synthesis.machines import RecordedMachine, SimulatedMachine
from onocap.data.synthesis.onomatopoeia_rules import Acoustics
from onocap.data.synthesis.scenes import Scene, SceneClip
from onocap.data.synthesis.sounds import RecordedSound, SyntheticSound
from onocap.storage import compute_hash

_FORMAT_1_SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".raw"}
# Format 1 hashed the synthesizer's source. No later version renders the same samples.
_SOURCE_HASHES = {1: "0bbf6a37870d1cd2b59fe6cd"}
# Each dataclass's name in format 1, followed by its field names in order.
_FORMAT_1_NAMES = {
    Scene: "Scene machine changes seed",
    SimulatedEvent: "SimulatedEvent lead_in hit repeats seed",
    SimulatedMachine: "SimulatedMachine voice seconds",
    RecordedMachine: "RecordedMachine recordings seconds speed varied",
    AugmentedMachine: "VariedMachine machine parts seconds",
    ChangeSpec: "Change category kind layers prominence_db least_level_db machine_gains_db",
    MixtureSource: "Layer sound rate gain_db unevenness",
    SyntheticSound: "Synthetic acoustics colour seed wander grit",
    RecordedSound: "Recorded clip seconds steady speed",
    Acoustics: "Acoustics frequency noisy attack duration",
}


def find_corpus_files(directory: Path, version: int) -> list[Path]:
    """Return the audio files under `directory`, in the formats of `Split.version`."""
    paths = find_audio_files(directory)
    return [path for path in paths if version > 1 or path.suffix.lower() in _FORMAT_1_SUFFIXES]


def compute_format_1_fingerprint(corpus: Corpus) -> str:
    """Return the fingerprint of `corpus` in format 1, which differs only for synthesized clips."""
    records = [
        (i.id, i.split, i.references, i.training_targets, [_compute_key(c) for c in i.clips])
        for i in corpus.items
    ]
    return compute_hash(records)


def _compute_key(clip: Clip) -> str:
    source_hash = _SOURCE_HASHES.get(SYNTHESIS_VERSION)
    if isinstance(clip, SceneClip):
        return f"{compute_hash(_Format1Repr(clip.scene), source_hash)}/{clip.index}"
    if isinstance(clip, SimulatedEvent):
        return compute_hash(_Format1Repr(clip), source_hash)
    return clip.key


class _Format1Repr:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        value = self.value
        if isinstance(value, FileClip):
            return f"FileClip({value.key})"
        if isinstance(value, tuple):
            return repr(tuple(map(_Format1Repr, value)))
        if type(value) not in _FORMAT_1_NAMES:
            return repr(value)
        class_name, *names = _FORMAT_1_NAMES[type(value)].split()
        values = (_Format1Repr(getattr(value, field.name)) for field in fields(value))
        return f"{class_name}({', '.join(f'{n}={v}' for n, v in zip(names, values, strict=True))})"
