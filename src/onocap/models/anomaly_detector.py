"""Scoring how far a recording lies outside the variation of a machine's normal recordings.

1. The spectral statistics are whitened by the covariance of normal differences, which suppresses
   what background noise does on any machine.
2. In each frequency group of each feature, the distance to the nearest references is measured.
3. The references' leave-one-out distances predict a normal query's, which gives a z-score for each
   of five kinds of evidence. A fault seldom shows in all of them, so they are soft-maximized.
4. Quantiles of normal queries on other machines convert the result to -log10 of a tail probability.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import nn

from onocap.component import Component
from onocap.features.spectral_statistics import FEATURE_SIZE, SpectralStatistics

GROUP_COUNT = 11  # contiguous groups of bands or rates per feature
# A feature whose name ends in "_raw" is not whitened. A suffix "^6" pools groups by that norm.
EVIDENCE = {
    "level": ("level_raw",),
    "spectrum": ("spectrum", "spectrum^6", "peaks"),
    "floor": ("floor", "median", "floor_raw", "floor_raw^6"),
    "transients": ("bursts", "clicks", "top_clicks_raw", "modulation_bands", "modulation_rates"),
    "high_clicks": ("high_clicks_raw",),
}
POOLED_FEATURES = [(name.partition("^"), kind) for kind in EVIDENCE for name in EVIDENCE[kind]]
CALIBRATED_COUNTS = (1, 2, 3, 5, 8, 16)  # of references; other counts use the next lower one
TAIL_PROBABILITIES = np.array([0.9, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01])
MIN_DISTANCE = 0.02  # dB
EXACT_LEVEL_DB, LOOSE_LEVEL_DB = 0.25, 2.0
MIN_REFERENCES = 3  # for leave-one-out distances that have a variance, and so for a threshold
OUTLIER_RATE = 0.25  # the nominal fraction of normal reference sets that lose a recording
CERTAIN_SCORE = 3.0  # of an outlier whose removal leaves too few references for a threshold


class Distances(NamedTuple):
    """Log distances [queries, evidence], and the references' leave-one-out statistics."""

    values: np.ndarray
    reference_mean: np.ndarray
    reference_variance: np.ndarray
    log_seconds: np.ndarray  # [queries]

    def build_predictors(self) -> np.ndarray:
        """Return the inputs [queries, evidence, 3] of the regression for a normal distance."""
        columns = np.ones(self.values.shape), self.reference_mean, self.log_seconds[:, None]
        return np.stack(np.broadcast_arrays(*columns), axis=2)


