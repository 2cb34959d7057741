import numpy as np
import pytest
from detector_fitting import compute_auc, fit_detector
from hypothesis import given
from hypothesis import strategies as st
from machine_units import Unit
from sklearn.metrics import roc_auc_score

from onocap.features.spectral_statistics import FEATURE_SIZE
from onocap.models.anomaly_detector import AnomalyDetector, NormalModel


def sample_statistics(rng, count, machine=0, std=1.0):
    """Gaussian stand-ins for the statistics of `count` recordings of 10 s."""
    values = np.random.default_rng(machine).uniform(20, 30, FEATURE_SIZE)
    values = values + rng.normal(0, std, (count, FEATURE_SIZE))
    values[:, -1] = 10
    return values.astype("f4")


@pytest.mark.parametrize("window_counts", [[1] * 4, [2, 1, 3, 1]])
def test_leave_one_out_distances_equal_those_of_refitted_models(window_counts):
    rng, detector = np.random.default_rng(0), AnomalyDetector()
    recordings = [detector.embed_windows(sample_statistics(rng, n)) for n in window_counts]
    expected = [
        NormalModel.from_recordings(recordings[:n] + recordings[n + 1 :])
        .measure_distances(held_out)
        .values
        for n, held_out in enumerate(recordings)
    ]
    normal = NormalModel.from_recordings(recordings)
    np.testing.assert_allclose(normal.mean, np.concatenate(expected).mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(normal.variance, np.concatenate(expected).var(axis=0), atol=1e-3)


@pytest.mark.slow
def test_fitted_detector_holds_its_false_alarm_rate_on_other_machines(monkeypatch):
    rng, statistics, units = np.random.default_rng(0), {}, []
    for machine in range(24):
        values = sample_statistics(rng, 20, machine, rng.uniform(0.5, 2))
        statistics |= {(machine, n): np.stack([row, row]) for n, row in enumerate(values)}
        units.append(Unit(f"type {machine % 3}", "", [(machine, n) for n in range(20)], []))
    monkeypatch.setattr("detector_fitting.load_statistics", statistics.__getitem__)
    monkeypatch.setattr("detector_fitting.JITTER_PROBABILITY", 0)
    detector, scores = fit_detector(units), []
    for machine in range(100, 300):
        windows = detector.embed_windows(sample_statistics(rng, 18, machine, rng.uniform(0.5, 2)))
        normal, _ = detector.remove_outliers(NormalModel(windows[:8], np.arange(8)))
        scores += detector.score_windows(normal, windows[8:]).tolist()
    for rate in 0.2, 0.05:
        assert np.mean(np.array(scores) > -np.log10(rate)) == pytest.approx(rate, rel=0.4)


@given(st.lists(st.integers(0, 5), min_size=4, max_size=20))
def test_auc_equals_scikit_learn(scores):
    labels = np.arange(len(scores)) % 3 == 0
    assert compute_auc(labels, np.array(scores)) == pytest.approx(roc_auc_score(labels, scores))
