import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from onocap.component import build_from_config
from onocap.errors import InputError
from onocap.features.log_mel import LogMel
from onocap.inference.predict import predict
from onocap.models.files import load_model, save_model
from onocap.models.mbr_transcriber import MbrTranscriber
from onocap.text.phonotactics import is_well_formed

PHONEMES = ["N", "a", "k", "o", "t"]


def test_predict_can_return_a_word_that_is_not_a_reference(tmp_path):
    references = ["t o N k o N k o N", "k o N t o N k o N", "k o N k o N t o N"]
    embeddings = np.eye(8, dtype="f4")[:, None]
    train = [(embeddings[0], [word]) for word in references] + [(embeddings[1], ["k a", "t a"])] * 3
    model = MbrTranscriber(LogMel(8), ["w"], PHONEMES)
    model.fit_normalization(clip for clip, _ in train)
    model.fit_parameters(train, [])
    save_model(model, tmp_path, "a test")
    first, second = predict(load_model(tmp_path), [[embeddings[0]], [embeddings[1]]], "w", n_best=5)
    assert first[0].text == "k o N k o N k o N"
    assert all(Levenshtein.distance(first[0].text.split(), w.split()) == 1 for w in references)
    assert second[0].text in ("k a", "t a")
    assert all(is_well_formed(hypothesis.text.split()) for hypothesis in first + second)
    assert 0 < sum(hypothesis.probability for hypothesis in first) <= 1


@pytest.mark.parametrize("name", ["neighbours", "softmin_temperature"])
def test_build_from_config_rejects_zero(name):
    config = MbrTranscriber(LogMel(8), ["w"], PHONEMES).get_config()
    with pytest.raises(InputError, match=f"{name}=0"):
        build_from_config(config | {name: 0})
