"""Fitting a machine's references once, and comparing a query's windows with them."""

from collections.abc import Sequence
from threading import Condition
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache, cached

from onocap.audio.batch import ClipBatch
from onocap.features.high_band import HighBandChange, find_high_band_change
from onocap.features.spectral_statistics import (
    WINDOW_SECONDS,
    SpectralStatistics,
    differs_beyond_noise,
)
from onocap.inference import references
from onocap.inference.recordings import Source, read_source_rate
from onocap.inference.references import Pair, References
from onocap.inference.windows import SplicedAudio, Window, WindowedRecording
from onocap.models.anomaly_detector import MIN_REFERENCES, NormalModel, convert_logit_to_score
from onocap.models.change_classifier import MIN_LOGIT, ChangeClassifier, ClassifierOutput
from onocap.text.templates import CHANGES

MAX_REFERENCE_WINDOWS = 96
MAX_CACHED_WINDOWS = 512  # 640 kB each
MAX_WINDOW_RATIO = 1.3  # statistics of more unequal durations differ without any change
NEIGHBOR_COUNT = 3  # a classified change must hold against this many references
BASELINE_QUANTILE = 0.8  # below 1, so that one unusual reference cannot suppress a change
MIN_RELEVANT_LOGIT = -2.0
UNCONFIRMED_LOGIT_OFFSET = -3.0
HIGH_BAND_MARGIN_DB = 10.0
CLASSIFIER_FALSE_ALARM_RATE = 0.01  # of normal pairs, on the machine types of its calibration


class WindowScore(NamedTuple):
    score: float
    nearest: Window  # of the references
    logits: np.ndarray  # [targets, changes]
    high_band: HighBandChange | None
    high_band_logit: float


class ReferenceModel:
    """The variation of a machine's normal recordings, without the outliers among them."""

    def __init__(self, model: ChangeClassifier, recordings: Sequence[WindowedRecording]) -> None:
        assert model.detector is not None
        self.model, self.detector = model, model.detector
        embedded = [self._embed(recording.windows) for recording in recordings]
        self.normal, outliers = self.detector.remove_outliers(NormalModel.from_recordings(embedded))
        self.recordings = [r for index, r in enumerate(recordings) if index not in outliers]
        self.windows = [window for recording in self.recordings for window in recording.windows]
        self.features = np.stack([window.features for window in self.windows])
        self.high_bands = np.stack([window.high_band for window in self.windows])
        self.warnings = [
            f"excluded {recordings[index].source}: it is an outlier among the references"
            for index in outliers
        ]
        is_spectral = [
            [n == "stationary" and c not in ("faster", "slower") for c in CHANGES]
            for n in model.target_names
        ]
        self.is_spectral_change = torch.tensor(is_spectral, device=model.mean.device)
        self.baseline = self._compute_baseline_logits()

    def score_windows(self, windows: Sequence[Window]) -> list[WindowScore]:
        """Take the highest of the detector's, the classifier's and the high band's scores."""
        embedded, results = self._embed(windows), []
        scores = self.detector.score_windows(self.normal, embedded)
        for window, embedding, score in zip(windows, embedded, scores, strict=True):
            neighbors = [self.windows[index] for index in self.normal.rank_windows(embedding)]
            logits = self._compute_excess_logits(neighbors[:NEIGHBOR_COUNT], window)
            high_band = find_high_band_change(window.high_band, self.high_bands)
            high_logit = (high_band.excess_db - HIGH_BAND_MARGIN_DB) / 2 if high_band else -np.inf
            score = max(float(score), self._convert_to_score(max(logits.max(), high_logit)))
            if np.array_equal(window.features, neighbors[0].features) and high_logit < 0:
                score = 0.0
            results.append(WindowScore(score, neighbors[0], logits, high_band, high_logit))
        return results

    def classify_pairs(self, pairs: Sequence[tuple[Window, Window]]) -> ClassifierOutput:
        clips = ClipBatch.pad([[window.features[None] for window in pair] for pair in pairs])
        return self.model(clips.to(self.model.mean.device))

    def _convert_to_score(self, logit: float) -> float:
        """With a threshold, a logit of 0 is as rare as the classifier's false alarms.

        Without one it counts less, since those false alarms would then outrank real faults.
        """
        offset = np.log(1 / CLASSIFIER_FALSE_ALARM_RATE - 1)
        if self.normal.count < MIN_REFERENCES:
            offset = UNCONFIRMED_LOGIT_OFFSET
        return float(convert_logit_to_score(np.minimum(logit, 3 * logit) + offset))

    def _embed(self, windows: Sequence[Window]) -> np.ndarray:
        return self.detector.embed_windows(np.stack([window.features for window in windows]))

    def _compute_excess_logits(self, neighbors: Sequence[Window], query: Window) -> np.ndarray:
        """Return the logits against the nearest reference, limited by the other references."""
        logits = self.classify_pairs([(neighbors[0], query)]).logits[0] - self.baseline
        if len(neighbors) > 1 and logits.max() > MIN_RELEVANT_LOGIT:
            others = self.classify_pairs([(neighbor, query) for neighbor in neighbors[1:]]).logits
            logits = logits.minimum(others.logsumexp(dim=2, keepdim=True).amin(dim=0))
        statistics = (SpectralStatistics.unflatten(w.features) for w in (neighbors[0], query))
        if not differs_beyond_noise(*statistics):  # the classifier finds pitches in short noise
            logits = logits.masked_fill(self.is_spectral_change, MIN_LOGIT)
        return logits.numpy(force=True)

    def _compute_baseline_logits(self) -> torch.Tensor | float:
        """Return how strongly the references themselves show each change."""
        if self.normal.count == 1:
            return 0.0
        ranks = map(self.normal.rank_windows, self.normal.windows)  # each starts with the window
        pairs = [(self.windows[rank[1]], w) for rank, w in zip(ranks, self.windows, strict=True)]
        logits = self.classify_pairs(pairs).logits
        return logits.quantile(BASELINE_QUANTILE, dim=0, interpolation="lower").clamp(min=0)


