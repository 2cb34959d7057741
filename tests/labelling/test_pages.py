"""No answer is lost or misattributed in the pages: Chromium, with a mouse and with touch."""

import threading
from types import SimpleNamespace

import pytest
from label_helpers import (
    create_service,
    get_exported_values,
    submit_answer,
    write_events_manifest,
    write_pairs_manifest,
)
from playwright.sync_api import expect
from werkzeug.serving import make_server

from onocap.labelling import studies
from onocap.labelling.access import AccessPolicy
from onocap.labelling.server import create_app

pytestmark = pytest.mark.slow
on_each_device = pytest.mark.parametrize("device", ["desktop", "phone"])

NO_CHANGES = {name: [{"change": "none"}] for name in ("stationary", "periodic", "non_periodic")}


@pytest.fixture
def server(tmp_path):
    """A server in a thread. `load_study` starts or restarts it, and returns the service."""
    http_server = make_server("127.0.0.1", 0, None, threaded=True)

    def load_study(study, db_name="study.db"):
        service = create_service(tmp_path / db_name, study)
        http_server.app = create_app(service, AccessPolicy())
        return service

    threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
    yield SimpleNamespace(url=f"http://127.0.0.1:{http_server.port}/", load_study=load_study)
    http_server.shutdown()


@pytest.fixture
def sounds(tmp_path):
    return write_events_manifest(tmp_path, ["カン"] * 4)


@pytest.fixture
def transcription(server, sounds):
    return server.load_study(studies.build_transcription_study(sounds))


@pytest.fixture
def captioning(server, tmp_path):
    return server.load_study(studies.build_captioning_study(write_pairs_manifest(tmp_path, 2)))


def test_keyboard_romaji_is_previewed_and_exported(server, transcription, sign_in):
    annotator = sign_in(server.url, "a")
    expected = {
        **{"kokekokko-": "コケコッコー", "gatyan": "ガチャン", "huu": "フー", "zyaa": "ジャー"},
        **{"konnkonn": "コンコン", "barixtu": "バリッ", "fyu-": "フュー"},
    }
    for romaji, kana in expected.items():
        annotator.page.fill("input", "")
        annotator.type_text(romaji)
        expect(annotator.page.locator(".kana")).to_have_text(kana)
    annotator.press("Enter")
    assert get_exported_values(transcription) == ["フュー"]


