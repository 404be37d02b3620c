"""One browser and one context for all tests of the page."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import sepset

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]

VIEWPORT = {"width": 1100, "height": 700}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def browser_context(playwright):
    """Each explorer has its own port, and so its own origin and storage."""
    if not CHROMIUM:
        pytest.skip("there is no Chromium or Chrome on PATH")
    browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)
    yield browser.new_context(viewport=VIEWPORT, reduced_motion="reduce")
    browser.close()


@pytest.fixture(scope="package")
def shared_page(browser_context):
    return browser_context.new_page()


@pytest.fixture
def browser_page(shared_page):
    """It is blank between tests, so that a late request is not attributed to the next test."""

    def accept_dialog(dialog):
        dialog.accept()

    shared_page.on("dialog", accept_dialog)
    yield shared_page
    shared_page.goto("about:blank")
    shared_page.remove_listener("dialog", accept_dialog)
    if shared_page.viewport_size != VIEWPORT:
        shared_page.set_viewport_size(VIEWPORT)


@pytest.fixture
def explorers():
    """The explorers that `open_explorer` has started."""
    started = []
    yield started
    for explorer in started:
        explorer.close()


@pytest.fixture
def open_explorer(explorers, browser_page):
    """Start an explorer and load its page. Fail on any page error or cross-origin request."""
    errors = []

    def load_page(subject, fragment="", status="ready"):
        with sepset.options(compiled=False):
            explorers.append(sepset.explore(subject, browser=False, block=False))
        browser_page.goto(explorers[-1].url + fragment)
        expect(browser_page.locator("body")).to_have_attribute("data-status", status)
        return browser_page

    def is_same_origin(url):
        return url.startswith(tuple(explorer.url.split("?")[0] for explorer in explorers))

    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda log: (
            re.search("status of (403|409|422)", log.text) or errors.append(log.text)
        ),
        "request": lambda request: is_same_origin(request.url) or errors.append(request.url),
    }
    for event, listener in listeners.items():
        browser_page.on(event, listener)
    yield load_page
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    assert not errors
