import selectors
import socket

import pytest
from huggingface_hub import constants as hub_constants

from onocap.metrics import sbert


@pytest.fixture
def partial_snapshot(tmp_path, monkeypatch):
    """A model directory without `modules.json`, and a mock download that adds the file."""

    def download(model, allow_patterns, local_files_only=False):
        if not local_files_only:
            (tmp_path / "modules.json").touch()
        return tmp_path

    monkeypatch.setattr(sbert, "snapshot_download", download)
    monkeypatch.setattr(hub_constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)


def test_fetch_snapshot_completes_a_partial_download(partial_snapshot):
    assert (sbert._fetch_snapshot("a/model") / "modules.json").exists()


def test_fetch_snapshot_clamps_the_hub_timeout_to_the_selector_limit(partial_snapshot):
    sbert._fetch_snapshot("a/model")
    left, right = socket.socketpair()
    with left, right, selectors.DefaultSelector() as selector:
        selector.register(left, selectors.EVENT_WRITE)
        assert selector.select(hub_constants.HF_HUB_ETAG_TIMEOUT)
