"""Fit the anomaly detector and the margins of an `encoder=contrast` model.

    python scripts/calibrate_model.py MODEL MACHINES.csv EVENTS.csv --out DIR

MACHINES.csv has the columns audio, machine, unit, label and optionally corpus; EVENTS.csv has
audio and split. The margins give normal pairs a fixed false-alarm rate, and maximize the accuracy
on the changes of `probes.py`.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch
from detector_fitting import fit_detector, load_statistics
from machine_units import Unit, group_by_type, read_events, read_units
from probes import PROBE_TYPES, sample_probes

from onocap.audio.batch import ClipBatch
from onocap.cli.console import report_errors
from onocap.component import build_from_config
from onocap.inference.reference_model import CLASSIFIER_FALSE_ALARM_RATE
from onocap.models.change_classifier import ChangeClassifier, compute_log_probs
from onocap.models.files import load_model, save_model
from onocap.storage import read_json
from onocap.text.templates import CHANGES, REVERSED

PROBE_COUNT, NORMAL_PAIR_COUNT = 720, 2400
MIN_TYPE_SIZE = 20  # normal recordings
MARGIN_STEPS = np.arange(0, 8.1, 0.5)
MARGIN_PENALTY = 0.0002  # of accuracy per unit of a margin, since the probes lack most changes
KINDS = ("appeared", "louder", "higher", "faster", "changed")


def calibrate_model(
    model: ChangeClassifier, units: Sequence[Unit], events: Sequence[np.ndarray]
) -> ChangeClassifier:
    uncalibrated = {"margins": {}, "temperature": 1.0, "secondary_margin": 0.0, "detector": None}
    model = rebuild_model(model, uncalibrated)
    logits, labels = _classify_samples(model, units, events)
    margins, secondary_margin = fit_margins(logits, labels)
    table = {
        n: dict(zip(KINDS, row.tolist(), strict=True))
        for n, row in zip(model.target_names, margins, strict=True)
    }
    temperature = fit_temperature(logits - _expand_margins(margins), labels)
    settings = {"margins": table, "temperature": temperature}
    settings["secondary_margin"] = round(secondary_margin / temperature, 3)
    detector = fit_detector(units)
    model = rebuild_model(model, settings | {"detector": detector.get_config()})
    model.get_submodule("detector").load_state_dict(detector.state_dict())
    return model


def rebuild_model(model: ChangeClassifier, settings: dict) -> ChangeClassifier:
    rebuilt = build_from_config(model.get_config() | settings)
    rebuilt.load_state_dict(model.state_dict(), strict=False)  # the detector may differ
    return rebuilt.eval()


def fit_margins(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return margins [targets, KINDS] and the secondary margin, by coordinate ascent.

    `labels` [N, targets] indexes `CHANGES`, with `len(CHANGES)` for no change.
    """
    is_normal = (labels == len(CHANGES)).all(axis=1)

    def evaluate_margins(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins = values[:-1].reshape(-1, len(KINDS))
        maxima = (logits[is_normal] - _expand_margins(margins)).max(axis=(1, 2))
        margins = margins + np.quantile(maxima, 1 - CLASSIFIER_FALSE_ALARM_RATE)
        shifted = logits[~is_normal] - _expand_margins(margins)
        by_target = shifted.max(axis=2)
        by_target -= values[-1] * (by_target < by_target.max(axis=1, keepdims=True))
        predictions = np.where(by_target > 0, shifted.argmax(axis=2), len(CHANGES))
        accuracy = (predictions == labels[~is_normal]).all(axis=1).mean()
        return accuracy - MARGIN_PENALTY * (margins.clip(0).sum() + 5 * values[-1]), margins.round(
            2
        )

    values = np.zeros(logits.shape[1] * len(KINDS) + 1)
    for _, index in product(range(3), range(len(values))):
        trials = [np.where(np.arange(len(values)) == index, step, values) for step in MARGIN_STEPS]
        values = max(trials, key=lambda trial: evaluate_margins(trial)[0])
    return evaluate_margins(values)[1], float(values[-1])


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the temperature that minimizes the cross entropy of the true changes."""

    def compute_loss(temperature: float) -> float:
        log_probs = compute_log_probs(torch.tensor(logits) / temperature).numpy()
        return -float(np.take_along_axis(log_probs, labels[..., None], axis=2).mean())

    return min(np.arange(0.5, 4, 0.25).tolist(), key=compute_loss)


def _expand_margins(margins: np.ndarray) -> np.ndarray:
    return margins[:, [KINDS.index(c if c in KINDS else REVERSED[c]) for c in CHANGES]]


def _classify_samples(
    model: ChangeClassifier, units: Sequence[Unit], events: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return logits and labels of probes and of normal pairs. Large types are sampled more."""
    rng, types = np.random.default_rng(0), list(group_by_type(units).values())
    sizes = np.array([sum(len(unit.normal) for unit in group) for group in types])
    # The few, repeated pairs of a very small type would decide the false-alarm quantile.
    weights = np.sqrt(sizes.clip(max=100)) * (sizes >= min(MIN_TYPE_SIZE, sizes.max()))
    pairs, labels = [], []
    for group, weight in zip(types, weights / weights.sum(), strict=True):
        count = round(weight * PROBE_COUNT / len(PROBE_TYPES))
        for _, probe in sample_probes(rng, group, events, PROBE_TYPES * count):
            pairs.append([model.frontend.extract(clip) for clip in probe[:2]])
            labels.append(dict(probe.labels))
        for index in rng.integers(len(group), size=round(weight * NORMAL_PAIR_COUNT)):
            paths = rng.choice(np.array(group[index].normal[:18]), 2, replace=False)
            pairs.append([load_statistics(path)[:1] for path in paths])
            labels.append({})
    with torch.inference_mode():
        logits = model(ClipBatch.pad(pairs)).logits.numpy()
    indices = [
        [(*CHANGES, None).index(label.get(n)) for n in model.target_names] for label in labels
    ]
    return logits, np.array(indices)


@click.command(help=__doc__)
@click.argument("model", type=Path)
@click.argument("machines", type=Path)
@click.argument("events", type=Path)
@click.option("--out", required=True, type=Path, help="The directory of the calibrated model.")
def main(model: Path, machines: Path, events: Path, out: Path) -> None:
    classifier = load_model(model)
    if not isinstance(classifier, ChangeClassifier):
        raise click.UsageError(f"{model}: expected a model of encoder=contrast")
    metadata = read_json(next(model.glob("**/model.json")))
    calibrated = calibrate_model(classifier, read_units(machines), read_events(events, "train"))
    save_model(calibrated, out, metadata["trained_on"])


if __name__ == "__main__":
    with report_errors():
        main()