class Comparison(NamedTuple):
    references: tuple[WindowedRecording, ...]
    query: WindowedRecording
    warnings: list[str]


class ComparisonLoader:
    """Loads pairs from several threads, and each set of references only once."""

    def __init__(self) -> None:
        cache: LRUCache = LRUCache(MAX_CACHED_WINDOWS, lambda e: sum(len(r.windows) for r in e[0]))
        self.load_references = cached(cache, condition=Condition())(self._load_references)
        self.find_candidates = cached(LRUCache(64), condition=Condition())(
            references.find_candidates
        )

    def load_pair(self, pair: Pair) -> Comparison:
        query_rate = read_source_rate(pair.after)
        sources, rate, warnings = self.find_candidates(pair.before).select_for_query(query_rate)
        audio = SplicedAudio.read(pair.after, query_rate)
        recordings, skipped = self.load_references(pair.before, sources, rate, WINDOW_SECONDS)
        seconds = float(np.median([recording.windows[0].seconds for recording in recordings]))
        if seconds > MAX_WINDOW_RATIO * audio.seconds:
            seconds = 2 ** (round(2 * np.log2(audio.seconds)) / 2)  # few values, for the cache
            recordings, skipped = self.load_references(pair.before, sources, rate, seconds)
        query = audio.split_windows(rate, seconds)
        copy_index, copies = references.find_query_copy(recordings, query)
        recordings = [r for index, r in enumerate(recordings) if index != copy_index]
        warnings += skipped + copies + [w for r in (*recordings, query) for w in r.warnings]
        return Comparison(tuple(recordings), query, warnings)

    def _load_references(
        self, before: References, sources: tuple[Source, ...], rate: int, window_seconds: float
    ) -> tuple[list[WindowedRecording], list[str]]:
        rates = self.find_candidates(before).sample_rates

        def load_recording(source: Source) -> WindowedRecording:
            audio = SplicedAudio.read(source, rates[source])
            return audio.split_windows(rate, window_seconds, MAX_REFERENCE_WINDOWS // len(sources))

        return references.load_references(sources, load_recording)
