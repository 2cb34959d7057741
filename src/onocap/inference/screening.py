"""`explain` with an anomaly detector: the references decide, and the change is then described."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Condition

import numpy as np
import torch
from cachetools import LRUCache, cached

from onocap.data.synthesis.onomatopoeia_rules import estimate_steady_word
from onocap.device import use_float32
from onocap.errors import InputError
from onocap.inference.change_measurement import Evidence, find_level_step, measure_change
from onocap.inference.deviations import Deviation, describe_deviation, describe_high_band
from onocap.inference.naming import SoundNamer
from onocap.inference.reference_model import (
    Comparison,
    ComparisonLoader,
    ReferenceModel,
    WindowScore,
)
from onocap.inference.references import Pair
from onocap.inference.results import Change, Explanation, Segment
from onocap.inference.threads import map_in_threads
from onocap.inference.windows import Window
from onocap.models.anomaly_detector import MIN_REFERENCES
from onocap.models.change_classifier import EMPTY_CLIP_SCORE, ChangeClassifier
from onocap.text.caption_parser import NONE

NAMING_LOGIT = (
    -0.5
)  # once a query is anomalous, the classifier needs less evidence to name a change


@dataclass(frozen=True)
class _Finding:
    """A change in the query's window `index`. `is_present` marks all windows that show it."""

    caption: str
    change: Change
    index: int
    is_present: np.ndarray


def screen_pairs(
    pairs: Iterable[Pair],
    model: ChangeClassifier,
    namer: SoundNamer,
    false_alarm_rate: float,
) -> Iterator[Explanation | InputError]:
    loader = ComparisonLoader()
    fit_references = cached(LRUCache(16), condition=Condition())(partial(ReferenceModel, model))

    @torch.inference_mode()
    def screen_pair(pair: Pair) -> Explanation | InputError:
        try:
            comparison = loader.load_pair(pair)
        except (InputError, OSError) as error:
            return InputError(f"pair {pair.id}: {error}")
        references = fit_references(comparison.references)
        return _Screening(references, comparison, false_alarm_rate).explain(pair.id, namer)

    with use_float32(model.mean.device):
        yield from map_in_threads(screen_pair, pairs)


def compute_threshold(false_alarm_rate: float, window_count: int = 1) -> float:
    """Return the score that the highest of `window_count` normal windows exceeds at that rate."""
    return float(-np.log10(-np.expm1(np.log1p(-false_alarm_rate) / window_count)))


