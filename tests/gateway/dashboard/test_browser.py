import queue

from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from archive.pointer import pointer_to
from cortex.settings.tuning import Tuning
from gateway.access.secret import read_secret
from gateway.dashboard.addresses import open_in_browser
from gateway.demo.answers import Say
from gateway.runtime.server import running
from gateway.settings import load_settings
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key, revoke_key
from tests.support.browser import sign_in, visit
from tests.support.rig import call, file_text

MARKUP = '"><img src=x onerror=alert(1)><script>alert(2)</script>'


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

    visit(page, rig)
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
    visit(page, rig.start(mode="observe"))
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
    visit(page, rig.start(), "settings")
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


def test_the_gateways_address_leads_to_sign_in_and_signing_out_ends_it(rig, page, home):
    page.goto(rig.start().url)
    expect(page.get_by_text(str(home / "dashboard.secret"))).to_be_visible()
    sign_in(page, "a guess")
    expect(page.get_by_role("alert")).to_contain_text("not this home's")
    sign_in(page, (home / "dashboard.secret").read_text().strip())
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert page.evaluate("() => document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert rig.agent("chat").user("Hello").step(Say("Hi.")) and len(rig.rows()) == 1


def test_the_opener_file_signs_in_and_the_secret_goes_no_further(rig, page, home, monkeypatch):
    opened, referrers = queue.Queue(), []
    monkeypatch.setattr("webbrowser.open", opened.put)
    page.on("request", lambda request: referrers.append(request.headers.get("referer", "")))
    open_in_browser(home, rig.start().url)
    page.goto(opened.get(timeout=20))
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert page.url == f"{rig.url}/dashboard/"
    assert read_secret(home) not in " ".join(referrers) + page.content()


def test_a_link_from_another_site_leads_through_sign_in_and_a_revoked_key_is_told_so(rig, page, home):
    keys = databases_of(home).keys
    key = create_key(keys, "ann")
    row = rig.start().agent("chat", headers={"x-gateway-key": key}).read_files(1).row
    other_site = HTMLResponse(f'<a href="{rig.url}/dashboard/conversations/{row.conversation}">Look</a>')
    with running(other_site) as other_url:
        page.goto(other_url.replace("127.0.0.1", "localhost"))
        page.get_by_role("link").click()
        sign_in(page, key)
    expect(page.get_by_text(row.conversation)).to_be_visible()
    revoke_key(keys, "ann")
    expect(page.get_by_role("alert")).to_contain_text("This key was revoked")
