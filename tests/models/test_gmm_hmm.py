from itertools import product

import numpy as np
import pytest

from onocap.component import build_from_config
from onocap.errors import InputError
from onocap.features.log_mel import LogMel
from onocap.inference.predict import predict
from onocap.models.decoding.viterbi import BATCH_SIZE, StateGraph, decode_viterbi
from onocap.models.files import load_model, save_model
from onocap.models.gmm_hmm import GmmHmm
from onocap.text.phonotactics import is_well_formed

PHONEMES = ["N", "a", "k", "o", "t"]


def search_exhaustively(initial, transitions, is_final, emissions):
    """Return the best log score and path, by enumerating all paths."""
    frame_count, state_count = emissions.shape
    paths = np.array(list(product(range(state_count), repeat=frame_count)))
    weights = initial[paths[:, 0]] * transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    with np.errstate(divide="ignore"):
        scores = np.log(weights * is_final[paths[:, -1]])
    scores += emissions[np.arange(frame_count), paths].sum(axis=1)
    return scores.max(), paths[scores.argmax()]


def test_decode_viterbi_equals_exhaustive_search_across_batches():
    rng, problems = np.random.default_rng(0), []
    for state_count, frame_count in rng.integers(1, (5, 7), (2 * BATCH_SIZE + 5, 2)):
        weights = rng.random((state_count + 2, state_count))
        weights *= rng.random(weights.shape) < 0.6
        emissions = rng.normal(size=(frame_count, state_count))
        problems.append((weights[0], weights[2:], weights[1] > 0, emissions))
    paths = list(decode_viterbi((StateGraph(*problem[:3]), problem[3]) for problem in problems))
    for problem, path in zip(problems, paths, strict=True):
        expected_score, expected_states = search_exhaustively(*problem)
        assert path.log_score == pytest.approx(expected_score)
        if np.isfinite(expected_score):
            assert path.states.tolist() == expected_states.tolist()
    assert 0.3 < np.isfinite([path.log_score for path in paths]).mean() < 1


def make_features(word, rng):
    """Return one-hot features of each phoneme plus noise, between two silences."""
    silence = np.zeros((4, 8))
    segments = [
        np.tile(np.eye(8)[[0, 1 + PHONEMES.index(phoneme)]].sum(0), (rng.integers(4, 8), 1))
        for phoneme in word.split()
    ]
    clip = np.concatenate([silence, *segments, silence])
    return (clip + rng.normal(0, 0.1, clip.shape)).astype("f4")


def fit_and_reload(model, train, validation, directory):
    model.fit_normalization(clip for clip, _ in train)
    metadata = model.fit_parameters(train, validation)
    save_model(model, directory, "a test")
    return load_model(directory), metadata


def test_predict_decodes_an_unseen_word(tmp_path):
    rng = np.random.default_rng(0)
    data = [(make_features(w, rng), [w]) for w in ["k a N", "t o", "k o t a", "t a N k o"] * 12]
    model = GmmHmm(LogMel(8), ["w"], PHONEMES, mixtures=2, iterations=4)
    model, metadata = fit_and_reload(model, data[:40], data[40:], tmp_path)
    ((hypothesis,),) = predict(model, [[make_features("t o N k a k a", rng)]], "w")
    assert hypothesis.text == "t o N k a k a"
    assert metadata["history"][-1]["train_loss"] < metadata["history"][0]["train_loss"]
    assert float(model.penalty) == metadata["insertion_penalty"]


def test_predict_returns_well_formed_words_and_none_for_one_frame(tmp_path):
    rng = np.random.default_rng(0)
    data = [(make_features(word, rng), [word]) for word in ["k a N", "t o"] * 5]
    model, _ = fit_and_reload(GmmHmm(LogMel(8), ["w"], PHONEMES, iterations=2), data, [], tmp_path)
    items = [[make_features("N k t a k", rng)], [np.zeros((1, 8), "f4")]]
    ill_formed, single_frame = predict(model, items, "w")
    assert is_well_formed(ill_formed[0].text.split())
    assert single_frame[0].text == ""


@pytest.mark.parametrize(("name", "value"), [("states", 0), ("states", 33), ("mixtures", 0)])
def test_build_from_config_rejects_out_of_range_arguments(name, value):
    config = GmmHmm(LogMel(8), ["w"], PHONEMES).get_config()
    with pytest.raises(InputError, match=f"{name}={value}"):
        build_from_config(config | {name: value})
