"""`onocap.explain`: the changes between a machine's normal recordings and a query recording."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from torch import Tensor

from onocap.audio.io import find_audio_files
from onocap.errors import InputError
from onocap.inference.loading import BUILTIN_MODEL, ModelSource, prepare_model
from onocap.inference.naming import SoundNamer
from onocap.inference.pair_comparison import compare_pairs
from onocap.inference.recordings import Samples, Source
from onocap.inference.references import Pair
from onocap.inference.results import Explanation
from onocap.inference.screening import screen_pairs
from onocap.models.change_classifier import ChangeClassifier
from onocap.tables import read_table, resolve_audio_path

log = logging.getLogger(__name__)

DEFAULT_FALSE_ALARM_RATE = 0.05

AudioSource = str | PathLike[str] | np.ndarray | Tensor  # a file, a directory or samples


def explain(
    before: AudioSource | Sequence[AudioSource],
    after: AudioSource,
    model: ModelSource | None = None,
    transcriber: ModelSource | None = None,
    *,
    sample_rate: int | None = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
) -> Explanation:
    """Describe the changes from `before`, one or several normal recordings, to `after`.

    `model` defaults to the built-in model. `transcriber` predicts the onomatopoeia of a sound
    that appeared or disappeared. An array or a tensor is one recording at `sample_rate`.
    """
    if not isinstance(after, np.ndarray | Tensor) and (
        not isinstance(after, str | PathLike) or Path(after).is_dir()
    ):
        raise InputError("after must be one recording; call onocap.screen for several")
    (result,) = screen(
        before,
        after,
        model,
        transcriber,
        sample_rate=sample_rate,
        false_alarm_rate=false_alarm_rate,
    )
    return result


def screen(
    references: AudioSource | Sequence[AudioSource],
    queries: AudioSource | Sequence[AudioSource],
    model: ModelSource | None = None,
    transcriber: ModelSource | None = None,
    *,
    sample_rate: int | None = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
) -> list[Explanation]:
    """Call `explain` for each of `queries` in order, but fit `references` only once."""
    pairs, results = build_pairs(references, queries, sample_rate), []
    for result in explain_pairs(pairs, model, transcriber, false_alarm_rate):
        if isinstance(result, InputError):
            raise result
        results.append(result)
    return results


def explain_pairs(
    pairs: Iterable[Pair],
    model: ModelSource | None = None,
    transcriber: ModelSource | None = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
) -> Iterator[Explanation | InputError]:
    """Yield each pair's explanation in order, or its error if it cannot be read."""
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"false_alarm_rate={false_alarm_rate}: must be between 0 and 1, exclusive")
    namer = SoundNamer(transcriber, use_builtin=not model)
    model = prepare_model(model or BUILTIN_MODEL, clips_per_item=2)
    if has_detector(model):
        assert isinstance(model, ChangeClassifier)
        results = screen_pairs(pairs, model, namer, false_alarm_rate)
    else:
        results = compare_pairs(pairs, model, namer)
    logged = set()  # all queries share the warnings about their references
    for result in results:
        for notice in result.notices if isinstance(result, Explanation) else ():
            if notice not in logged:
                logged.add(notice)
                log.warning("%s", notice)
        yield result


def has_detector(model: object) -> bool:
    return isinstance(model, ChangeClassifier) and model.detector is not None


def build_pairs(
    references: AudioSource | Sequence[AudioSource],
    queries: AudioSource | Sequence[AudioSource],
    sample_rate: int | None = None,
) -> list[Pair]:
    """A directory of queries expands to its files, whose ids are their relative paths."""
    sources = _list_sources(references, "reference", sample_rate)
    before, pairs = sources[0] if len(sources) == 1 else tuple(sources), []
    for query in _list_sources(queries, "query", sample_rate):
        if isinstance(query, Samples):
            pairs.append(Pair(query.name, before, query))
        elif not query.is_dir():
            pairs.append(Pair(query.stem, before, query))
        elif paths := find_audio_files(query):
            pairs += [
                Pair(p.relative_to(query).with_suffix("").as_posix(), before, p) for p in paths
            ]
        else:
            raise InputError(f"{query}: contains no audio files")
    return pairs


def read_pairs(manifest: Path, encoding: str = "utf-8") -> list[Pair]:
    """Return a manifest's pairs. A row that repeats an id only adds captions, and is skipped."""
    pairs: dict[str, Pair] = {}
    for index, row in enumerate(read_table(manifest, ["before", "after"], encoding), 1):
        pair_id = row.get_text("id") or str(index)
        cells = row.get_text("before"), row.get_text("after")
        # An empty cell must not resolve to the manifest's directory.
        before, after = (resolve_audio_path(manifest.parent, c or "(empty cell)") for c in cells)
        if pairs.setdefault(pair_id, pair := Pair(pair_id, before, after)) != pair and any(cells):
            location = f"{manifest}, line {row.line}"
            raise InputError(f"{location}: id {pair_id} is repeated with different audio")
    return list(pairs.values())


def _list_sources(
    audio: AudioSource | Sequence[AudioSource], role: str, sample_rate: int | None
) -> list[Source]:
    sources: list[Source] = []
    entries = [audio] if isinstance(audio, str | PathLike | np.ndarray | Tensor) else audio
    for index, entry in enumerate(entries):
        if isinstance(entry, str | PathLike):
            sources.append(Path(entry))
        elif sample_rate is None:
            raise InputError(f"{role} {index}: pass sample_rate= with an array or a tensor")
        else:
            sources.append(Samples(f"{role} {index}", entry, sample_rate))
    return sources
