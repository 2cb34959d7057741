import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from model_helpers import ENCODERS, build_captioner, make_features
from training_helpers import make_dataset

from onocap.audio.batch import ClipBatch
from onocap.models.base import IGNORE_INDEX
from onocap.training.batch_loader import BatchLoader, round_up_size


def make_loader(lengths, batch_size, **options):
    """Item n has the targets [n], [n, n], ..., one to three of them."""
    features = make_features(lengths, 3)
    targets = [[[n] * size for size in range(1, 2 + n % 3)] for n in range(len(lengths))]
    cache, examples = make_dataset(features, targets)
    return BatchLoader(examples, cache, batch_size, **options), features, targets


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=7),
    st.integers(1, 4),
    st.none() | st.integers(1, 9),
)
def test_batches_equal_padded_items(lengths, batch_size, max_frames):
    loader, features, targets = make_loader(lengths, batch_size, max_frames=max_frames, seed=0)
    seen = []
    for clips, padded_targets in loader:
        indices = padded_targets[:, 0, 0].tolist()
        expected = ClipBatch.pad(
            [[c[:max_frames].astype("f2") for c in features[n]] for n in indices]
        )
        torch.testing.assert_close(clips.features, expected.features, rtol=0, atol=0)
        torch.testing.assert_close(
            (clips.lengths, clips.mask), (expected.lengths, expected.valid())
        )
        for index, rows in zip(indices, padded_targets, strict=True):
            unpadded = [row[row != IGNORE_INDEX].tolist() for row in rows]
            assert list(filter(None, unpadded)) == targets[index]
        seen += indices
    assert sorted(seen) == list(range(len(lengths)))


def test_order_depends_on_seed_and_epoch_and_is_sharded_by_rank():
    def get_order(**options):
        loader, *_ = make_loader([(n + 1,) for n in range(11)], 2, **options)
        return [batch.targets[:, 0, 0].tolist() for batch in loader]

    order = get_order(seed=0)
    assert all(max(batch) - min(batch) <= 1 for batch in order)  # similar lengths share a batch
    assert order == get_order(seed=0) != get_order(seed=0, epoch=1) != get_order(seed=1, epoch=1)
    shards = [get_order(seed=0, rank=rank, world_size=2) for rank in (0, 1)]
    assert shards == [order[::2], order[1::2]]


def test_time_shift_rotates_each_clip_independently_within_its_length():
    loader, features, _ = make_loader([(5, 8)], 1, seed=0, random_time_shift=True)
    shifts = set()
    for loader.epoch in range(400):
        ((clips, _),) = loader
        assert not clips.features[0, 0, 5:].any()
        shifts.add(
            tuple(
                shift
                for actual, clip in zip(clips.features[0].numpy(), features[0], strict=True)
                for shift in range(len(clip))
                if np.array_equal(actual[: len(clip)], np.roll(clip.astype("f2"), shift, axis=0))
            )
        )
    assert shifts == {(first, second) for first in range(5) for second in range(8)}


@pytest.mark.parametrize("limit", [1, 14, 313, 28_000])
def test_round_up_size_gives_few_sizes_with_bounded_padding(limit):
    sizes = {size: round_up_size(size, limit) for size in range(1, limit + 1)}
    assert all(
        size <= padded <= min(limit, max(size, 32) * 4 / 3 + 2) for size, padded in sizes.items()
    )
    assert len(set(sizes.values())) <= 1 + max(np.log(limit / 32) / np.log(4 / 3), 0)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_step_on_another_device_reads_no_value_on_the_host(encoder):
    """A meta tensor has no values, so any host sync or misplaced tensor would raise."""
    model, device = build_captioner(encoder).to("meta"), torch.device("meta")
    lengths = np.random.default_rng(0).integers(1, 100, (40, 2))
    features = make_features(lengths, model.frontend.size)
    cache, examples = make_dataset(features, [[[1, *[3] * (n % 5), 0]] for n in range(40)])
    frames = torch.from_numpy(cache.frames).to(device)
    batches = list(BatchLoader(examples, cache, 4, None, 0, True, device=device, frames=frames))
    assert len({(b.clips.features.shape, b.targets.shape) for b in batches}) <= 4
    model.compute_loss(*batches[0]).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
