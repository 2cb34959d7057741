import numpy as np
import pytest
from calibrate_model import KINDS, fit_margins
from dcase_scores import compute_dcase_scores, score_dcase_directory
from direction_check import check_direction
from helpers import make_pulse_train, make_tone, make_white_noise, write_audio
from machine_units import Unit
from screening_trials import ROWS, evaluate_type, summarize_types

import onocap
from onocap.inference.change_measurement import Evidence
from onocap.inference.loading import BUILTIN_MODEL
from onocap.inference.results import Change
from onocap.text.templates import CHANGES


@pytest.mark.parametrize(
    ("label", "old", "new", "evidence"),
    [
        ("stationary louder", 0, make_tone(900, 3), Evidence(band_hz=(850, 950), decibels=9)),
        ("stationary higher", make_tone(600, 3), make_tone(700, 3), Evidence(pitch_hz=(600, 700))),
        (
            "periodic faster",
            make_pulse_train(3, 3),
            make_pulse_train(5, 3),
            Evidence(rate_hz=(3, 5)),
        ),
    ],
)
def test_direction_check_rejects_the_reversed_pair(label, old, new, evidence):
    clips = make_white_noise(0, 3, 0.01) + old, make_white_noise(1, 3, 0.01) + new
    change = Change(*label.split(), "", 1.0, evidence)
    assert check_direction(change, *clips)
    assert not check_direction(change, *clips[::-1])


def test_margins_give_normal_pairs_the_target_false_alarm_rate():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(0, 1, (1200, 3, 9)), np.full((1200, 3), len(CHANGES))
    logits[:200, 1, 0] += 5
    labels[:200, 1] = 0
    margins, _ = fit_margins(logits, labels)
    excess = logits - np.repeat(margins, 2, axis=1)[:, : 2 * len(KINDS) - 1]
    assert (excess[200:].max(axis=(1, 2)) > 0).mean() == pytest.approx(0.01, abs=0.003)
    assert (excess[:200, 1, 0] > 0).mean() > 0.95


def test_dcase_auc_of_a_domain_uses_all_anomalies():
    labels, domains = np.array([0, 0, 1, 1], bool), np.array(["source", "target"] * 2)
    scores = compute_dcase_scores(labels, np.array([0, 2, 1, 3]), domains)
    assert (scores["AUC source"], scores["AUC target"]) == (1, 0.5)


@pytest.mark.slow
def test_trials_and_dcase_scores_on_a_machine_with_an_obvious_fault(tmp_path):
    paths = {}
    for seed, name in enumerate(["train_normal"] * 8 + ["test_normal", "test_anomaly"] * 3):
        waveform = make_white_noise(seed, 3, 0.01) + make_tone(900, 3, 0.02) * ("anomaly" in name)
        path = tmp_path / f"fan/{name.split('_')[0]}/section_00_source_{name}_{seed:04}_x.wav"
        paths.setdefault("anomaly" in name, []).append(write_audio(path, waveform))
    section, _ = score_dcase_directory(tmp_path, BUILTIN_MODEL)
    assert section == {
        "type": "fan",
        "section": "section_00",
        "AUC source": "1.000",
        "pAUC": "1.000",
    }
    unit, model = Unit("fan", "", paths[False], paths[True]), onocap.load_model(BUILTIN_MODEL)
    rows = summarize_types({"fan": evaluate_type(model, [unit], [make_white_noise(0)], 12)})
    values = {row["row"]: float(row["onocap"].split()[0]) for row in rows}
    assert [values[row] for row in ROWS[:6]] == [1, 1, 0, 1, 1, 0]
    assert min(values[row] for row in ROWS[6:]) > 0.8