class _Screening:
    """The decision about one query, and the description of its changes."""

    def __init__(self, references: ReferenceModel, comparison: Comparison, rate: float) -> None:
        self.references, self.comparison, self.model = references, comparison, references.model
        self.windows: list[Window] = comparison.query.windows
        self.results: list[WindowScore] = references.score_windows(self.windows)
        self.scores = np.array([result.score for result in self.results])
        self.is_empty = references.recordings[0].is_empty, comparison.query.is_empty
        if any(self.is_empty):  # empty clips are absent from the training data
            self.scores[:] = 0 if all(self.is_empty) else EMPTY_CLIP_SCORE
        has_threshold = len(references.recordings) >= MIN_REFERENCES
        self.threshold = compute_threshold(rate, len(self.windows)) if has_threshold else None
        self.is_elevated = self.scores > compute_threshold(rate)
        self.worst = int(self.scores.argmax())

    def explain(self, pair_id: str, namer: SoundNamer) -> Explanation:
        score = float(self.scores[self.worst])
        is_anomalous = None if self.threshold is None else score > self.threshold
        findings = [] if is_anomalous is False else self._find_changes()
        captions = {
            name: self.model.render_caption(name, NONE)[0] for name in self.model.target_names
        }
        # All evidence is measured against one reference, which the result names.
        nearest, changes = self.results[self.worst].nearest, []
        for finding in findings:
            waveforms = nearest.waveform, self.windows[finding.index].waveform
            caption, change = namer.rename_sound(finding.caption, finding.change, *waveforms)
            captions[change.category] = caption
            evidence = replace(change.evidence, seconds=self._locate_finding(finding))
            changes.append(replace(change, evidence=evidence))
        return Explanation(
            pair_id,
            captions,
            changes,
            score,
            str(nearest.source),
            str(self.comparison.query.source),
            list(dict.fromkeys(self.comparison.warnings + self.references.warnings)),
            is_anomalous,
            self.threshold,
            [
                Segment(*window.locate_interval(), float(window_score))
                for window, window_score in zip(self.windows, self.scores, strict=True)
            ],
            [str(recording.source) for recording in self.references.recordings],
        )

    def _find_changes(self) -> list[_Finding]:
        """Return at most one change per category, and at least one if there is a threshold."""
        if any(self.is_empty):
            return [] if all(self.is_empty) else [self._describe_empty_clip()]
        # Without a threshold, each window of a long query is another chance of a false alarm.
        margin = np.log(len(self.windows)) / 2 if self.threshold is None else NAMING_LOGIT
        findings = {f.change.category: f for f in self._classify_changes(margin)}
        high_logits = np.array([result.high_band_logit for result in self.results])
        if high_logits[index := int(high_logits.argmax())] > margin:
            change = self.results[index].high_band
            assert change is not None
            deviation = describe_high_band(change, self.windows[index], self.references.high_bands)
            finding = self._render_deviation(deviation, index, high_logits > min(margin, 0))
            findings.setdefault(finding.change.category, finding)
        if not findings and self.threshold is not None:
            windows = self.windows[self.worst], self.results[self.worst].nearest
            deviation = describe_deviation(*windows, self.references.features)
            return [self._render_deviation(deviation, self.worst, self.is_elevated)]
        return [findings[name] for name in self.model.target_names if name in findings]

    def _classify_changes(self, margin: float) -> Iterator[_Finding]:
        logits = np.stack([result.logits for result in self.results])  # [windows, targets, changes]
        nearest = self.results[self.worst].nearest
        for target, values in enumerate(logits.transpose(1, 0, 2)):
            if values.max() <= margin:
                continue
            # The change with the most evidence over all windows; one window may straddle its onset.
            kind = int((values - margin).clip(0).sum(axis=0).argmax())
            window = self.windows[index := int(values[:, kind].argmax())]
            output = self.references.classify_pairs([(nearest, window)])
            caption, detected = self.model.decode_change(
                output, target, kind, torch.tensor(values[index])
            )
            evidence = measure_change(*detected[:2], nearest.waveform, window.waveform)
            is_measured = evidence.decibels or evidence.pitch_hz or evidence.rate_hz
            if is_measured or self.threshold is None:
                is_present = values[:, kind] > min(margin, 0)
                yield _Finding(caption, Change(*detected[:4], evidence), index, is_present)

    def _describe_empty_clip(self) -> _Finding:
        waveforms = self.results[0].nearest.waveform, self.windows[0].waveform
        change = "appeared" if self.is_empty[0] else "disappeared"
        word = estimate_steady_word(waveforms[self.is_empty[0]])
        deviation = Deviation(
            "stationary", change, word, measure_change("stationary", change, *waveforms)
        )
        return self._render_deviation(deviation, 0, self.scores > 0)

    def _render_deviation(
        self, deviation: Deviation, index: int, is_present: np.ndarray
    ) -> _Finding:
        names = self.model.target_names
        category = deviation.category if deviation.category in names else names[0]
        caption, word = self.model.render_caption(category, deviation.change, [deviation.word])
        confidence = float((1 - 10 ** -self.scores[index]) ** len(self.windows))
        change = Change(category, deviation.change, word, confidence, deviation.evidence)
        return _Finding(caption, change, index, is_present)

    def _locate_finding(self, finding: _Finding) -> tuple[float, float] | None:
        """Return a transient's interval, or the part of a long query with a lasting change."""
        evidence: Evidence = finding.change.evidence
        if evidence.seconds:
            is_in_query = evidence.clip == "after"
            window = (
                self.windows[finding.index] if is_in_query else self.results[self.worst].nearest
            )
            return window.locate_interval(*evidence.seconds)
        is_present = finding.is_present | (np.arange(len(self.windows)) == finding.index)
        is_present[1:-1] |= is_present[:-2] & is_present[2:]  # bridges one missed window
        absent = np.r_[-1, np.flatnonzero(~is_present), len(self.windows)]
        first, last = (
            absent[absent < finding.index].max() + 1,
            absent[absent > finding.index].min() - 1,
        )
        if (first, last) == (0, len(self.windows) - 1):
            return None
        start, end = (
            self.windows[first].locate_interval()[0],
            self.windows[last].locate_interval()[1],
        )
        if first and finding.change.category == "stationary" and evidence.decibels:
            previous, current = self.windows[first - 1 : first + 1]
            waveform = np.concatenate([previous.waveform, current.waveform])
            if (step := find_level_step(waveform, evidence)) is not None:
                start = round(previous.locate_interval(step, step)[0], 1)
        return start, end
