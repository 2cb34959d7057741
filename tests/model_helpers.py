"""Tiny models and random batches for the tests of models and training."""

import numpy as np
import torch

from onocap.audio.batch import ClipBatch
from onocap.features.log_mel import LogMel
from onocap.models.base import IGNORE_INDEX
from onocap.models.blstm_ctc import BlstmCtc
from onocap.models.captioner import Captioner
from onocap.models.encoders.panns_traenc import PannsTraEnc
from onocap.models.encoders.spaattn import SpatialAttention
from onocap.models.encoders.traenc import TraEnc
from onocap.text.targets import Target

SMALL = {"layers": 2, "feed_forward": 32, "dropout": 0.0}
ENCODERS = {
    "spaattn": lambda join: SpatialAttention(8, 16, join=join),
    "spaattn_conv": lambda join: SpatialAttention(8, 16, join=join, stem="conv"),
    "traenc": lambda join: TraEnc(8, 16, **SMALL, join=join),
    "traenc_conv": lambda join: TraEnc(8, 16, **SMALL, join=join, stem="conv"),
    "panns_traenc": lambda join: PannsTraEnc(None, 16, **SMALL, join=join),
}
CAPTIONS = ["up up", "down", "up down down", "down up"]
CAPTION_LABELS = [{"a": [CAPTIONS[n]], "b": [CAPTIONS[-1 - n]]} for n in range(4)]
PAIR_LENGTHS = [(9, 9), (5, 70), (35, 3), (1, 17)]
WORD_LABELS = [{"w": ["k a", "k a N"]}, {"w": ["t o t o"]}, {"w": ["a"]}, {"w": ["k o N"]}]
EVENT_LENGTHS = [(7,), (12,), (1,), (12,)]


def build_captioner(encoder, join="time", cls=Captioner):
    frontend = LogMel(8)
    frontend.size = 2048 if encoder == "panns_traenc" else 8
    return cls(
        frontend, ENCODERS[encoder](join), ["a", "b"], ["up", "down", " up", " down"], **SMALL
    )


def build_blstm(cls=BlstmCtc, **options):
    return cls(LogMel(8), ["w"], list("Nakot"), layers=2, cells=24, projection=8, **options)


def make_features(lengths, feature_size, seed=0):
    rng = np.random.default_rng(seed)
    return [[rng.normal(size=(n, feature_size)).astype("f4") for n in item] for item in lengths]


def make_clips(lengths, feature_size, seed=0):
    return ClipBatch.pad(make_features(lengths, feature_size, seed))


def encode_labels(model, labels):
    """Return the padded targets [B, K, L] of items given as {target name: texts}."""
    items = [
        model.encode_targets([Target(name, text) for name in item for text in item[name]])
        for item in labels
    ]
    shape = len(items), max(map(len, items)), max(len(row) for rows in items for row in rows)
    targets = torch.full(shape, IGNORE_INDEX)
    for padded_rows, rows in zip(targets, items, strict=True):
        for padded, row in zip(padded_rows, rows, strict=False):
            padded[: len(row)] = torch.tensor(row)
    return targets


def assert_same_gradients(model, reference, clips, labels, bfloat16=False, device="cpu"):
    """Compare `model` on `device` with `reference` in fp32 on the CPU."""
    reference.load_state_dict(model.state_dict())
    targets = encode_labels(model, labels)
    with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
        loss = model.to(device).compute_loss(clips.to(device), targets.to(device))
    expected = reference.compute_loss(clips, targets)
    loss.backward()
    expected.backward()
    torch.testing.assert_close(loss.cpu(), expected, rtol=0.02 if bfloat16 else 1e-5, atol=0)
    gradients = [[p.grad.cpu() for p in module.parameters()] for module in (model, reference)]
    if bfloat16:
        flat = (torch.cat([gradient.flatten() for gradient in group]) for group in gradients)
        assert torch.cosine_similarity(*flat, dim=0) > 0.99
    else:
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-5)


def overfit(model, clips, labels, learning_rate, step_count):
    targets = encode_labels(model, labels)
    optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    for _ in range(step_count):
        optimizer.zero_grad()
        model.compute_loss(clips, targets).backward()
        optimizer.step()
    return model.eval()
