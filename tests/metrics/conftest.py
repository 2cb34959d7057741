import pytest

from onocap.storage import get_cache_directory


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """An empty score cache. The jars are large, so they are linked from the user's cache."""
    directory = tmp_path / "cache"
    directory.mkdir()
    (directory / "jars").symlink_to(get_cache_directory("jars"))
    monkeypatch.setenv("ONOCAP_CACHE", str(directory))
    return directory
