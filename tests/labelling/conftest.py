"""One headless browser per test module, and scripted annotators that use it."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=30_000)


class AnnotatorPage:
    def __init__(self, page, has_touch):
        self.page, self.has_touch = page, has_touch

    def wait_until_idle(self):
        self.page.wait_for_function("() => document.body.ariaBusy === 'false'")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def type_text(self, text):
        self.page.keyboard.type(text)

    def get_button(self, name):
        return self.page.get_by_role("button", name=re.compile(f"^{name}")).first

    def click_button(self, name):
        button = self.get_button(name)
        button.tap() if self.has_touch else button.click()
        self.wait_until_idle()

    def save_word(self, word):
        self.page.fill("input", word)
        self.click_button("Save")

    def reload(self):
        self.page.reload()
        self.wait_until_idle()

    def expect_text(self, text, selector="body"):
        expect(self.page.locator(selector)).to_contain_text(text)

    def get_text(self, selector):
        return next(iter(self.page.locator(selector).all_inner_texts()), None)

    def get_audio_states(self):
        script = "all => all.map(audio => [audio.paused, audio.currentTime])"
        return self.page.locator("audio").evaluate_all(script)


@pytest.fixture(scope="module")
def browser():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def sign_in(browser):
    """Yield a function that opens a signed-in page. Fail on page errors and external requests."""
    errors, contexts = [], []

    def check_request(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            errors.append(request)

    def open_page(url, name, device="desktop"):
        contexts.append(browser.new_context(**(PHONE if device == "phone" else {})))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", check_request)
        page.goto(url)
        page.wait_for_selector("#view :focus")
        annotator = AnnotatorPage(page, has_touch=device == "phone")
        if page.locator("input").count():
            page.fill("input", name)
        else:
            page.get_by_role("button", name=name).focus()
        annotator.press("Enter")
        return annotator

    yield open_page
    for context in contexts:
        context.close()
    assert not errors
