import os
import queue
import re
import shutil
import subprocess

from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from archive.pointer import pointer_to
from gateway.access.secret import read_secret
from gateway.dashboard.addresses import open_in_browser
from gateway.demo.answers import Say
from gateway.runtime.server import running
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key, revoke_key
from tests.support.browser import figure, refresh, sign_in, visit
from tests.support.postgres import require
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
    page.locator(f"#conversations a[href*={last.conversation}]").press("Enter")
    expect(page.locator("circle.recall")).to_have_count(1)
    expect(page.locator("line.window")).to_have_count(1)
    assert page.locator("circle.fold").count() == sum(row.decision == "fold" for row in rig.rows()) > 0
    is_sound()
    page.locator("tr:has(.tag.fold) a").first.press("Enter")
    button = page.locator("summary", has_text=pointer_to(archived)).first
    button.wait_for()
    assert "line 75 of file 0" not in page.content()
    button.press("Enter")
    expect(page.locator(".texts pre:visible")).to_have_text(archived)
    is_sound()


def test_an_empty_overview_says_how_to_connect_then_fills_and_keeps_the_focus(rig, page, home):
    visit(page, rig.start(mode="observe", port=9_999))
    expect(page.get_by_text("No requests to a model yet")).to_be_visible()
    commands = page.locator(".command").all_inner_texts()
    assert {f"{rig.url}/v1", f"gateway run --home {home} -- claude"} <= set(commands)
    assert f"gateway doctor --home {home} --port 9999" in commands
    page.get_by_role("link", name="Week").focus()
    rig.row(rig.agent("chat").read_files(2).request_id)
    refresh(page)
    expect(page.get_by_text("Would have saved, net")).to_be_visible()
    expect(page.get_by_role("link", name="Week")).to_be_focused()
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_live_moves_nothing_that_is_in_use_and_says_when_it_waits(rig, page):
    agent = rig.start().agent("chat").read_files(1, lines=1)
    first_id = agent.row.id
    visit(page, rig)
    live, links = page.locator("#live"), page.locator("#requests tbody a")

    def add_requests(count):
        rig.row(agent.read_files(count, lines=1).request_id)
        refresh(page)

    links.first.hover()
    add_requests(1)
    expect(live).to_have_text("Paused under the pointer")
    expect(live).to_be_in_viewport()
    assert first_id in page.locator("tr:hover a").get_attribute("href")
    page.mouse.move(0, 0)
    page.locator("h1").select_text()
    refresh(page)
    expect(live).to_have_text("Paused while text is selected")
    assert links.count() == 1
    page.evaluate("() => getSelection().removeAllRanges()")
    focused = links.first.element_handle()
    focused.focus()
    refresh(page)
    expect(links).to_have_count(2)
    expect(live).to_have_text("Live")
    add_requests(8)
    expect(live).to_have_text("Paused to keep the focused row")
    assert focused.evaluate("(link) => link === document.activeElement")
    live.focus()
    refresh(page)
    expect(links).to_have_count(8)
    assert links.evaluate_all("(links) => links.map((it) => it.pathname.split('/').pop())") == [
        row.id for row in reversed(rig.rows()[-8:])
    ]
    rig.start()
    refresh(page)
    expect(live).to_have_text("Offline")


def test_the_owner_sees_everyones_figures_by_person_and_none_of_their_texts(rig, page, home, monkeypatch, database):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "owner-key")
    keys = {name: create_key(databases_of(home).keys, name) for name in ("ann", "bob")}
    rig.start(profiles={"*": {"input_price": 3, "output_price": 15}})
    rig.agent("chat", headers={"x-gateway-key": keys["ann"]}).read_files(1)
    row = rig.agent("chat", headers={"x-gateway-key": keys["bob"]}).read_files(3).row
    visit(page, rig, key="owner-key")
    requests = figure(page, "Requests")
    expect(requests).to_have_text("4")
    expect(page.locator("#people tbody tr")).to_have_text([re.compile(r"bob\s+\$.*3\s*0", re.S), re.compile("ann")])
    page.get_by_role("link", name="bob").click()
    expect(requests).to_have_text("3")
    assert row.conversation not in page.content() and row.id not in page.content()
    as_ann = rig.http.get(f"{rig.url}/dashboard/?person=bob", headers={"x-gateway-key": keys["ann"]})
    assert "bob" not in as_ann.text and "<b>1</b>" in as_ann.text


def test_a_new_member_is_given_a_command_that_works_with_their_key(rig, page, home):
    require(shutil.which("curl"), "curl")
    key = create_key(databases_of(home).keys, "ann")
    visit(page, rig.start(upstream=None, upstreams={"team": {"url": f"{rig.upstream}/v1"}}), key=key)
    commands = page.locator(".command").all_inner_texts()
    assert commands[0] == f"{rig.url}/u/team/v1"
    assert str(home) not in page.content() and not any(command.startswith("gateway") for command in commands)
    environment = {"KEY": key, "PATH": os.environ["PATH"]}
    assert "scripted" in subprocess.check_output(commands[-1], shell=True, env=environment, encoding="utf-8")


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
    page.wait_for_load_state()
    page.evaluate("() => void nextRefresh()")  # It leaves the page, so it is not waited for.
    expect(page.get_by_role("alert")).to_contain_text("This key was revoked")
