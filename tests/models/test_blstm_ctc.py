from collections import Counter
from itertools import groupby, product

import pytest
import torch
from model_helpers import (
    EVENT_LENGTHS,
    WORD_LABELS,
    assert_same_gradients,
    build_blstm,
    encode_labels,
    make_clips,
    make_features,
    overfit,
)
from stock import StockBlstmCtc

from onocap.audio.batch import ClipBatch
from onocap.models.decoding import ctc


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("lengths", [[(9,)] * 4, EVENT_LENGTHS])
def test_loss_and_gradients_equal_stock_lstm(lengths, bfloat16):
    clips = make_clips(lengths, 8)
    assert_same_gradients(build_blstm(), build_blstm(StockBlstmCtc), clips, WORD_LABELS, bfloat16)


def test_papers_initial_scale_has_gradients_in_bfloat16():
    model = build_blstm(initial_scale=0.001)
    assert max(p.abs().max() for p in model.parameters()) <= 0.001
    with torch.autocast("cpu"):
        loss = model.compute_loss(make_clips(EVENT_LENGTHS, 8), encode_labels(model, WORD_LABELS))
    loss.backward()
    assert all(p.grad.abs().max() > 0 for p in model.parameters())


@pytest.mark.parametrize(("name", "learns"), [("initial_scale", False), ("output_scale", True)])
def test_first_layer_gradient_exceeds_adam_epsilon_only_with_output_scale(name, learns):
    model = build_blstm(**{name: 0.001})
    assert model.output.weight.abs().max() <= 0.001
    model.compute_loss(make_clips(EVENT_LENGTHS, 8), encode_labels(model, WORD_LABELS)).backward()
    assert bool(model.blstm.weight_ih_l0.grad.abs().mean() > 1e-8) == learns


def test_outputs_do_not_depend_on_padding_or_batch():
    model, items = build_blstm(), make_features(EVENT_LENGTHS, 8)
    for log_probs, item in zip(model(ClipBatch.pad(items)), items, strict=True):
        torch.testing.assert_close(log_probs[: len(item[0])], model(ClipBatch.pad([item]))[0])


def test_blstm_overfits_tiny_batch():
    clips, labels = make_clips(EVENT_LENGTHS, 8), [{"w": item["w"][:1]} for item in WORD_LABELS]
    model = overfit(build_blstm(), clips, labels, 0.02, 120)
    assert [best.text for (best,) in model.predict(clips, "w")] == [i["w"][0] for i in labels]


def test_prefix_search_and_likelihoods_equal_sum_over_alignments():
    log_probs, expected = torch.randn(5, 3).log_softmax(1), Counter()
    for path in product(range(3), repeat=5):
        word = tuple(symbol for symbol, _ in groupby(path) if symbol)
        expected[word] += log_probs[range(5), path].sum().exp().item()
    words = ctc.prefix_search(log_probs, beam_size=100)[: len(expected)]
    assert words == [word for word, _ in expected.most_common()]
    padded = torch.tensor([[[*word, *[-1] * (5 - len(word))] for word in words]])
    actual = ctc.compute_log_likelihoods(log_probs[None], torch.tensor([5]), padded)[0].exp()
    assert actual.tolist() == pytest.approx([expected[word] for word in words], rel=1e-4)
    for word in product([1, 2], repeat=4):
        assert (ctc.count_required_frames(word) <= 5) == (word in expected)
