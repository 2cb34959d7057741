import numpy as np
import torch
from model_helpers import make_features
from training_helpers import make_dataset

from onocap.training.batch_loader import BatchLoader
from onocap.training.spec_augment import SpecAugment

FILL_VALUES = 100.0 + torch.arange(16)


def test_masks_are_bounded_ranges_that_a_pair_shares():
    cache, examples = make_dataset(make_features([(40, 50)] * 200, 16), [[[0]]] * 200)
    masks = SpecAugment(time_masks=1, frequency_masks=1, max_frequency_fraction=0.25)
    plain = BatchLoader(examples, cache, 200, seed=0)
    loader = BatchLoader(examples, cache, 200, seed=0, spec_augment=masks, fill_values=FILL_VALUES)
    ((original, _),), ((clips, _),) = plain, loader
    is_masked = clips.features != original.features
    assert clips.features[is_masked].equal(FILL_VALUES.expand_as(is_masked)[is_masked])
    assert not is_masked[:, 0, 40:].any()  # the padding stays zero
    assert is_masked[:, 0, :40].equal(is_masked[:, 1, :40])
    frames, bands = is_masked[:, 1].all(dim=2), is_masked[:, 1].all(dim=1)
    assert is_masked[:, 1].equal(frames[:, :, None] | bands[:, None])
    for ranges in frames, bands:
        assert set(ranges.sum(dim=1).tolist()) == {0, 1, 2, 3, 4}
        assert (np.diff(ranges.int(), prepend=0) == 1).sum(axis=1).max() == 1
    assert next(iter(loader)).clips.features.equal(clips.features)
    loader.epoch = plain.epoch = 1
    assert not (next(iter(loader))[0].features != next(iter(plain))[0].features).equal(is_masked)