@on_each_device
def test_ime_keys_neither_save_nor_navigate(server, transcription, sign_in, device):
    submit_answer(transcription, "a", {"word": "kan"})
    annotator = sign_in(server.url, "a", device)
    devtools = annotator.page.context.new_cdp_session(annotator.page)
    for text in "ｖ", "ゔぃ", "ゔぃーｎ":
        selection = {"selectionStart": len(text), "selectionEnd": len(text)}
        devtools.send("Input.imeSetComposition", {"text": text, **selection})
    expect(annotator.page.locator(".kana")).to_have_text("ヴィー")
    for key in "PageUp", "ArrowDown", "Enter":  # candidate selection, and its confirmation
        devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key})
    devtools.send("Input.insertText", {"text": "ゔぃーん"})
    safari_enter = {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    devtools.send("Input.dispatchKeyEvent", safari_enter)
    expect(annotator.page.locator(".kana")).to_have_text("ヴィーン")
    assert (annotator.get_text("h2"), get_exported_values(transcription)) == ("e1", ["カン"])
    annotator.press("Enter")
    assert get_exported_values(transcription) == ["カン", "ヴィーン"]


@on_each_device
def test_drafts_survive_navigation_skip_and_reload(server, transcription, sign_in, device):
    submit_answer(transcription, "a", {"word": "kan"})
    annotator = sign_in(server.url, "a", device)
    annotator.page.fill("input", "pon")
    annotator.reload()
    assert (annotator.page.input_value("input"), annotator.get_text(".badge")) == ("pon", "Unsaved")
    annotator.click_button("Back")
    annotator.page.fill("input", "ton")
    annotator.click_button("Skip")
    assert get_exported_values(transcription) == ["カン"]
    annotator.click_button("Save")
    annotator.click_button("1 unsaved")
    annotator.click_button("Forward")
    annotator.reload()
    assert annotator.page.input_value("input") == "ton"
    assert annotator.get_text(".badge") == "Unsaved · 1 of 2"
    annotator.click_button("Discard")
    assert annotator.page.input_value("input") == "kan"
    assert annotator.get_text(".badge") == "Saved · 1 of 2"
    assert get_exported_values(transcription) == ["カン", "ポン"]


def test_draft_belongs_to_one_annotator_and_study(server, sounds, sign_in):
    study = studies.build_transcription_study(sounds, annotators_per_item=2)
    server.load_study(study)
    annotator = sign_in(server.url, "a")
    for name in "b", "a":
        annotator.type_text("kan")
        annotator.page.click("#annotator")
        annotator.page.get_by_label("Your name").fill(name)
        annotator.press("Enter")
        assert annotator.page.input_value("input") == {"a": "kan", "b": ""}[name]
    other_service = server.load_study(study, "other.db")
    annotator.press("Enter")
    annotator.expect_text("another study", "#message")
    annotator.reload()
    assert (annotator.page.input_value("input"), get_exported_values(other_service)) == ("", [])


@pytest.mark.parametrize(
    ("device", "button_name"),
    [("desktop", "Accept"), ("desktop", "Skip"), ("phone", "Accept"), ("phone", "Skip")],
)
def test_double_click_gives_one_answer(server, sounds, sign_in, device, button_name):
    service = server.load_study(studies.build_vetting_study(sounds, ["aki", "ben"]))
    annotator = sign_in(server.url, "aki", device)
    page, box = annotator.page, annotator.get_button(button_name).bounding_box()
    click = page.touchscreen.tap if device == "phone" else page.mouse.click
    page.clock.install(time=0)
    page.clock.pause_at(3600)  # the intervals below are then independent of the machine's speed
    click(box["x"] + 10, box["y"] + 10)
    annotator.expect_text("1 answered")
    page.clock.run_for(350)
    click(box["x"] + 10, box["y"] + 10)
    for key in "y", "Alt+s":
        page.keyboard.press(key)
    page.clock.run_for(1000)
    annotator.wait_until_idle()
    assert len(service.database.read()[1]) == 1


def test_shortcut_on_a_saved_caption_replaces_its_word(server, captioning, sign_in):
    saved_rows = [{"change": "appeared", "word": "kan"}]
    submit_answer(captioning, "a", NO_CHANGES | {"stationary": saved_rows})
    annotator = sign_in(server.url, "a")
    annotator.press("PageUp", "3")
    annotator.type_text("shuu")
    annotator.press("Enter", "3")  # the same keys on a new answer
    annotator.type_text("shuu")
    annotator.press("Enter", "0", "0", "Enter")
    assert get_exported_values(captioning, "stationary") == ['The "shuu" sound became louder.'] * 2


def test_second_device_gets_a_conflict_and_keeps_its_entry(server, transcription, sign_in):
    laptop, phone = sign_in(server.url, "a"), sign_in(server.url, "a", "phone")
    laptop.save_word("kan")
    phone.save_word("pon")
    phone.expect_text("Conflict: another tab or device has saved “カン”", "#message")
    assert (phone.page.input_value("input"), phone.get_text(".badge")) == (
        "pon",
        "Unsaved · 1 of 1",
    )
    assert get_exported_values(transcription) == ["カン"]
    laptop.click_button("Back")
    laptop.page.fill("input", "ton")
    phone.click_button("Save")
    laptop.reload()  # the draft keeps the revision that it was based on
    laptop.click_button("Save")
    laptop.expect_text("has saved “ポン”", "#message")
    assert get_exported_values(transcription) == ["ポン"]


@on_each_device
def test_transcription_is_locked_once_a_source_is_shown(server, sounds, sign_in, device):
    server.load_study(studies.build_listening_study(sounds, [("OD", sounds)]))
    annotator = sign_in(server.url, "a", device)
    annotator.save_word("pon")
    assert annotator.get_text(".candidate") == "カン"
    annotator.click_button("Back")
    expect(annotator.page.locator("input")).to_be_disabled()
    assert not annotator.get_button("Save").count()


def test_superseded_verdict_is_read_only_and_shows_the_agreed_word(server, tmp_path, sign_in):
    manifest = write_events_manifest(tmp_path, ["カン"])
    service = server.load_study(studies.build_vetting_study(manifest, ["aki", "ben"]))
    submit_answer(service, "aki", {"acceptable": False, "word": "pon"})
    submit_answer(service, "ben", {"acceptable": True})
    annotator = sign_in(server.url, "aki", "phone")
    annotator.click_button("Back")
    annotator.expect_text("stays as it is. The agreed word is ポン.", ".note")
    annotator.press("y", "Enter", "Alt+s")
    assert (annotator.get_text("#message"), annotator.get_text(".badge")) == ("", "Saved · 1 of 1")
    assert get_exported_values(service) == ["ポン"]


def test_end_page_shows_drafts_and_reopened_work(server, tmp_path, sign_in):
    study = studies.build_transcription_study(write_events_manifest(tmp_path, [""]))
    submit_answer(server.load_study(study), "a", {"word": "kan"})
    annotator = sign_in(server.url, "a")
    annotator.press("PageUp", "End", "a", "PageDown")
    assert annotator.get_text("h2") == "You have unsaved entries"
    annotator.click_button("Show")
    annotator.press("Enter")
    assert annotator.get_text("h2") == "All done"
    server.load_study(studies.build_transcription_study(write_events_manifest(tmp_path, [""] * 2)))
    annotator.expect_text("e1", "h2")


def test_player_recovers_from_failed_requests(server, captioning, sign_in):
    annotator = sign_in(server.url, "a", "phone")
    page = annotator.page
    page.route("**/media/**", lambda route: route.abort())
    annotator.click_button("Skip")
    annotator.expect_text("cannot be loaded", ".track.current")
    page.unroute("**/media/**")
    page.wait_for_function("() => document.querySelector('audio').played.length")
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth)")
    expect(page.locator(".track .error")).to_have_text(["", ""])


