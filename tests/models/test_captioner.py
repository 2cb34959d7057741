from itertools import product

import numpy as np
import pytest
import torch
from model_helpers import (
    CAPTION_LABELS,
    CAPTIONS,
    ENCODERS,
    PAIR_LENGTHS,
    assert_same_gradients,
    build_captioner,
    encode_labels,
    make_clips,
    make_features,
    overfit,
)
from stock import StockCaptioner, build_uncached_decoder

from onocap.audio.batch import ClipBatch
from onocap.experiments.config import build_training_config, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.models.decoding.beam_search import beam_search
from onocap.models.encoders import spaattn, stem
from onocap.models.layers import pointwise


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    ("encoder", "lengths"),
    [
        ("spaattn", [(9, 9)] * 4),
        ("spaattn_conv", [(19, 19)] * 4),
        ("traenc", [(9, 9)] * 4),
        ("traenc", PAIR_LENGTHS),
        ("traenc_conv", PAIR_LENGTHS),
    ],
)
def test_loss_and_gradients_equal_stock_layers(encoder, lengths, bfloat16, monkeypatch):
    monkeypatch.setattr(pointwise, "CPU_CHUNK_ROWS", 7)
    monkeypatch.setattr(spaattn, "CPU_CHUNK_PIXELS", 220)
    model, stock = build_captioner(encoder), build_captioner(encoder, cls=StockCaptioner)
    for layer in model.decoder.layers:  # these start at zero, which would hide an error
        torch.nn.init.normal_(layer.multihead_attn.in_proj_bias)
    labels = [*CAPTION_LABELS[:3], {"a": CAPTIONS}]
    assert_same_gradients(model, stock, make_clips(lengths, 8), labels, bfloat16)


def test_loss_is_mean_negative_log_probability_of_caption_tokens():
    model, clips = build_captioner("spaattn"), make_clips([(9, 9)], 8)
    log_probs = []
    for tokens in [1, 3, 5, 0], [2, 4, 0]:  # <a> up up <end>, and <b> down <end>
        logits = model.compute_logits(torch.tensor([tokens[:-1]]), model.encode(clips))[0]
        log_probs += logits.log_softmax(1)[range(len(tokens) - 1), tokens[1:]].tolist()
    loss = model.compute_loss(clips, encode_labels(model, [{"a": ["up up"], "b": ["down"]}]))
    assert loss.item() == pytest.approx(-np.mean(log_probs), rel=1e-5)


@pytest.mark.parametrize(("encoder", "join"), list(product(ENCODERS, ["time", "features"])))
def test_logits_do_not_depend_on_padding_or_batch(encoder, join):
    model = build_captioner(encoder, join).eval()
    model.mean.normal_()
    items, tokens = make_features(PAIR_LENGTHS, model.frontend.size), torch.tensor([[1, 3, 5, 6]])
    clips = ClipBatch.pad(items)
    clips.features = torch.nn.functional.pad(clips.features, (0, 0, 0, 7))
    batched = model.compute_logits(tokens.expand(4, -1), model.encode(clips))
    for logits, item in zip(batched, items, strict=True):
        expected = model.compute_logits(tokens, model.encode(ClipBatch.pad([item])))[0]
        torch.testing.assert_close(logits, expected)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_encoder_overfits_tiny_batch(encoder):
    model = build_captioner(encoder)
    clips = make_clips(PAIR_LENGTHS, model.frontend.size)
    overfit(model, clips, CAPTION_LABELS, 0.005, 150)
    for model.beam_size, name in product([1, 3], "ab"):
        captions = [best.text for (best,) in model.predict(clips, name)]
        assert captions == [labels[name][0] for labels in CAPTION_LABELS]


@pytest.mark.parametrize("encoder", ["spaattn", "spaattn_conv"])
def test_attention_maps_have_shape_of_each_spectrogram(encoder):
    with torch.no_grad():
        heatmaps = build_captioner(encoder).get_heatmaps(make_clips([(9, 22)], 8))
    assert [heatmap.values.shape for heatmap in heatmaps] == [(9, 8), (22, 8)]
    assert all(0 < h.values.min() < h.values.max() < 1 for h in heatmaps)


