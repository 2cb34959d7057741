import os
import shutil
from pathlib import Path

import pytest
from helpers import FORMAT_1, TINY_CAPTIONER, TINY_TRANSCRIBER, run_training
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # two test processes share the cores
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of third-party recordings and labels, which is not in the repository."""
    directory = os.environ.get("ONOCAP_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("ONOCAP_TEST_DATA does not name a directory of real data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    """Redirect the feature cache, but not downloads. Its parent is a valid ONOCAP_CACHE."""
    (directory := tmp_path_factory.mktemp("cache") / "features").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("onocap.features.cache.get_cache_directory", lambda name: directory)
        yield directory


@pytest.fixture(scope="session")
def captioner_run(tmp_path_factory, feature_cache):
    return run_training(
        tmp_path_factory.mktemp("captioner") / "run", "category=all", *TINY_CAPTIONER
    )


@pytest.fixture(scope="session")
def transcriber_run(tmp_path_factory, feature_cache):
    return run_training(tmp_path_factory.mktemp("transcriber") / "run", *TINY_TRANSCRIBER)


@pytest.fixture(scope="session")
def ja_extra():
    pytest.importorskip("pyopenjtalk", reason="needs the `ja` extra")


@pytest.fixture
def skip_figures(monkeypatch):
    """Plotting takes longer than training a tiny model."""
    monkeypatch.setattr("onocap.reports.pictures.EXAMPLE_COUNT", 0)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, path: path.touch())


@pytest.fixture
def stored_run(tmp_path, monkeypatch, feature_cache):
    """A copy of the finished format 1 run. Its manifest is relative to the working directory."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    return tmp_path / "copy/captioner_run"
