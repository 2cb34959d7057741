import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import requests
import soundfile
from helpers import make_tone, run_process, write_audio
from label_helpers import create_service, run_server, write_events_manifest, write_lines
from matplotlib.image import imread

from onocap.errors import InputError
from onocap.labelling import studies
from onocap.labelling.access import AccessPolicy
from onocap.labelling.database import Database
from onocap.labelling.server import create_app, serve

TOKEN = "a-token-for-these-tests"


@pytest.fixture
def service(tmp_path):
    write_audio(tmp_path / "a.wav", make_tone(2000, level=0.01))
    write_audio(tmp_path / "b.aiff", np.tile(make_tone(2000, 1, 0.04, 48_000)[:, None], 8), 48_000)
    pairs = write_lines(tmp_path / "p.csv", "before,after", "a.wav,b.aiff")
    return create_service(tmp_path / "p.db", studies.build_captioning_study(pairs))


@pytest.fixture
def client(service):
    return create_app(service, AccessPolicy()).test_client()


def test_media_of_a_pair_has_one_gain_and_one_colour_scale(service, client):
    (key,) = service.task.items
    clip_urls = [f"/media/{key}/{clip}" for clip in ("before", "after")]
    before, after = (
        soundfile.read(io.BytesIO(client.get(f"{clip_url}.wav").data))[0] for clip_url in clip_urls
    )
    assert (before.std() * 2**0.5, after.std() / before.std()) == pytest.approx((0.1, 4), rel=0.01)
    row_means = [
        imread(io.BytesIO(client.get(f"{clip_url}.png").data)).mean(axis=(1, 2))
        for clip_url in clip_urls
    ]
    assert row_means[0].max() < row_means[1].max()
    peak_height = row_means[1].argmax() / len(row_means[1])
    assert peak_height == pytest.approx(0.5, abs=0.01)  # the 2 kHz tick
    assert client.get(f"{clip_urls[0]}.wav", headers={"Range": "bytes=0-9"}).status_code == 206


@pytest.mark.parametrize(
    "path", ["/p.db", "/a.wav", "/media/a/before.wav", "/static/../service.py"]
)
def test_server_returns_404_for_other_files(client, path):
    assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_server_rejects_foreign_hosts_and_origins(client, headers, expected_status):
    response = client.post("/api/state", json={"annotator": "a"}, headers=headers)
    assert response.status_code == expected_status
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("body", [[], {}, {"annotator": " "}, {"annotator": "a", "index": "x"}])
def test_server_returns_400_for_malformed_requests(client, body):
    response = client.post("/api/state", json=body)
    assert (response.status_code, list(response.json)) == (400, ["error"])


def test_non_loopback_access_requires_a_token(service):
    remote_options = [{"host": "0.0.0.0"}, {"host": "::"}, {"allowed_hosts": ["lab.example"]}]
    for options in [*remote_options, {"token": "x"}]:
        with pytest.raises(InputError, match="--token"):
            AccessPolicy(**options)
    client = create_app(service, AccessPolicy("0.0.0.0", TOKEN, ["lab.example"])).test_client()

    def get_status(path, host="lab.example"):
        return client.get(path, base_url=f"http://{host}").status_code

    paths = ["/", "/api/overview", "/static/app.js", "/?token=é"]
    assert [get_status(path) for path in paths] == [403] * 4
    assert get_status(f"/?token={TOKEN}", "other.example") == 403
    assert (get_status(f"/?token={TOKEN}"), get_status("/api/overview")) == (302, 200)


@pytest.mark.slow
def test_server_keeps_confirmed_concurrent_answers_after_sigkill(tmp_path):
    db, confirmed = tmp_path / "t.db", []

    def annotate_all(url, annotator):
        with requests.Session() as session, suppress(requests.RequestException):
            session.trust_env = False  # no proxy
            identity = {"annotator": annotator}
            while assignment := session.post(f"{url}api/state", json=identity).json()["assignment"]:
                body = assignment | identity | {"raw_input": {"word": "kan"}}
                assert session.post(f"{url}api/answer", json=body).json() == {"saved": True}
                confirmed.append((annotator, assignment["item_key"]))

    def read_saved_answers():
        return [
            (assignment.annotator, assignment.item_key) for assignment in Database(db).read()[1]
        ]

    manifest = write_events_manifest(tmp_path, [""] * 80)
    with (
        ThreadPoolExecutor(4) as pool,
        run_server("events", manifest, "--db", db, cache=tmp_path) as url,
    ):
        workers = [pool.submit(annotate_all, url, annotator) for annotator in "abcd"]
        while len(confirmed) < 20 and not any(worker.done() for worker in workers):
            time.sleep(0.001)
    assert not any(worker.exception() for worker in workers)
    assert 20 <= len(confirmed) < 80
    assert set(confirmed) <= set(read_saved_answers())

    with ThreadPoolExecutor(4) as pool, run_server("serve", db, cache=tmp_path) as url:
        with pytest.raises(InputError, match="locked by another server"):
            serve(Database(db), None, AccessPolicy(), 0, print)
        list(pool.map(annotate_all, [url] * 4, "abcd"))
    assert len(read_saved_answers()) == len({item for _, item in read_saved_answers()}) == 80
    assert {annotator for annotator, _ in read_saved_answers()} == set("abcd")


def test_labelling_does_not_import_torch(tmp_path):
    modules = [
        "labelling.server",
        "labelling.studies",
        "labelling.export",
        "reports.listening_test",
    ]
    code = f"import sys, onocap.{', onocap.'.join(modules)}; print('torch' in sys.modules)"
    assert run_process("-c", code, cache=tmp_path).strip() == "False"