def test_decompose_separates_periodic_from_sporadic_transients():
    log_mels = torch.full((320, 2), 0.5)
    log_mels[3::16] += 2  # two ticks a second, in both bands
    log_mels[100, 1] += 3  # one knock
    level, transients, sporadic = stem.decompose(log_mels, None).unbind(2)
    assert torch.equal(level, log_mels)
    torch.testing.assert_close(transients, (log_mels - 0.5) * stem.TRANSIENT_GAIN)
    assert sporadic.nonzero().tolist() == [[100, 1]]


def run_search(model, clips, beam_size, max_tokens, **options):
    options |= {"start": 1, "end": 0, "forbidden": [1, 2], "max_tokens": max_tokens}
    return beam_search(model.decoder, model.eval().encode(clips), beam_size=beam_size, **options)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_kv_cache_equals_uncached_stock_layers(beam_size):
    model, clips = build_captioner("traenc"), make_clips(PAIR_LENGTHS, 8)
    cached = run_search(model, clips, beam_size, 6)
    model.decoder.forward = build_uncached_decoder(model)
    torch.testing.assert_close(cached, run_search(model, clips, beam_size, 6))


@pytest.mark.parametrize("length_penalty", [0, 1.5])
def test_wide_beam_equals_exhaustive_search(length_penalty):
    model, clips, words = build_captioner("spaattn").eval(), make_clips([(4, 4)], 8), [3, 4, 5, 6]
    log_probs, ranks = [], []
    for caption in [(0,), *product(words, [0]), *product(words, words, [0, *words])]:
        logits = model.compute_logits(torch.tensor([[1, *caption[:-1]]]), model.encode(clips))[0]
        log_probs.append(logits.log_softmax(1)[range(len(caption)), caption].sum())
        ranks.append(log_probs[-1] / len(caption) ** length_penalty)
    expected = torch.stack(log_probs)[torch.stack(ranks).topk(30).indices]
    _, (actual,) = run_search(model, clips, 30, 3, length_penalty=length_penalty)
    torch.testing.assert_close(actual, expected)


def test_label_smoothing_mixes_in_a_uniform_target_in_training_only():
    model, clips = build_captioner("spaattn"), make_clips([(4, 4)], 8)
    model.label_smoothing, targets = 0.2, torch.tensor([[[1, 3, 6, 0, -100]]])
    log_probs = model.compute_logits(targets[0, :, :3], model.encode(clips))[0].log_softmax(dim=1)
    plain = -log_probs[range(3), [3, 6, 0]].mean()
    smoothed = 0.8 * plain - 0.2 * log_probs.mean()
    torch.testing.assert_close(model.compute_loss(clips, targets), smoothed)
    torch.testing.assert_close(model.eval().compute_loss(clips, targets), plain)


def test_dropout_has_requested_probability_and_preserves_mean():
    output = pointwise.dropout(torch.ones(333, 301), 0.1)
    assert (output == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert output.mean() == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize(
    ("overrides", "vocabulary_size", "millions"),
    [
        (["encoder=spaattn"], 214, 0.9),
        (["encoder=traenc"], 863, 10.8),
        (["encoder=panns_traenc", "encoder.weights=random"], 214, 82.6),
    ],
)
def test_parameter_counts_equal_papers(overrides, vocabulary_size, millions):
    config = resolve_config(compose_config(["experiment=tsubaki2023", *overrides]))
    tokens = list(map(str, range(vocabulary_size)))
    model = build_training_config(config).build_model(target_names=["stationary"], tokens=tokens)
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(millions, abs=0.06)
    assert getattr(model.encoder, "stem", None) is None


def test_digital_silence_is_clamped_to_minimum_z_score():
    model, clips = build_captioner("spaattn"), make_clips([(9, 9)], 8)
    clips.features[:, :, 5:] = -3
    expected = model.encode(clips).values
    clips.features[:, :, 5:] = -100
    torch.testing.assert_close(model.encode(clips).values, expected)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("encoder=spaattn", (256, 7000, 2000)),
        ("encoder=spaattn category=all", (256, 24_000, 7500)),
        ("encoder=traenc", (256, 24_000, 7500)),
        ("encoder=spaattn encoder.stem=linear", (2048, 5000, 4000)),
        ("encoder=traenc encoder.stem=linear", (2048, 5000, 4000)),
        ("encoder=panns_traenc", (2048, 5000, 4000)),
    ],
)
def test_only_the_conv_stem_changes_the_default_recipe(overrides, expected):
    config = resolve_config(compose_config(overrides.split()))
    assert (config.model.feed_forward, config.data.size, config.schedule.steps) == expected
