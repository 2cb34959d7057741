"""`explain` with a model that has no anomaly detector: its captions alone state what changed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import batched

import numpy as np

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.synthesis import onomatopoeia_rules
from onocap.errors import InputError
from onocap.features.spectral_statistics import split_windows
from onocap.inference.change_measurement import Evidence, measure_change
from onocap.inference.naming import SoundNamer
from onocap.inference.predict import use_fp32_inference
from onocap.inference.recordings import Source, limit_bandwidth, read_source, read_source_rate
from onocap.inference.references import (
    MAX_REFERENCES,
    Candidates,
    Pair,
    References,
    find_candidates,
    find_query_copy,
    load_references,
)
from onocap.inference.results import Change, Explanation, Segment
from onocap.models.base import AudioToTextModel
from onocap.models.change_detection import ComparisonInput, DetectedChange, DetectionResult
from onocap.text.kana import Phonemes

PAIR_BATCH_SIZE = 32


@dataclass(frozen=True, eq=False)
class Recording:
    """Stores features and no samples, so that a directory of long recordings fits in memory."""

    source: Source
    sample_rate: int  # the audio is limited to the bandwidth of this rate
    seconds: float
    features: np.ndarray
    checksum: int
    is_empty: bool
    warnings: list[str]

    def read_waveform(self) -> Waveform:
        return limit_bandwidth(read_source(self.source).waveform, self.sample_rate)

    def estimate_word(self) -> Phonemes:
        return onomatopoeia_rules.estimate_steady_word(self.read_waveform())


def compare_pairs(
    pairs: Iterable[Pair], model: AudioToTextModel, namer: SoundNamer
) -> Iterator[Explanation | InputError]:
    # Pairs often have the same references.
    load = lru_cache(4 * MAX_REFERENCES)(partial(_load_recording, model))
    find = lru_cache(find_candidates)
    for batch in batched(pairs, PAIR_BATCH_SIZE):
        loaded = [_load_comparison(pair, find, load) for pair in batch]
        inputs = [entry[0] for entry in loaded if not isinstance(entry, InputError)]
        with use_fp32_inference(model):
            results = iter(model.detect_changes(inputs))
        for pair, entry in zip(batch, loaded, strict=True):
            if isinstance(entry, InputError):
                yield entry
            else:
                yield _build_explanation(pair.id, *entry, next(results), namer)


def _load_recording(model: AudioToTextModel, sample_rate: int, source: Source) -> Recording:
    waveform, checksum, is_empty, warnings = read_source(source)
    features = model.frontend.extract(limit_bandwidth(waveform, sample_rate))
    if not warnings and model.is_out_of_distribution(features):
        warnings.append(f"{source} is far louder or quieter than the model's training audio")
    seconds = len(waveform) / SAMPLE_RATE
    return Recording(source, sample_rate, seconds, features, checksum, is_empty, warnings)


def _load_comparison(
    pair: Pair, find: Callable[[References], Candidates], load: Callable[[int, Source], Recording]
) -> tuple[ComparisonInput[Recording], list[str]] | InputError:
    """Return the recordings of `pair` and the warnings about them."""
    try:
        query_rate = read_source_rate(pair.after)
        sources, sample_rate, warnings = find(pair.before).select_for_query(query_rate)
        query = load(sample_rate, pair.after)
        references, skipped = load_references(sources, partial(load, sample_rate))
    except (InputError, OSError) as error:
        return InputError(f"pair {pair.id}: {error}")
    copy_index, copies = find_query_copy(references, query)
    references = [reference for index, reference in enumerate(references) if index != copy_index]
    warnings += skipped + copies + [w for r in (*references, query) for w in r.warnings]
    return ComparisonInput(tuple(references), query), list(dict.fromkeys(warnings))


def _build_explanation(
    pair_id: str,
    comparison: ComparisonInput[Recording],
    warnings: list[str],
    result: DetectionResult,
    namer: SoundNamer,
) -> Explanation:
    reference, query = comparison.references[result.reference_index], comparison.query
    captions, changes = dict(result.captions), []
    clips = [reference.read_waveform(), query.read_waveform()] if result.changes else []
    for detected in result.changes:
        change = Change(*detected[:4], _get_evidence(detected, clips))
        caption = captions[change.category]
        captions[change.category], change = namer.rename_sound(caption, change, *clips)
        changes.append(change)
    return Explanation(
        pair_id,
        captions,
        changes,
        result.score,
        str(reference.source),
        str(query.source),
        warnings,
        is_anomalous=None,
        threshold=None,
        segments=[Segment(0.0, round(query.seconds, 2), result.score)],
        references=[str(reference.source) for reference in comparison.references],
    )


def _get_evidence(detected: DetectedChange, clips: list[Waveform]) -> Evidence:
    """Measure a change in the windows where it was detected, or else in the whole clips."""
    if not detected.windows:
        return measure_change(detected.category, detected.change, clips[0], clips[1])
    sides = list(zip(map(split_windows, clips), detected.windows, strict=True))
    before, after = (windows[index] for windows, index in sides)
    offsets = tuple(sum(map(len, windows[:index])) / SAMPLE_RATE for windows, index in sides)
    return measure_change(detected.category, detected.change, before, after, offsets)
