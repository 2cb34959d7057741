import pytest
import torch
from helpers import make_impulse, make_pulse_train, make_tone, make_white_noise
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from onocap.audio.batch import ClipBatch
from onocap.features.spectral_statistics import StatisticsFrontend
from onocap.models.base import IGNORE_INDEX
from onocap.models.change_classifier import OUTCOMES, ChangeClassifier, compute_log_probs
from onocap.models.encoders.difference_encoder import DifferenceEncoder
from onocap.text.caption_parser import parse_change_labels
from onocap.text.targets import Target
from onocap.text.templates import CATEGORIES, CHANGES, NO_CHANGE, REVERSED

SHORT = make_white_noise(0, 2) + make_tone(300, 2)
LONG = make_white_noise(1, 27) + make_impulse(20, 27)


def build_classifier(captions=(), target_names=CATEGORIES, **options):
    torch.manual_seed(0)
    vocabulary = ChangeClassifier.build_vocabulary(Target(target_names[0], c) for c in captions)
    options = {"word_weight": 1, "heads": 2, "feed_forward": 16} | vocabulary | options
    model = ChangeClassifier(StatisticsFrontend(), DifferenceEncoder(16), target_names, **options)
    return model.eval()


def make_batch(*pairs):
    return ClipBatch.pad([[StatisticsFrontend().extract(clip) for clip in pair] for pair in pairs])


def encode_batch(model, items):
    """Return padded targets [B, K, L] for items that map a category to its captions."""
    encoded = [
        model.encode_targets([Target(name, text) for name in item for text in item[name]])
        for item in items
    ]
    length = max(len(row) for rows in encoded for row in rows)
    targets = torch.full((len(items), max(map(len, encoded)), length), IGNORE_INDEX)
    for padded, rows in zip(targets, encoded, strict=True):
        for index, row in enumerate(rows):
            padded[index, : len(row)] = torch.tensor(row)
    return targets


@pytest.mark.parametrize(
    "pair", [(SHORT, make_white_noise(2, 3)), (SHORT, LONG), (LONG, make_white_noise(3, 16))]
)
def test_forward_reverses_every_change_for_swapped_clips(pair):
    forward, backward = build_classifier()(make_batch(pair, pair[::-1])).logits
    reversed_indices = [CHANGES.index(REVERSED[change]) for change in CHANGES]
    torch.testing.assert_close(forward, backward[:, reversed_indices])
    assert not torch.allclose(forward, backward)


def test_forward_is_invariant_to_common_gain_and_batch_composition():
    model, pair = build_classifier(), (SHORT, make_white_noise(2, 3))
    single = model(make_batch(pair))
    batched = model(make_batch((LONG, SHORT), pair, [clip / 8 for clip in pair]))
    torch.testing.assert_close(batched.logits[1], single.logits[0])
    torch.testing.assert_close(batched.distances[1], single.distances[0])
    torch.testing.assert_close(batched.logits[2], single.logits[0], atol=0.02, rtol=0)


def test_forward_predicts_no_change_for_identical_clips():
    output = build_classifier()(make_batch((SHORT, SHORT), (LONG, LONG)))
    assert compute_log_probs(output.logits)[..., -1].exp().min() > 0.999
    assert output.distances.tolist() == [0, 0]


def test_predict_returns_one_caption_per_outcome():
    captions = ['A "kon" sound appeared.', "It got louder and higher.", "「ガガ」が消えた。"]
    clips = make_batch((SHORT, make_white_noise(2)))
    (hypotheses,) = build_classifier(captions).predict(clips, "periodic", n_best=10)
    changes = [label.change for h in hypotheses for label in parse_change_labels(h.text)]
    assert sorted(changes) == sorted([*CHANGES, "none"])
    assert sum(h.probability for h in hypotheses) == pytest.approx(1)


def test_training_fits_changes_words_and_templates():
    noise = make_white_noise(5, 2)
    examples = {
        'There is a new "buun" noise.': (noise, SHORT),
        "ブーンという音がピーという音に変わった。": (
            SHORT,
            make_white_noise(6, 2) + make_tone(900, 2),
        ),
        'The "kachikachi" sound disappeared.': (
            noise + make_pulse_train(4, 2),
            make_white_noise(7, 2),
        ),
        NO_CHANGE: (noise, make_white_noise(8, 2)),
    }
    model, clips = (
        build_classifier(examples, ["stationary"]).train(),
        make_batch(*examples.values()),
    )
    targets = encode_batch(model, [{"stationary": [caption]} for caption in examples])
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(100):
        optimizer.zero_grad()
        model.compute_loss(clips, targets).backward()
        optimizer.step()
    assert [best.text for (best,) in model.eval().predict(clips, "stationary")] == list(examples)
    assert not model.supports_target(Target("stationary", "A lovely day."), 1)


