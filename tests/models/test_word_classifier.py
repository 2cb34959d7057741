import numpy as np
import pytest
import torch

from onocap.audio.batch import ClipBatch
from onocap.errors import InputError
from onocap.features.log_mel import LogMel
from onocap.models.base import IGNORE_INDEX
from onocap.models.blstm_ctc import BlstmCtc
from onocap.models.word_classifier import WordClassifier

WORDS = ["p i:", "k o N k o N", "k o N t o N", "t o N k o N"]
TOKENS = [*(f"onomatopoeia:{word}" for word in WORDS), "english:beep", "english:knock knock"]
CLIPS = ClipBatch.pad([[np.ones((1, 8), "f4")]])


def build_model(tokens=TOKENS):
    torch.manual_seed(0)
    return WordClassifier(LogMel(8), ["onomatopoeia", "english"], tokens, 16, 8, 256).eval()


def test_loss_is_cross_entropy_within_each_language():
    model, targets = build_model(), torch.tensor([[[0, 2], [5, IGNORE_INDEX]]])
    japanese, english = model(CLIPS)[0].exp().detach()
    assert [japanese[:4].sum(), english[4:].sum()] == pytest.approx([1, 1])
    loss = model.compute_loss(CLIPS, targets)
    assert loss.item() == pytest.approx(-(japanese[0] * japanese[2] * english[5]).log().item() / 3)
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_predict_prefers_the_word_that_is_close_to_other_probable_words(monkeypatch):
    model = build_model()
    probabilities = torch.tensor([[[0.3, 0.26, 0.22, 0.22, 0, 0]]])
    monkeypatch.setattr(model, "forward", lambda clips: probabilities.log())
    ((best, second),) = model.predict(CLIPS, "onomatopoeia", n_best=2)
    assert (best, second) == ((WORDS[1], pytest.approx(0.26)), (WORDS[0], pytest.approx(0.3)))


def test_new_words_keep_the_odds_of_the_parents_words():
    parent, model = build_model(), build_model([*TOKENS, "onomatopoeia:w a N"])
    torch.nn.init.normal_(parent.subword_embeddings.weight)
    model.load_parent_weights(parent)
    torch.testing.assert_close(model(CLIPS)[0, 0, :4].log_softmax(0), parent(CLIPS)[0, 0, :4])


def test_english_needs_labels_and_a_model_that_supports_it():
    with pytest.raises(InputError, match="no english labels"):
        build_model(TOKENS[:4])
    with pytest.raises(InputError, match="needs model=word_classifier"):
        BlstmCtc(LogMel(8), ["english"], ["beep"])
