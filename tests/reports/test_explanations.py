import shutil

import pytest
from click.testing import CliRunner
from helpers import make_impulse, make_white_noise, write_audio

from onocap.cli import onocap as command

HTML_INJECTION = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_audio(directory / "a.wav", make_white_noise(0, 3, 0.01))
    write_audio(directory / "b & c.wav", make_white_noise(1, 4, 0.01) + make_impulse(2, 4))
    (directory / "pairs.csv").write_text(
        f"id,before,after\nx,a.wav,gone.wav\n{HTML_INJECTION},a.wav,b & c.wav"
    )
    arguments = [
        "explain",
        "--pairs",
        str(directory / "pairs.csv"),
        "--report",
        str(directory / "r.html"),
    ]
    assert CliRunner().invoke(command, arguments, catch_exceptions=False).exit_code == 1
    return directory / "r.html"


def test_report_contains_results_and_errors_and_escapes_text(report):
    page = report.read_text("utf-8")
    assert "sound appeared" in page
    assert "gone.wav: no such file" in page
    assert HTML_INJECTION not in page


def test_report_option_rejects_audio_path(tmp_path):
    path = str(write_audio(tmp_path / "a.wav", make_white_noise(0)))
    result = CliRunner().invoke(command, ["explain", path, path, "--report", path])
    assert "must end in .html" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_report_renders_in_browser_without_external_requests(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        autoplay = ["--autoplay-policy=no-user-gesture-required"]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=autoplay
        )
        page = browser.new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(report.as_uri())
        page.wait_for_function("[...document.querySelectorAll('audio')].every(a => a.duration)")
        assert page.eval_on_selector_all("audio", "all => all.map(a => a.duration)") == [3, 4]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [598] * 2
        assert page.inner_text("h2") == HTML_INJECTION
        page.evaluate("document.querySelectorAll('audio')[0].play()")
        page.evaluate("document.querySelectorAll('audio')[1].play()")
        assert page.eval_on_selector_all("audio", "all => all.map(a => a.paused)") == [True, False]
        page.set_viewport_size({"width": 360, "height": 640})
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 22, 22)"
        assert [url for url in requested if not url.startswith("data:")] == [report.as_uri()]
