import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import REFRESH_BY_HAND
from tests.support.postgres import require

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def chromium():
    return require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")


@pytest.fixture(scope="module")
def browser(chromium):
    """Playwright keeps an event loop running in this thread, so it must end before other tests start one."""
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *[f"--disable-{name}" for name in QUIET]]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, rig):
    """Fails the test on a script error, a dialog, a breach of the page's policy, or a request to elsewhere."""
    page, faults = browser.new_page(), []
    local = ("http://127.0.0.1:", "http://localhost:", "file:")
    page.add_init_script(REFRESH_BY_HAND)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    page.close()
    assert not faults