class NormalModel:
    """The embedded windows of normal recordings. `owners` gives each window's recording index."""

    def __init__(
        self, windows: np.ndarray, owners: np.ndarray, squares: np.ndarray | None = None
    ) -> None:
        self.windows, self.owners = windows, owners
        self.starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self.count = len(self.starts)
        self.squares = compute_squares(windows, windows) if squares is None else squares
        self.variances = np.ones_like(self.squares[0, 0])
        self.mean = self.variance = np.zeros(len(EVIDENCE))
        if self.count > 1:
            self._fit_leave_one_out()

    @classmethod
    def from_recordings(cls, recordings: Sequence[np.ndarray]) -> Self:
        owners = np.repeat(np.arange(len(recordings)), list(map(len, recordings)))
        return cls(np.concatenate(recordings), owners)

    def remove_recording(self, owner: int) -> "NormalModel":
        mask = self.owners != owner
        return NormalModel(self.windows[mask], self.owners[mask], self.squares[mask][:, mask])

    def measure_distances(self, queries: np.ndarray) -> Distances:
        squares = np.minimum.reduceat(compute_squares(queries, self.windows), self.starts, axis=1)
        values = self._pool_squares(squares, self.variances)
        if self.count == 1:
            # Normal levels either agree almost exactly, or differ by a dB or two. One reference
            # cannot tell which, so all differences between those cases are equal evidence.
            gap_db = np.exp(values[:, 0])
            values[:, 0] = np.log(
                gap_db.clip(max=EXACT_LEVEL_DB) * (1 + (gap_db / LOOSE_LEVEL_DB) ** 2)
            )
        return Distances(values, self.mean, self.variance, np.log(queries[:, -1]))

    def rank_windows(self, query: np.ndarray) -> np.ndarray:
        """Return the index of each recording's nearest window, from the nearest recording on."""
        squares = compute_squares(query[None], self.windows)[0]
        order = np.log(squares.mean(axis=2) + MIN_DISTANCE**2).sum(axis=1).argsort(kind="stable")
        return order[np.sort(np.unique(self.owners[order], return_index=True)[1])]

    def _fit_leave_one_out(self) -> None:
        squares = np.minimum.reduceat(self.squares, self.starts, axis=1)  # [windows, recordings]
        is_own = (self.owners[:, None] == self.owners[self.starts])[..., None, None]
        variances = self.variances
        if self.count >= MIN_REFERENCES:
            self.variances = squares.sum(axis=(0, 1))
            row_sums = np.add.reduceat(squares.sum(axis=1), self.starts)
            others = self.variances - row_sums - squares.sum(axis=0)
            variances = others[is_own[..., 0, 0].argmax(axis=1)].clip(0)
        values = self._pool_squares(np.where(is_own, np.inf, squares), variances)
        self.mean, self.variance = values.mean(axis=0), values.var(axis=0)

    def _pool_squares(self, squares: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Map squared distances [queries, recordings, features, groups] to [queries, evidence].

        Each group has its own nearest references, and less weight where they vary more.
        """
        nearest = np.sqrt(np.sort(squares, axis=1)[:, : max(round(self.count / 3), 1)]).mean(axis=1)
        nearest /= np.sqrt(variances / (variances.mean(axis=-1, keepdims=True) + 1e-9) + 0.1)
        pooled = ((nearest[:, _POOLED_INDICES] ** _NORMS[:, None]).mean(axis=2)) ** (1 / _NORMS)
        return np.log(pooled + MIN_DISTANCE) @ _EVIDENCE_WEIGHTS


class AnomalyDetector(Component):
    """Its buffers are fitted by scripts/calibrate_model.py, for each of `CALIBRATED_COUNTS`."""

    def __init__(self) -> None:
        super().__init__()
        shape = len(CALIBRATED_COUNTS), len(EVIDENCE)
        self.whitening = nn.Buffer(torch.eye(_WHITENED_SIZE))
        self.regression = nn.Buffer(torch.zeros(*shape, 3))
        self.residual_variance = nn.Buffer(torch.ones(*shape, 2))  # intercept and slope
        self.evidence_weights = nn.Buffer(torch.zeros(*shape))  # added to the soft maximum
        self.quantiles = nn.Buffer(torch.arange(len(TAIL_PROBABILITIES)).repeat(shape[0], 1) / 2)

    def embed_windows(self, features: np.ndarray) -> np.ndarray:
        """Map statistics [N, F] to the compared features, followed by the duration."""
        whitened, raw = select_features(features)
        values = np.hstack(list(whitened.values())) @ self.whitening.numpy(force=True)
        sizes = np.cumsum([value.shape[1] for value in whitened.values()])
        by_name = dict(zip(whitened, np.split(values, sizes[:-1], axis=1), strict=True)) | raw
        seconds = SpectralStatistics.unflatten(features).seconds[:, None]
        return np.hstack([*(by_name[name] for name in _FEATURE_NAMES), seconds], dtype=np.float32)

    def compute_z_scores(self, distances: Distances, reference_count: int) -> np.ndarray:
        index = get_calibration_index(reference_count)
        expected = (distances.build_predictors() * self.regression[index].numpy(force=True)).sum(2)
        intercept, slope = self.residual_variance[index].numpy(force=True).T
        std = np.sqrt(intercept + slope * distances.reference_variance)
        return (distances.values - expected) / std

    def score_windows(self, normal: NormalModel, queries: np.ndarray) -> np.ndarray:
        """Return -log10 of the fraction of normal windows that are expected to be more distant."""
        index = get_calibration_index(normal.count)
        z_scores = self.compute_z_scores(normal.measure_distances(queries), normal.count)
        combined = combine_evidence(z_scores, self.evidence_weights[index].numpy(force=True))
        quantiles = self.quantiles[index].numpy(force=True)
        logits = np.log(1 / TAIL_PROBABILITIES - 1)
        slope = (logits[-1] - logits[1]) / (quantiles[-1] - quantiles[1])
        beyond = combined - combined.clip(quantiles[0], quantiles[-1])
        return convert_logit_to_score(np.interp(combined, quantiles, logits) + slope * beyond)

    def remove_outliers(self, normal: NormalModel) -> tuple[NormalModel, list[int]]:
        """Remove up to a quarter of the recordings, since a faulty one would hide other faults."""
        outliers: list[int] = []
        for _ in range(max(normal.count // 4, 1) if normal.count >= MIN_REFERENCES else 0):
            scores = {}
            for owner in normal.owners[normal.starts].tolist():
                windows = normal.windows[normal.owners == owner]
                scores[owner] = np.median(
                    self.score_windows(normal.remove_recording(owner), windows)
                )
            worst = max(scores, key=scores.__getitem__)
            is_needed = normal.count == MIN_REFERENCES
            if scores[worst] < (
                CERTAIN_SCORE if is_needed else np.log10(normal.count / OUTLIER_RATE)
            ):
                break
            normal = normal.remove_recording(worst)
            outliers.append(worst)
        return normal, outliers


def select_features(features: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the levels [N, size] in dB that are whitened together, and those that are not."""
    spectrum, bands, transients, modulation, level, _ = SpectralStatistics.unflatten(features)
    depths = 20 * np.log10(modulation[..., :2] + np.array([0.15, 0.05], np.float32))
    top_clicks = transients[..., 6:9].mean(axis=2)
    whitened = {
        "spectrum": spectrum[..., :3].mean(axis=2),
        "peaks": spectrum[..., 6],
        "floor": bands[..., 1],
        "median": bands[..., 0],
        "ceiling": bands[..., 4],
        "bursts": bands[..., 6:10].mean(axis=2),
        "top_clicks": top_clicks,
        "clicks": transients[..., 9:12].mean(axis=2),
        "weak_clicks": transients[..., 12:16].mean(axis=2),
        "modulation_bands": depths.mean(axis=2).reshape(len(features), -1),
        "modulation_rates": depths[:, :, 4:].mean(axis=1).reshape(len(features), -1),
    }
    raw = {
        "level_raw": level[:, None].repeat(GROUP_COUNT, axis=1),
        "floor_raw": bands[..., :3].reshape(len(features), -1),
        "top_clicks_raw": top_clicks,
        "high_clicks_raw": top_clicks[:, -GROUP_COUNT:],  # above 2 kHz, where factories are quiet
    }
    return whitened, raw


def compute_squares(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return mean squared differences [queries, references, features, groups] of embeddings."""
    starts = np.cumsum(_GROUP_SIZES) - _GROUP_SIZES
    sums = [np.add.reduceat(np.square(references - q)[:, :-1], starts, axis=1) for q in queries]
    means = np.divide(sums, _GROUP_SIZES, dtype=np.float32)
    return means.reshape(len(queries), len(references), -1, GROUP_COUNT)


def combine_evidence(z_scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(2 * z_scores, axis=1) / 2 + z_scores @ weights


def convert_logit_to_score(logits: np.ndarray) -> np.ndarray:
    """Return -log10(p) for `logits` = log((1 - p) / p)."""
    return np.logaddexp(0, logits) / np.log(10)


def get_calibration_index(reference_count: int) -> int:
    return int(np.searchsorted(CALIBRATED_COUNTS, reference_count, side="right")) - 1


_WHITENED, _RAW = select_features(np.zeros((1, FEATURE_SIZE), np.float32))
_WHITENED_SIZE = sum(value.size for value in _WHITENED.values())
_FEATURE_NAMES = list(dict.fromkeys(name for (name, _, _), _ in POOLED_FEATURES))
_GROUP_SIZES = np.repeat(
    [(_WHITENED | _RAW)[name].size // GROUP_COUNT for name in _FEATURE_NAMES], GROUP_COUNT
)
_POOLED_INDICES = [_FEATURE_NAMES.index(name) for (name, _, _), _ in POOLED_FEATURES]
_NORMS = np.array([float(norm or 1) for (_, _, norm), _ in POOLED_FEATURES])
_EVIDENCE_WEIGHTS = np.array(
    [[(kind == k) / len(EVIDENCE[k]) for k in EVIDENCE] for _, kind in POOLED_FEATURES]
)