@on_each_device
def test_added_rows_can_be_removed_and_never_block_saving(server, captioning, sign_in, device):
    annotator = sign_in(server.url, "a", device)
    selects = annotator.page.locator("select")
    for select in selects.all():
        select.select_option("none")
    for _ in range(6):
        annotator.click_button("Another change")
    assert selects.count() == 4
    selects.nth(1).select_option("louder")
    annotator.click_button("Another change")
    annotator.page.get_by_label("Remove this change").nth(1).click()
    annotator.click_button("Save")
    assert get_exported_values(captioning, "stationary") == ["There was no change."]


def find_layout_errors(page):
    """Return the small targets, the visible key hints and the elements beyond the viewport."""
    return page.evaluate("""() => {
        const select = (selector, isInvalid) => [...document.querySelectorAll(selector)]
            .filter((e) => e.checkVisibility() && isInvalid(e.getBoundingClientRect(), e))
            .map((e) => e.outerHTML);
        return [
            ...select("button, input, select, .timeline", (r) => Math.min(r.width, r.height) < 44),
            ...select("kbd", () => true),
            ...select("body *", (r) => r.right > innerWidth),
            ...select(".track, nav button, #message", (r) => r.top < 0 || r.bottom > innerHeight),
        ];
    }""")


def test_captioning_is_usable_by_touch(server, captioning, sign_in):
    submit_answer(captioning, "a", NO_CHANGES)
    annotator = sign_in(server.url, "a", "phone")
    page = annotator.page
    assert not find_layout_errors(page)
    for select, change in zip(
        page.locator("select").all(), ["none"] * 2 + ["changed"], strict=True
    ):
        select.select_option(change)
    page.locator("select").first.scroll_into_view_if_needed()
    annotator.click_button("Save")
    annotator.expect_text("Non-periodic sounds: Write the sound", "#message")
    expect(page.get_by_label("Onomatopoeia")).to_be_in_viewport(ratio=1)
    page.get_by_label("Onomatopoeia").tap()  # fails if another element covers the field
    assert not find_layout_errors(page)
    page.get_by_label("Onomatopoeia").fill("gatyan")
    page.get_by_label("What it became").fill("ぴー")
    annotator.click_button("Save")
    assert '"gachan"' in get_exported_values(captioning, "non_periodic")[1]
    annotator.click_button("Back")
    assert not find_layout_errors(page)
    assert page.locator("#view").evaluate("view => view.scrollTop") == 0


def test_vetting_is_usable_by_touch(server, sounds, sign_in):
    service = server.load_study(studies.build_vetting_study(sounds, ["aki", "ben"]))
    annotator = sign_in(server.url, "aki", "phone")
    annotator.click_button("Replace")
    assert not find_layout_errors(annotator.page)
    annotator.save_word("pon")
    assert [answer["word"] for answer in service.database.read()[1].values()] == ["ポン"]
