from unittest.mock import Mock

import pytest

from onocap.metrics import cache
from onocap.metrics.cache import compute_cached


@pytest.fixture
def compute():
    return Mock(side_effect=lambda inputs: [value * 111_111 for value in inputs])


def get_computed_inputs(compute):
    return [value for call in compute.call_args_list for value in call.args[0]]


def test_compute_cached_computes_an_input_once_per_settings(compute):
    assert compute_cached("v1", [1, 2, 1], compute) == {1: 111_111, 2: 222_222}
    assert compute_cached("v1", [2, 3], compute) == {2: 222_222, 3: 333_333}
    compute_cached("v2", [1], compute)
    assert get_computed_inputs(compute) == [1, 2, 3, 1]


def test_compute_cached_recomputes_after_a_version_change(compute, monkeypatch):
    compute_cached("v1", [1], compute)
    monkeypatch.setattr(cache, "CACHE_VERSION", cache.CACHE_VERSION + 1)
    compute_cached("v1", [1], compute)
    assert get_computed_inputs(compute) == [1, 1]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data.replace(b"111111", b"111112"),
        lambda data: data[:5000],
        lambda data: b"not a database" * 100,
    ],
)
def test_compute_cached_recovers_from_a_corrupt_database(compute, cache_directory, corrupt):
    compute_cached("v1", [1], compute)
    path = cache_directory / "scores" / "results.sqlite"
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        assert compute_cached("v1", [1], compute) == {1: 111_111}
    assert get_computed_inputs(compute) == [1, 1]


def test_compute_cached_ignores_an_unwritable_cache(compute, cache_directory):
    (cache_directory / "scores").touch()
    assert compute_cached("v1", [1], compute) == {1: 111_111}
