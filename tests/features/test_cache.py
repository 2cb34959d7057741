import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from helpers import make_white_noise, write_audio

from onocap.data.items import FileClip
from onocap.errors import InputError
from onocap.features.cache import FeatureCache
from onocap.features.log_mel import LogMel

pytestmark = pytest.mark.usefixtures("feature_cache")


def open_cache(path, frontend=None):
    cache = FeatureCache([FileClip(path)], frontend or LogMel())
    return cache, np.array(cache.get_features([FileClip(path)])[0])


def test_parallel_runs_extract_once(tmp_path):
    path = write_audio(tmp_path / "a.wav", make_white_noise(101))
    spy = patch.object(LogMel, "forward", autospec=True, side_effect=LogMel.forward)
    with spy as forward, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: open_cache(path)[1], range(4)))
    assert forward.call_count == 1
    assert all(np.array_equal(results[0], result) for result in results)


def test_cache_key_depends_on_samples_settings_and_version(tmp_path, monkeypatch):
    path = write_audio(tmp_path / "a.wav", make_white_noise(0))
    _, original = open_cache(path)
    times = path.stat()
    write_audio(path, make_white_noise(0) * 2)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # the same name, size and time
    cache, louder = open_cache(path)
    assert (louder - original).mean() == pytest.approx(6, abs=0.1)
    assert open_cache(path, LogMel(shift_ms=16))[1].shape == (63, 64)
    monkeypatch.setattr("onocap.features.base.FEATURE_VERSION", 99)
    assert open_cache(path)[0].path != cache.path


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [
        (".f16", lambda content: bytes(len(content))),
        (".json", lambda content: bytes(len(content))),
        (".json", lambda content: content.replace(b": 64", b": 32")),
        (".json", lambda content: b"[]"),
    ],
)
def test_corrupt_cache_is_recomputed(tmp_path, suffix, corrupt):
    cache, expected = open_cache(path := write_audio(tmp_path / "a.wav", make_white_noise(0)))
    cache_file = cache.path.with_suffix(suffix)
    cache_file.write_bytes(corrupt(cache_file.read_bytes()))
    np.testing.assert_array_equal(open_cache(path)[1], expected)


def test_features_are_memory_mapped_and_not_pickled(tmp_path):
    cache, features = open_cache(write_audio(tmp_path / "a.wav", make_white_noise(0, 10)))
    assert isinstance(cache.frames.base.base, np.memmap)
    assert len(pickle.dumps(cache)) < features.nbytes / 20


class NoiseClip:
    def __init__(self, seed, read_seeds):
        self.key, self.seed, self.read_seeds = str(seed), seed, read_seeds

    def read(self):
        self.read_seeds.append(self.seed)
        return make_white_noise(self.seed, 1 + self.seed % 3 / 10)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("onocap.features.cache.get_cache_directory", lambda _: tmp_path)
    return tmp_path


def cache_noise(seeds):
    """Return the cache and the seeds that were extracted, after checking every clip's features."""
    read_seeds, frontend = [], LogMel()
    cache = FeatureCache([NoiseClip(seed, read_seeds) for seed in seeds], frontend)
    clips = [NoiseClip(seed, []) for seed in seeds]
    for clip, features in zip(clips, cache.get_features(clips), strict=True):
        np.testing.assert_array_equal(features, frontend.extract(clip.read()))
    return cache, sorted(read_seeds)


def test_only_new_clips_are_extracted(cache_directory):
    for seeds, expected_seeds, expected_store_count in [
        (range(8), list(range(8)), 1),
        (range(1, 8), [], 1),  # a dropped row
        (range(9), [8], 1),  # an added row
        ([*range(8), 9], [9], 1),  # a replaced row
        (range(9), [], 1),
        ([2, 20], [20], 2),
        ([20, 3], [], 2),
    ]:
        assert cache_noise(seeds)[1] == expected_seeds
        assert len(list(cache_directory.glob("*.f16"))) == expected_store_count


def test_clips_of_a_corrupt_store_are_not_reused(cache_directory):
    path = cache_noise([0, 1, 2])[0].path
    path.write_bytes(bytes(path.stat().st_size))
    assert cache_noise([0, 1])[1] == [0, 1]


def test_least_recently_used_stores_are_pruned(cache_directory, monkeypatch):
    abandoned = [cache_directory / name for name in (f"{0:024}.f16", f".12345678.{1:024}.f16")]
    for path in abandoned:
        path.write_bytes(bytes(5000))
    (cache_directory / "notes.json").write_bytes(bytes(5000))
    paths = [cache_noise([seed])[0].path for seed in (0, 3)]
    for time, path in enumerate([*abandoned, *paths]):
        for file in {path, *cache_directory.glob(f"{path.stem}.json")}:
            os.utime(file, (time, time))
    cache_noise([0])
    monkeypatch.setenv("ONOCAP_FEATURE_CACHE_GB", "1e-5")  # two stores of 4 kB
    newest_path = cache_noise([6])[0].path
    assert set(cache_directory.glob("*.f16")) == {paths[0], newest_path}
    assert (cache_directory / "notes.json").exists()


def test_parallel_runs_with_overlapping_clips_survive_pruning(cache_directory, monkeypatch):
    monkeypatch.setenv("ONOCAP_FEATURE_CACHE_GB", "0")
    seed_sets = np.random.default_rng(0).integers(6, size=(24, 4)).tolist()
    with ThreadPoolExecutor(4) as pool:
        extracted = pool.map(lambda seeds: cache_noise(seeds)[1], seed_sets)
        assert all(set(a) <= set(b) for a, b in zip(extracted, seed_sets, strict=True))


def test_store_in_use_is_not_pruned(cache_directory, monkeypatch):
    monkeypatch.setenv("ONOCAP_FEATURE_CACHE_GB", "0")
    cache, _ = cache_noise([0, 1])
    path = cache.path
    cache_noise([0, 1, 2])
    assert pickle.loads(pickle.dumps(cache)).frames.shape == cache.frames.shape
    code = (
        "import pathlib, sys; from onocap.features.cache_pruning import acquire_lease; "
        "lease = acquire_lease(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        process.stdout.readline()
        del cache
        cache_noise([10])
        assert path.exists()
        process.kill()
    newest_path = cache_noise([11])[0].path
    assert list(cache_directory.glob("*.f16")) == [newest_path]
    assert len(list(cache_directory.glob("*.lease"))) <= 1


@pytest.mark.parametrize("value", ["20GB", "-1", "nan"])
def test_invalid_size_limit_is_rejected(monkeypatch, value):
    monkeypatch.setenv("ONOCAP_FEATURE_CACHE_GB", value)
    with pytest.raises(InputError, match=f"ONOCAP_FEATURE_CACHE_GB={value}"):
        cache_noise([0])
