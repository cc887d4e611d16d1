import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from archive.pointer import pointer_to
from cortex.tuning import Tuning
from gateway.demo.answers import Say
from gateway.settings import load_settings
from tests.support.postgres import require
from tests.support.rig import call, file_text

MARKUP = '"><img src=x onerror=alert(1)><script>alert(2)</script>'
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *[f"--disable-{name}" for name in QUIET]]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, rig):
    page, faults = browser.new_page(), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(f"{rig.url}/dashboard") or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def test_from_the_overview_to_an_archived_text_markup_stays_text(rig, page):
    archived = MARKUP + file_text(0)
    agent = rig.start(window=16_000, keep_rounds=1).agent("chat", model=MARKUP).user("Read.")
    agent.step(Say("", [call("read", path="page.html")]), archived)
    agent.read_files(6)
    rig.say(Say("", [call("recall_context", id=pointer_to(archived))]), Say("Found."))
    agent.ask()
    last = agent.row
    page.set_viewport_size({"width": 360, "height": 700})

    def is_sound():
        assert MARKUP in page.inner_text("main")
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

    page.goto(f"{rig.url}/dashboard")
    is_sound()
    expect(page.locator("rect.with").first).to_be_visible()
    page.get_by_role("link", name=last.conversation).press("Enter")
    expect(page.locator("circle.recall")).to_have_count(1)
    expect(page.locator("line.window")).to_have_count(1)
    assert page.locator("circle.fold").count() == sum(row.decision == "fold" for row in rig.rows()) > 0
    is_sound()
    page.locator("tr:has(.tag.fold) a").last.press("Enter")
    button = page.get_by_role("button", name=pointer_to(archived)).first
    button.wait_for()
    assert "plain words" not in page.content()
    button.press("Enter")
    expect(page.locator("pre:visible")).to_have_text(archived)
    is_sound()


def test_an_empty_overview_fills_by_itself_and_keeps_the_focus(rig, page):
    page.goto(f"{rig.start(mode='observe').url}/dashboard")
    expect(page.get_by_text("No requests to a model yet")).to_be_visible()
    page.get_by_role("link", name="Week").focus()
    rig.agent("chat").read_files(2)
    expect(page.get_by_text("Would have saved, net")).to_be_visible()
    expect(page.get_by_role("link", name="Week")).to_be_focused()
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_settings_are_checked_inline_applied_and_kept(rig, page, home):
    page.goto(f"{rig.start().url}/dashboard/settings")
    assert page.locator(".setting label").all_inner_texts() == ["mode", *Tuning.model_fields]
    expect(page.get_by_label("mode", exact=True)).to_be_disabled()
    field, state = page.get_by_label("thinking_batch", exact=True), page.locator("#thinking_batch-state")
    field.fill("lots")
    field.press("Enter")
    expect(state).to_contain_text("is not a size")
    assert not (home / "config.toml").exists()
    field.fill("64kb")
    field.press("Enter")
    expect(state).to_have_text("Saved.")
    assert rig.services.settings.thinking_batch == load_settings(home).thinking_batch == 65_536
    page.reload()
    expect(field).to_have_value("64KB")
    page.get_by_role("button", name="Reset thinking_batch").press("Enter")
    expect(state).to_have_text("Saved.")
    assert rig.services.settings.thinking_batch == Tuning().thinking_batch


def test_a_browser_signs_in_with_the_access_key(rig, browser, monkeypatch):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "owner-key")
    rig.start()
    with browser.new_page(http_credentials={"username": "anyone", "password": "owner-key"}) as page:
        page.goto(f"{rig.url}/dashboard/settings")
        page.get_by_label("fold", exact=True).select_option("false")
        expect(page.locator("#fold-state")).to_have_text("Saved.")
    assert rig.http.get(f"{rig.url}/dashboard/settings").status_code == 401
