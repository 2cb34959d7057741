"""`onocap.transcribe`: sound events to Japanese and English onomatopoeia."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from onocap.audio.activity import find_events, is_silent, remove_silent_segments
from onocap.audio.io import SAMPLE_RATE, Waveform, find_audio_files, read_audio, to_waveform
from onocap.data.items import EVENT_TARGET_NAMES, ONOMATOPOEIA
from onocap.errors import InputError
from onocap.inference.loading import ModelSource, get_builtin_directory, prepare_model
from onocap.inference.predict import predict
from onocap.models.base import AudioToTextModel, Hypothesis
from onocap.models.batching import MAX_BATCH_FRAMES, MAX_BATCH_SIZE
from onocap.text.kana import to_kana, to_romaji
from onocap.text.targets import ENGLISH

MAX_N_BEST = 100

AudioSource = str | PathLike[str] | np.ndarray | Tensor  # a file, a directory or samples


@dataclass(frozen=True)
class Word:
    kana: str
    romaji: str
    phonemes: list[str]
    probability: float

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> Self:
        phonemes = hypothesis.text.split()
        return cls(to_kana(phonemes), to_romaji(phonemes), phonemes, hypothesis.probability)


@dataclass(frozen=True)
class EnglishWord:
    """An n-best entry of a model that has no Japanese."""

    english: str
    probability: float


@dataclass(frozen=True)
class Transcription:
    """The word for a file, or for one event in it. Silence has an empty word."""

    audio: str  # the path, or "array N" for samples at index N of the input
    kana: str
    romaji: str
    phonemes: list[str]
    start: float  # seconds
    end: float
    n_best: Sequence[Word | EnglishWord]  # the word above, then alternatives; empty by default
    english: str | None = None  # None for a model without English


@dataclass(frozen=True)
class _Segment:
    name: str
    samples: slice
    features: np.ndarray | None  # None for silence


def transcribe(
    audio: AudioSource | Iterable[AudioSource],
    model: ModelSource | None = None,
    n_best: int = 0,
    events: bool = False,
    *,
    sample_rate: int | None = None,
) -> list[Transcription]:
    """Transcribe files, directories, arrays and tensors, by default with the built-in model.

    With `events`, return one word per detected event. An array is one recording at `sample_rate`,
    with the shape [N], [N, channels] or [channels, N].
    """
    results = []
    for result in iterate_transcriptions(audio, model, n_best, events, sample_rate):
        if isinstance(result, InputError):
            raise result
        results.append(result)
    return results


def iterate_transcriptions(
    audio: AudioSource | Iterable[AudioSource],
    model: ModelSource | None = None,
    n_best: int = 0,
    events: bool = False,
    sample_rate: int | None = None,
) -> Iterator[Transcription | InputError]:
    """Yield the results of `transcribe` batch by batch, and the error of an unreadable file."""
    if not 0 <= n_best <= MAX_N_BEST:
        raise InputError(f"n_best={n_best}: must be from 0 to {MAX_N_BEST}")
    model = prepare_model(get_builtin_directory(1) if model is None else model, clips_per_item=1)
    pending: list[_Segment | InputError] = []
    frame_count = 0
    sources = [audio] if isinstance(audio, str | PathLike | np.ndarray | Tensor) else audio
    for recording in _read_recordings(sources, sample_rate, model.frontend.min_dc_offset):
        if isinstance(recording, InputError):
            pending.append(recording)
            continue
        for segment in _extract_segments(*recording, model, events):
            pending.append(segment)
            frame_count += 0 if segment.features is None else len(segment.features)
            if frame_count >= MAX_BATCH_FRAMES or len(pending) >= MAX_BATCH_SIZE:
                yield from _transcribe_segments(pending, model, n_best)
                pending, frame_count = [], 0
    yield from _transcribe_segments(pending, model, n_best)


def _read_recordings(
    sources: Iterable[AudioSource], sample_rate: int | None, min_dc_offset: float | None
) -> Iterator[tuple[str, Waveform] | InputError]:
    for index, source in enumerate(sources):
        if not isinstance(source, str | PathLike):
            name = f"array {index}"
            if sample_rate is None:
                raise InputError(f"{name}: pass sample_rate= with an array or a tensor")
            yield name, to_waveform(source, sample_rate, min_dc_offset=min_dc_offset, name=name)
            continue
        files = find_audio_files(Path(source)) if Path(source).is_dir() else [source]
        if not files:
            yield InputError(f"{fspath(source)}: contains no audio files")
        for file in files:
            try:
                yield fspath(file), read_audio(Path(file), min_dc_offset=min_dc_offset)
            except (InputError, OSError) as error:
                yield InputError(str(error))


def _extract_segments(
    name: str, waveform: Waveform, model: AudioToTextModel, events: bool
) -> Iterator[_Segment]:
    all_samples = slice(0, len(waveform))
    if is_silent(waveform):
        yield _Segment(name, all_samples, None)
        return
    chunk_size = model.frontend.hop * (model.max_frames or len(waveform))
    for samples in find_events(waveform) if events else [all_samples]:
        non_silent = remove_silent_segments(waveform[samples], chunk_size)
        yield _Segment(name, samples, model.frontend.extract(non_silent))


def _transcribe_segments(
    segments: list[_Segment | InputError], model: AudioToTextModel, n_best: int
) -> Iterator[Transcription | InputError]:
    items = [[s.features] for s in segments if isinstance(s, _Segment) and s.features is not None]
    names = [name for name in EVENT_TARGET_NAMES if name in model.target_names] or [ONOMATOPOEIA]
    predictions = {name: iter(predict(model, items, name, max(n_best, 1))) for name in names}
    silence = [Hypothesis("", 1.0)]
    for segment in segments:
        if isinstance(segment, InputError):
            yield segment
            continue
        hypotheses = {
            n: silence if segment.features is None else next(predictions[n]) for n in names
        }
        words = list(map(Word.from_hypothesis, hypotheses.get(ONOMATOPOEIA, silence)))
        english_words = [EnglishWord(*hypothesis) for hypothesis in hypotheses.get(ENGLISH, [])]
        yield Transcription(
            segment.name,
            words[0].kana,
            words[0].romaji,
            words[0].phonemes,
            start=segment.samples.start / SAMPLE_RATE,
            end=segment.samples.stop / SAMPLE_RATE,
            n_best=(words if ONOMATOPOEIA in names else english_words)[:n_best],
            english=english_words[0].english if english_words else None,
        )
