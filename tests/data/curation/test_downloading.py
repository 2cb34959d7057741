"""All downloads come from a loopback HTTP server that the `server` fixture starts."""

import csv
import hashlib
import io
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
import requests
from click.testing import CliRunner

from onocap import http_download
from onocap.cli.data import data
from onocap.data.curation import catalogue
from onocap.data.curation.catalogue import SOURCES, CorpusSource, Download, select_source
from onocap.data.curation.downloading import install_download
from onocap.errors import InputError
from onocap.http_download import CHUNK_BYTES

PAYLOAD = random.Random(0).randbytes(4 * CHUNK_BYTES)


def make_zip(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, PAYLOAD)
    return file.getvalue()


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, offset))
        fault = server.faults.pop(0) if server.faults else None
        if not self.headers["User-Agent"].startswith("onocap/"):
            fault = 403  # as Zenodo does for the default of requests
        if isinstance(fault, int) or offset >= len(server.body):
            return self.send_error(fault or 416)
        offset = 0 if fault == "ignore_range" else offset
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", len(server.body) - offset)
        self.end_headers()
        end = offset + CHUNK_BYTES if fault == "truncate" else None
        self.wfile.write(server.body[offset:end])

    def log_message(self, *_):
        """Suppress request logging."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http_download, "RETRY_DELAYS_SECONDS", (0,))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), FaultInjectingHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"

        def serve_file(body=None, faults=(), name="fan.zip", target="fan"):
            server.body = body or make_zip("fan/test/a.wav")
            server.faults, server.requests = list(faults), []
            checksum = f"md5:{hashlib.md5(server.body).hexdigest()}"
            return Download(f"{server.url}/{name}", target, checksum)

        server.serve_file = serve_file
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("faults", "expected_chunk_offsets"),
    [
        ([], [0]),
        (["truncate", "truncate", "truncate"], [0, 1, 2, 3]),
        ([503, "truncate"], [0, 0, 1]),
        (["truncate", "ignore_range"], [0, 1]),
    ],
)
def test_install_download_resumes_after_interruption(
    server, tmp_path, faults, expected_chunk_offsets
):
    install_download("c", server.serve_file(faults=faults), tmp_path)
    assert [offset / CHUNK_BYTES for _, offset in server.requests] == expected_chunk_offsets
    assert read_files(tmp_path) == {"c/fan/test/a.wav": PAYLOAD}


def test_install_download_resumes_on_rerun_and_skips_existing_target(server, tmp_path):
    download = server.serve_file(faults=["truncate", 404])
    with pytest.raises(InputError, match=r"404.*resume from byte 65,536"):
        install_download("c", download, tmp_path)
    assert not (tmp_path / "c").exists()
    assert install_download("c", download, tmp_path).status == "downloaded"
    (tmp_path / "c/fan/test/a.wav").write_text("edited")
    assert install_download("c", download, tmp_path).status == "present"
    assert [offset for _, offset in server.requests] == [0, CHUNK_BYTES, CHUNK_BYTES]
    assert read_files(tmp_path) == {"c/fan/test/a.wav": b"edited"}


def test_fetch_verified_file_retries_and_installs_only_a_matching_file(server, tmp_path):
    url, path = server.serve_file(PAYLOAD, [429, "truncate"]).url, tmp_path / "a.bin"
    with pytest.raises(InputError, match="has checksum"):
        http_download.fetch_verified_file(url, "0" * 64, path)
    assert not read_files(tmp_path)
    for _ in range(2):
        http_download.fetch_verified_file(url, hashlib.sha256(PAYLOAD).hexdigest(), path)
    assert (read_files(tmp_path), len(server.requests)) == ({"a.bin": PAYLOAD}, 4)


def test_fetch_verified_file_does_not_retry_offline(tmp_path):
    get = Mock(side_effect=requests.ConnectionError("no route"))
    with patch("requests.get", get), pytest.raises(InputError, match="no route"):
        http_download.fetch_verified_file("http://unused.invalid", "", tmp_path / "a.bin")
    assert get.call_count == 1


def test_install_download_fails_after_last_retry(server, tmp_path):
    with pytest.raises(InputError, match="503"):
        install_download("c", server.serve_file(faults=[503] * 9), tmp_path)
    assert len(server.requests) == 2


def test_install_download_reports_full_disk_and_keeps_downloaded_bytes(
    server, tmp_path, monkeypatch
):
    download, free_bytes = server.serve_file(), iter([10**9, 10])
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=next(free_bytes)))
        with pytest.raises(InputError, match=r"extracting .* needs"):
            install_download("c", download, tmp_path)
    install_download("c", download, tmp_path, keep_archives=True)
    assert server.requests[1][1] == len(server.body)
    assert read_files(tmp_path) == {"c/fan/test/a.wav": PAYLOAD, "downloads/c/fan.zip": server.body}


@pytest.mark.parametrize(("verify", "message"), [(True, "md5 checksum is"), (False, "Bad CRC")])
def test_install_download_deletes_corrupt_file(server, tmp_path, verify, message):
    download = server.serve_file()
    server.body = server.body.replace(PAYLOAD[:8], bytes(8))
    with pytest.raises(InputError, match=message):
        install_download("c", download, tmp_path, verify=verify)
    assert read_files(tmp_path) == {}


@pytest.mark.parametrize("name", ["../../x.wav", "fan\\..\\..\\x.wav", "{root}/x.wav", "C:/x.wav"])
def test_install_download_rejects_path_traversal(server, tmp_path, name):
    download = server.serve_file(make_zip("fan/a.wav", name.format(root=tmp_path)))
    with pytest.raises(InputError, match="outside the target directory"):
        install_download("c", download, tmp_path / "data")
    assert read_files(tmp_path) == {}


def test_install_download_uses_and_keeps_existing_archive(server, tmp_path):
    download = server.serve_file(make_zip("a.wav", "b.wav"), target=".")
    (archive := tmp_path / "downloads/c/fan.zip").parent.mkdir(parents=True)
    archive.write_bytes(b"half")
    with pytest.raises(InputError, match="Remove it"):
        install_download("c", download, tmp_path)
    assert archive.read_bytes() == b"half"
    archive.write_bytes(server.body)
    install_download("c", download, tmp_path)
    assert read_files(tmp_path).keys() == {"c/a.wav", "c/b.wav", "downloads/c/fan.zip"}
    assert server.requests == []


def test_download_command_requires_licence_acceptance(server, tmp_path, monkeypatch):
    download = server.serve_file(b"a,b\n", name="words.csv", target="words.csv")
    sources = {
        "c": CorpusSource("Words", "CC0", "page", "4 B", (download,)),
        "rwcp": SOURCES["rwcp"],
    }
    monkeypatch.setattr(catalogue, "SOURCES", sources)
    command = ["download", "rwcp", "c", "--json", f"--out={tmp_path}", f"--mirror={server.url}/m/"]
    result = CliRunner().invoke(data, command)
    assert "Licence: CC0" in result.stderr
    assert "--yes" in str(result.exception)
    assert server.requests == []
    result = CliRunner().invoke(data, [*command, "--yes"])
    assert json.loads(result.stdout)["checksum"] == download.checksum
    assert server.requests == [("/m/c/words.csv", 0)]
    assert read_files(tmp_path) == {"c/words.csv": b"a,b\n"}
    assert "apply at https://research.nii.ac.jp" in result.stderr
    assert result.exit_code == 1


def test_select_source_filters_by_machine_and_snr():
    (download,) = select_source("mimii", ["fan"], [-6]).downloads
    assert (download.filename, download.target) == ("-6_dB_fan.zip", "-6_dB/fan")
    assert select_source("esc50", ["fan"]) == SOURCES["esc50"]
    with pytest.raises(InputError, match="mimii_dg has no --machine pump"):
        select_source("mimii_dg", ["pump"])


def test_catalogue_checksums_match_zenodo(real_data):
    rows = csv.DictReader((real_data / "mimii_dg/zenodo_checksums.csv").read_text().splitlines())
    downloads = [download for name in ("mimii", "mimii_dg") for download in SOURCES[name].downloads]
    assert {download.url: download.checksum for download in downloads} == {
        f"https://zenodo.org/records/{row['record']}/files/{row['file']}": f"md5:{row['md5']}"
        for row in rows
    }
