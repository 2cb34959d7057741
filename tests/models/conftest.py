import numpy as np
import pytest
import torch

from onocap.audio.batch import ClipBatch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def clips_of():
    """Random features for items whose clips have the given lengths."""

    def make(lengths, bands):
        rng = np.random.default_rng(0)
        items = [[rng.normal(size=(n, bands)).astype("f4") for n in own] for own in lengths]
        return ClipBatch.pad(items), [ClipBatch.pad([item]) for item in items]

    return make


@pytest.fixture
def assert_same_gradients():
    def check(ours, stock, batch, labels, bfloat16=False):
        stock.load_state_dict(ours.state_dict())
        with torch.autocast("cpu", enabled=bfloat16):
            loss = ours.loss(batch, labels)
        expected = stock.loss(batch, labels)
        (loss + expected).backward()
        torch.testing.assert_close(loss, expected, rtol=0.02 if bfloat16 else 1e-5, atol=0)
        gradients = [[p.grad for p in model.parameters()] for model in (ours, stock)]
        if bfloat16:
            flat = (torch.cat([g.flatten() for g in own]) for own in gradients)
            assert torch.cosine_similarity(*flat, dim=0) > 0.99
        else:
            torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-5)

    return check
