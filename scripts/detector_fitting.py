"""Fitting an `AnomalyDetector`. Only its evidence weights depend on anomalous recordings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from machine_units import Unit, group_by_type

from onocap.audio.io import SAMPLE_RATE, read_audio
from onocap.features.spectral_statistics import SpectralStatistics
from onocap.models import anomaly_detector as detection
from onocap.models.anomaly_detector import AnomalyDetector, Distances, NormalModel

MAX_RECORDINGS_PER_TYPE = 500  # of each label
MIN_RECORDINGS_PER_UNIT = 18  # are kept, so that 16 references leave two queries
EPISODES_PER_TYPE, QUERY_COUNT = 150, 8
SHRINKAGE = 0.02  # of the covariance, towards its mean eigenvalue
# Most corpora normalize each recording's level, and users do not.
JITTER_PROBABILITY, JITTER_DB = 1 / 3, 0.5
EXCERPT_PROBABILITY = 0.2  # that an episode uses one second of each recording
LEVEL_WEIGHTS, MEAN_WEIGHTS = (0, 0.25, 0.5, 0.75, 1), (0.1, 0.2)


class Episode(NamedTuple):
    """Some references of one unit, and queries of the same unit."""

    machine: str
    normal: NormalModel
    queries: np.ndarray
    is_anomalous: np.ndarray
    is_original: bool  # neither excerpted nor jittered


@cache
def load_statistics(path: Path) -> np.ndarray:
    """Return the statistics [2, F] of a whole recording, and of its central second."""
    waveform = read_audio(path)
    start = max(len(waveform) - SAMPLE_RATE, 0) // 2
    clips = waveform, waveform[start : start + SAMPLE_RATE]
    return np.stack([SpectralStatistics.from_waveform(clip).flatten() for clip in clips])


def fit_detector(units: Sequence[Unit]) -> AnomalyDetector:
    """Each type is whitened by the other types' covariance, as a user's machine will be."""
    types = {name: _limit_recordings(group) for name, group in group_by_type(units).items()}
    sums = {name: _sum_covariance(group) for name, group in types.items()}
    detector, rng = AnomalyDetector(), np.random.default_rng(0)
    episodes: list[list[Episode]] = [[] for _ in detection.CALIBRATED_COUNTS]
    for name, group in types.items():
        detector.whitening = _compute_whitening(
            [s for n, s in sums.items() if n != name or len(sums) == 1]
        )
        for results, count in zip(episodes, detection.CALIBRATED_COUNTS, strict=True):
            results += _sample_episodes(detector, group, count, rng)
    detector.whitening = _compute_whitening(list(sums.values()))
    for index, count in enumerate(detection.CALIBRATED_COUNTS):
        if not episodes[index]:  # no unit has so many recordings
            for table in detector.buffers():
                if table is not detector.whitening:
                    table[index] = table[index - 1]
            continue
        _fit_regression(detector, episodes[index], index)
        z_scores = _compute_z_scores(detector, episodes[index])
        detector.evidence_weights[index] = torch.tensor(_select_weights(episodes[index], z_scores))
        _fit_quantiles(detector, episodes[index], index)
        if count >= detection.MIN_REFERENCES:  # without its outliers, a set varies less
            cleaned = [
                e._replace(normal=detector.remove_outliers(e.normal)[0]) for e in episodes[index]
            ]
            _fit_quantiles(detector, cleaned, index)
    return detector


def _limit_recordings(units: list[Unit]) -> list[Unit]:
    count = max(MAX_RECORDINGS_PER_TYPE // len(units), MIN_RECORDINGS_PER_UNIT)
    return [u._replace(normal=u.normal[:count], anomalous=u.anomalous[:count]) for u in units]


def _sum_covariance(units: Sequence[Unit]) -> tuple[np.ndarray, float]:
    """Return the covariance of normal differences times a weight, and that weight."""
    differences = []
    for unit in units:
        statistics = np.stack([load_statistics(path)[0] for path in unit.normal])
        levels = np.hstack(list(detection.select_features(statistics)[0].values()))
        differences += [levels - np.roll(levels, shift, axis=0) for shift in (1, 2)]
    rows = np.concatenate(differences)
    rows /= 1 + rows.std(axis=1, keepdims=True)  # limits the influence of the noisiest pairs
    return rows.T @ rows / len(rows) ** 0.5, len(rows) ** 0.5


def _compute_whitening(sums: Sequence[tuple[np.ndarray, float]]) -> torch.Tensor:
    """Return the symmetric (ZCA) whitening, whose outputs stay local to their bands."""
    covariance, weight = map(sum, zip(*sums, strict=True))
    eigenvalues, vectors = np.linalg.eigh(covariance / weight)
    scales = np.sqrt(eigenvalues.clip(0) + SHRINKAGE * eigenvalues.mean())
    return torch.tensor((vectors / scales) @ vectors.T).float()


def _sample_episodes(
    detector: AnomalyDetector, units: Sequence[Unit], count: int, rng: np.random.Generator
) -> Iterator[Episode]:
    """A type with few recordings gets few episodes, and so has less weight in every fit."""
    units = [unit for unit in units if len(unit.normal) > count]
    sizes = np.array([len(unit.normal) - count for unit in units], int)
    weights = np.sqrt(sizes) / np.sqrt(sizes).sum() if units else None
    for _ in range(min(EPISODES_PER_TYPE, sizes.sum())):
        unit = units[rng.choice(len(units), p=weights)]
        normal = [unit.normal[i] for i in rng.permutation(len(unit.normal))[: count + QUERY_COUNT]]
        anomalous = [unit.anomalous[i] for i in rng.permutation(len(unit.anomalous))[:QUERY_COUNT]]
        version = int(rng.random() < EXCERPT_PROBABILITY)
        features = np.stack([load_statistics(path)[version] for path in normal + anomalous])
        if is_jittered := rng.random() < JITTER_PROBABILITY:
            statistics = SpectralStatistics.unflatten(features)  # views of `features`
            gains = rng.normal(0, JITTER_DB, len(features))
            for levels in *statistics[:3], statistics.level:
                levels.T[...] += gains
        windows = detector.embed_windows(features)
        is_anomalous = np.arange(count, len(windows)) >= len(normal)
        model = NormalModel(windows[:count], np.arange(count))
        yield Episode(
            unit.machine, model, windows[count:], is_anomalous, not (version or is_jittered)
        )


def _get_normal_weights(episodes: Sequence[Episode]) -> np.ndarray:
    """Return a weight for each query: 0 if it is anomalous, with equal sums for all episodes."""
    weights = np.concatenate([~e.is_anomalous / (~e.is_anomalous).sum() for e in episodes])
    return weights / weights.sum()


def _fit_regression(detector: AnomalyDetector, episodes: Sequence[Episode], index: int) -> None:
    """Predict a normal query's distances and their variance from the references'."""
    distances: list[Distances] = [e.normal.measure_distances(e.queries) for e in episodes]
    values = np.concatenate([d.values for d in distances])
    predictors = np.concatenate([d.build_predictors() for d in distances])
    variances = np.concatenate([d.reference_variance + 0 * d.values for d in distances])
    weights = _get_normal_weights(episodes)
    roots = np.sqrt(weights)
    # A variance of fewer than five distances is too noisy to use.
    fraction = 0.5 * (detection.CALIBRATED_COUNTS[index] >= 5)
    for kind in range(values.shape[1]):
        inputs, targets = predictors[:, kind], values[:, kind]
        coefficients = np.linalg.lstsq(inputs * roots[:, None], targets * roots)[0]
        variance = weights @ np.square(targets - inputs @ coefficients)
        slope = fraction / (weights @ variances[:, kind] + 1e-9)
        detector.regression[index, kind] = torch.tensor(coefficients)
        detector.residual_variance[index, kind] = variance * torch.tensor([1 - fraction, slope])


def _compute_z_scores(detector: AnomalyDetector, episodes: Sequence[Episode]) -> np.ndarray:
    z_scores = (
        detector.compute_z_scores(e.normal.measure_distances(e.queries), e.normal.count)
        for e in episodes
    )
    return np.concatenate(list(z_scores))


def _select_weights(episodes: Sequence[Episode], z_scores: np.ndarray) -> np.ndarray:
    """Return the evidence weights with the highest mean AUC over machine types."""
    # The level evidence of one reference saturates, so it needs no jitter to be robust.
    is_used = [e.is_anomalous.any() and (e.is_original or e.normal.count > 1) for e in episodes]
    counts = Counter(episode.machine for episode in compress(episodes, is_used))
    ends = np.cumsum([len(episode.queries) for episode in episodes])

    def sum_aucs(weights: np.ndarray) -> float:
        scores = np.split(detection.combine_evidence(z_scores, weights), ends[:-1])
        return sum(
            compute_auc(episode.is_anomalous, values) / counts[episode.machine]
            for episode, values in compress(zip(episodes, scores, strict=True), is_used)
        )

    others = len(detection.EVIDENCE) - 1
    grid = product(LEVEL_WEIGHTS, MEAN_WEIGHTS)
    return max((np.array([level, *[mean] * others]) for level, mean in grid), key=sum_aucs)


def _fit_quantiles(detector: AnomalyDetector, episodes: Sequence[Episode], index: int) -> None:
    z_scores = _compute_z_scores(detector, episodes)
    scores = detection.combine_evidence(z_scores, detector.evidence_weights[index].numpy())
    weights, levels = _get_normal_weights(episodes), 1 - detection.TAIL_PROBABILITIES
    quantiles = np.quantile(scores, levels, weights=weights, method="inverted_cdf")
    detector.quantiles[index] = torch.tensor(quantiles + 1e-4 * np.arange(len(levels)))


def compute_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The Mann-Whitney statistic; scikit-learn's is too slow for a grid or a bootstrap."""
    return float(np.sign(scores[labels, None] - scores[~labels]).mean() + 1) / 2