def compute_word_loss(model, output, item, name, change, word, clip):
    """Return the loss of a `word` whose sound is in `clip`, "before" or "after"."""
    embeddings = output.pair_embeddings[
        output.best_window_indices[item, name, CHANGES.index(change)]
    ]
    if clip == "before":
        embeddings, change = embeddings.flip(0), REVERSED[change]
    embedding = embeddings.flatten() + model.change_embedding[name, CHANGES.index(change)]
    phonemes = torch.tensor([model.phoneme_decoder.encode_word(word.split())])
    return model.phoneme_decoder.compute_loss(embedding[None], phonemes)


# By caption: its changes, its template, and its words with the clip that contains each.
ANNOTATED_CAPTIONS = {
    NO_CHANGE: (["none"], NO_CHANGE, []),
    'A "kon" sound appeared.': (["appeared"], 'A "WORD" sound appeared.', [("k o N", "after")]),
    'There is a new "ga" noise.': (
        ["appeared"],
        'There is a new "WORD" noise.',
        [("g a", "after")],
    ),
    'The "kako" sound disappeared.': (
        ["disappeared"],
        'The "WORD" sound disappeared.',
        [("k a k o", "before")],
    ),
    'The "gon" sound changed to a "kagaga" sound.': (
        ["changed"],
        'The "WORD" sound changed to a "WORD" sound.',
        [("g o N", "before"), ("k a g a g a", "after")],
    ),
    "It got louder and higher.": (["louder", "higher"], None, []),
    "It got slower.": (["slower"], "It got slower.", []),
}


@pytest.mark.parametrize("after", [make_white_noise(2, 3), LONG], ids=["1_window", "3_windows"])
def test_compute_loss_equals_sum_over_captions(after):
    captions = list(ANNOTATED_CAPTIONS)
    items = [
        {"stationary": captions[1:3], "periodic": captions[4:]},
        {"stationary": captions[:1], "periodic": captions[3:4]},
        {"stationary": captions[4:5], "periodic": captions[5:6]},
    ]
    model = build_classifier(captions, CATEGORIES[:2], word_weight=0.3)
    torch.nn.init.normal_(model.template_logits)
    clips = make_batch((SHORT, after), (after, SHORT), (after, make_white_noise(4)))
    output, expected = model(clips), 0
    for item, references in enumerate(items):
        for name, texts in enumerate(references.values()):
            log_probs = compute_log_probs(output.logits[item, name])
            for changes, template, words in map(ANNOTATED_CAPTIONS.get, texts):
                outcomes = list(map(OUTCOMES.index, changes))
                expected -= log_probs[outcomes].mean() / len(texts)
                for word in words:
                    expected += 0.3 * compute_word_loss(model, output, item, name, *changes, *word)
                if template:
                    logits, mask = (
                        model.template_logits[name],
                        model.template_mask[name, outcomes[0]],
                    )
                    expected += 0.3 * (
                        logits[mask].logsumexp(0) - logits[model.templates.index(template)]
                    )
    losses = model.compute_loss(clips, encode_batch(model, items)), expected / len(items)
    torch.testing.assert_close(*losses)
    gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in losses]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-5)


def test_compute_loss_gives_every_parameter_a_gradient_without_words():
    model = build_classifier(target_names=["periodic"]).train()
    targets = encode_batch(model, [{"periodic": [NO_CHANGE]}])
    model.compute_loss(make_batch((SHORT, LONG)), targets).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())  # DDP requires it


class RejectTransfers(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs, result)))
        assert len({tensor.device for tensor in tensors}) <= 1, function
        return result


def test_compute_loss_needs_no_transfer_or_sync_for_single_windows(monkeypatch):
    """The meta device has no data, so it raises an error where CUDA would synchronize."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)  # it rejects "meta"
    caption, device = 'A "kon" sound appeared.', torch.device("meta")
    model = build_classifier([caption]).train().to(device)
    clips = make_batch((SHORT, make_white_noise(2))).to(device)
    targets = encode_batch(model, [{"periodic": [caption]}]).to(device)
    assert model.supports_cuda_graph(clips, targets)
    model.compute_loss(clips, targets)  # a warm-up step fills caches, as it does before a capture
    with RejectTransfers():
        model.compute_loss(clips, targets).backward()


def test_calibration_is_symmetric_and_does_not_affect_the_loss():
    uncalibrated = build_classifier()
    calibrated = build_classifier(margins={"periodic": {"slower": 3}}, temperature=2)
    clips = make_batch((SHORT, LONG))
    targets = encode_batch(calibrated, [dict.fromkeys(CATEGORIES, (NO_CHANGE,))])
    expected = uncalibrated(clips).logits / 2
    expected[0, 1, [CHANGES.index("faster"), CHANGES.index("slower")]] -= 1.5
    torch.testing.assert_close(calibrated(clips).logits, expected)
    losses = (model.compute_loss(clips, targets) for model in (uncalibrated, calibrated))
    torch.testing.assert_close(*losses)
