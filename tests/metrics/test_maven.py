import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from onocap.metrics.maven import fetch_jar, find_central_mirror
from onocap.metrics.statistics import MetricUnavailableError

COORDINATES, CONTENT = "org.example:tool:1.0:models", b"a jar"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class UserAgentCheckingHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        is_onocap = self.headers["User-Agent"].startswith("onocap/")
        return super().do_GET() if is_onocap else self.send_error(403)


def write_settings(path, mirrors):
    entries = "".join(
        f"<mirror><mirrorOf>{pattern}</mirrorOf><url>{url}</url></mirror>"
        for pattern, url in mirrors.items()
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'<settings xmlns="urn:settings"><mirrors>{entries}</mirrors></settings>')
    return path


@pytest.fixture
def mirrored_jar(tmp_path, monkeypatch):
    """A jar on a local server, which the Maven settings specify as the mirror."""
    jar = tmp_path / "org/example/tool/1.0/tool-1.0-models.jar"
    jar.parent.mkdir(parents=True)
    jar.write_bytes(CONTENT)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ONOCAP_CACHE", str(tmp_path / "isolated_cache"))
    handler = partial(UserAgentCheckingHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        write_settings(
            tmp_path / ".m2/settings.xml", {"*": f"http://127.0.0.1:{server.server_port}/"}
        )
        yield jar
        server.shutdown()


def test_fetch_jar_downloads_again_only_if_the_cached_jar_is_corrupt(mirrored_jar):
    fetch_jar(COORDINATES, SHA256).write_bytes(b"corrupt")
    assert fetch_jar(COORDINATES, SHA256).read_bytes() == CONTENT
    mirrored_jar.unlink()
    assert fetch_jar(COORDINATES, SHA256).read_bytes() == CONTENT


def test_fetch_jar_copies_from_the_local_repository(mirrored_jar, tmp_path):
    (tmp_path / ".m2/repository").mkdir()
    (tmp_path / "org").rename(tmp_path / ".m2/repository/org")
    assert fetch_jar(COORDINATES, SHA256).read_bytes() == CONTENT


def test_fetch_jar_rejects_a_mismatched_or_missing_jar(mirrored_jar):
    mirrored_jar.write_bytes(b"another jar")
    with pytest.raises(MetricUnavailableError, match="checksum"):
        fetch_jar(COORDINATES, SHA256)
    mirrored_jar.unlink()
    with pytest.raises(MetricUnavailableError, match=f"cannot fetch {COORDINATES}"):
        fetch_jar(COORDINATES, SHA256)


@pytest.mark.parametrize(
    ("mirrors", "expected"),
    [
        ({"*": "any", "central": "exact"}, "exact"),
        ({"*,!central": "a", "other": "b", "external:*": "c", "*": "d"}, "c"),
        ({"other": "a"}, None),
    ],
)
def test_find_central_mirror_follows_maven_precedence(tmp_path, mirrors, expected):
    assert find_central_mirror(write_settings(tmp_path / "settings.xml", mirrors)) == expected
