"""Finding work, and seeing what happened to it, in a real browser."""

import re
import time

import openai
import pytest
from playwright.sync_api import expect
from starlette.responses import JSONResponse

from cortex.spending.causes import Cause, Miss, Share
from gateway.demo.answers import Say
from gateway.ledger.rows import Detail, LedgerRow, Status, write_rows
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key
from tests.support.browser import figure, refresh, visit
from tests.support.clock import Clock

PRICED = {"*": {"input_price": 3, "output_price": 15}}
PHONE = {"width": 360, "height": 700}
HOUR, DAY = 3_600, 86_400


def made_up(number, age=0, usd=0.01, **fields):
    usual = {"caller": "local", "conversation": f"cv_{number}", "format": "chat", "mode": "intervene"}
    bills = {"input_tokens": 100, "bill_with": usd * 1000, "bill_without": usd * 1000, "usd_per_token": 0.001}
    return LedgerRow(f"rq_{number}", time.time() - age, cost=usd, **usual | bills | fields)


def listed(page, table):
    return page.locator(f"#{table} tbody tr")


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def show(page, search="", **menus):
    page.get_by_role("searchbox").fill(search)
    for name, label in menus.items():
        page.locator(f"select[name={name}]").select_option(label=label)
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()


def fact(page, label):
    return page.locator(f"#story dt:text-is('{label}') + dd")


def folding(rig, files=8, **settings):
    agent = rig.start(budget=12_000, keep_rounds=1, profiles=PRICED, **settings).agent("chat").read_files(files)
    return agent, [row for row in rig.rows(files) if row.decision == "fold"]


def test_a_dear_conversation_and_an_error_are_found_behind_many_chats(rig, page, home, database):
    old = [
        made_up(100, age=900, usd=7, project="shop", client="codex"),
        made_up(101, age=800, status=Status.UPSTREAM_ERROR, http_status=529),
        made_up(102, age=700, status=Status.CANCELLED),
    ]
    write_rows(databases_of(home).ledger, old + [made_up(number, age=number) for number in range(60)])
    visit(page, rig.start())
    follow(page, "Errors")
    expect(listed(page, "requests")).to_have_text([re.compile("upstream error 529")])
    show(page, kind="All requests", order="Most spent")
    expect(listed(page, "requests").first).to_contain_text("$7.00")
    follow(page, "Conversations")
    expect(listed(page, "conversations")).to_have_count(50)
    follow(page, "Next")
    expect(listed(page, "conversations")).to_have_count(13)
    expect(page.get_by_role("link", name="Next")).to_have_count(0)
    show(page, order="Most spent")
    expect(listed(page, "conversations").first).to_contain_text("$7.00")
    show(page, "SHOP codex")
    expect(listed(page, "conversations")).to_have_count(1)
    page.get_by_role("searchbox").fill('"><i>%')
    refresh(page)
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value('"><i>%')
    expect(page.get_by_text("No conversations match in this period")).to_be_visible()


def test_a_conversation_is_known_by_its_title_project_client_date_and_spend(rig, page, home):
    keys = {name: create_key(databases_of(home).keys, name) for name in ("ann", "bob")}
    rig.start(profiles=PRICED)
    for name, words in (("ann", "Mend the Café login"), ("ann", "Write the docs"), ("bob", "Mend the café roof")):
        headers = {"x-gateway-key": keys[name], "user-agent": "claude-cli/2.0"}
        agent = rig.agent("chat", system=f"- Primary working directory: /src/{name}-shop", headers=headers)
        assert agent.user(words).read_files(2).row
    rig.services.engine.snapshots.flush()
    visit(page, rig, "conversations", key=keys["ann"])
    show(page, "CAFÉ shop")
    expect(listed(page, "conversations")).to_have_text([re.compile(r"Café login\s+ann-shop · claude-code")])
    follow(page, "Mend the Café login")
    expect(page).to_have_title(re.compile(r"Mend the Café login · ann-shop · claude-code · \d+ \w+, [\d:]+ · \$0\.\d+"))
    for path in ("", "?person=ann", "conversations", "requests?search=mend"):
        as_owner = rig.http.get(f"{rig.url}/dashboard/{path}", headers=rig.as_owner)
        assert as_owner.status_code == 200 and not re.search("Mend the|-shop", as_owner.text)


def test_the_overview_says_where_the_money_went_and_what_to_do(rig, page, home):
    missed = Detail(causes=[Share(Cause.CACHE_MISS, Miss.SYSTEM_CHANGED, 1000)])
    rows = [made_up(number, usd=1, project="shop", detail=missed) for number in range(6)]
    rows.append(made_up(9, usd=2, project="blog", detail=Detail(causes=[Share(Cause.HISTORY, "read", 2000)])))
    write_rows(databases_of(home).ledger, rows)
    visit(page, rig.start())
    expect(listed(page, "by-project")).to_have_text([re.compile(r"shop\s+75.0%\$6.00"), re.compile("blog")])
    expect(listed(page, "by-cause")).to_contain_text(["system text changed", "History: read"])
    expect(page.locator("#advice")).to_contain_text("Up to $6.00. 6 requests lost the cache")
    follow(page, "blog")
    expect(listed(page, "conversations")).to_have_count(1)
    follow(page, "Project: blog")
    expect(listed(page, "conversations")).to_have_count(7)


def test_the_period_is_spelled_out_holds_for_every_figure_and_survives_navigation(rig, page, home, database):
    ages = [60, 120, *[3 * HOUR] * 10, 100 * DAY]
    write_rows(databases_of(home).ledger, [made_up(at, age, conversation="cv_1") for at, age in enumerate(ages)])
    visit(page, rig.start(), "?range=all")
    expect(figure(page, "Requests")).to_have_text("13")
    follow(page, "Hour")
    expect(page.locator("#period")).to_have_text(re.compile(r"From \d+ \w+.*\d\d:\d\d until now. Times are in \S*"))
    expect(figure(page, "Requests")).to_have_text("2")
    expect(page.locator("#conversations [data-label=Requests]")).to_have_text("2")
    follow(page, "Untitled")
    follow(page, "All 13 requests")
    expect(listed(page, "requests")).to_have_count(13)
    for name in (re.compile(r"\d\d:\d\d:\d\d"), "Settings", "Requests", "Overview"):
        follow(page, name)
    expect(page.locator(".ranges [aria-current]")).to_have_text("Hour")


def test_a_fold_shows_its_packet_and_labelled_texts_and_later_requests_lead_to_it(rig, page):
    agent, folds = folding(rig, files=6)
    agent.step(Say("Done."))
    sent = [message.text for message in rig.last.messages]
    assert agent.row.decision == "carry"
    rig.services.engine.snapshots.flush()
    page.set_viewport_size(PHONE)
    visit(page, rig, f"requests/{agent.row.id}")
    follow(page, "Read all that the model got")
    shown = page.locator(".verbatim").all_text_contents()
    assert shown and all(any(text in message for message in sent) for text in shown)
    page.locator("[data-opens]").last.click()
    expect(page.locator(".texts pre:visible")).to_contain_text("holds plain words")
    page.go_back()
    follow(page, "The fold of round")
    assert folds[0].id in page.url
    packet = page.get_by_label("Packet").first.text_content()
    assert packet == shown[0]
    entry = page.locator("[data-pointer]", has_text="read file2.txt")
    pointer = entry.get_attribute("data-pointer")
    page.locator(f"[data-opens={pointer}]").first.click()
    expect(entry.locator("pre")).to_contain_text("line 149 of file 2")
    expect(entry.locator("pre")).to_be_in_viewport(ratio=0.9)


def test_a_conversation_that_saved_nothing_gives_one_reason(rig, page):
    row = rig.start(profiles=PRICED).agent("chat").read_files(5, lines=30).row
    chat = rig.agent("chat", tools=()).user("Hello")
    chat.step(Say("Hi."))
    chat.user("Bye.").step(Say("Bye."))
    visit(page, rig, f"conversations/{row.conversation}")
    expect(page.locator(".reason")).to_have_text(re.compile("Nothing was saved: .*too short to fold.*recall folded"))
    expect(listed(page, "requests")).to_have_count(0)
    expect(page.locator(".loss")).to_have_count(0)
    page.goto(f"{rig.url}/dashboard/conversations/{chat.row.conversation}")
    expect(page.locator(".reason")).to_contain_text("a chat without tools is left as it is")


def test_a_prompt_has_one_size_on_every_page_and_no_jargon(rig, page):
    unfolded = rig.start(profiles=PRICED).agent("chat").user("Look.").read_files(2).row
    _, folds = folding(rig)
    for row in (unfolded, folds[0]):
        page.context.clear_cookies()
        visit(page, rig, f"requests?search={row.id}")
        sizes = f"{row.tokens_with:,}", f"{row.tokens_without:,}"
        expect(listed(page, "requests").locator(".number")).to_contain_text(list(sizes))
        follow(page, re.compile(r"\d\d:\d\d:\d\d"))
        expect(fact(page, "Prompt")).to_have_text("{} tokens with the gateway, {} without (estimate)".format(*sizes))
        assert not re.search("token-equivalents|Router saw", page.inner_text("main"))
    page.get_by_text("What the words mean").click()
    expect(page.get_by_text("Old rounds go to the archive")).to_be_visible()


def test_planned_folds_do_not_look_like_real_ones(rig, page):
    agent, planned = folding(rig, mode="observe")
    rig.start(mode="intervene")
    assert agent.read_files(1).row.decision == "fold"
    visit(page, rig.start(mode="observe"))
    expect(page.locator("#intervene h2")).to_have_text("Requests in intervene mode")
    expect(page.locator("#intervene")).not_to_contain_text("unchanged")
    page.goto(f"{rig.url}/dashboard/conversations/{planned[0].conversation}")
    expect(page.locator("circle.planned")).to_have_count(len(planned))
    expect(page.locator("circle.fold")).to_have_count(1)
    expect(page.locator("#events .tag")).to_have_text([*["would fold"] * len(planned), "folded"])
    listed(page, "requests").first.get_by_role("link").click()
    expect(fact(page, "Decision")).to_contain_text("it went unchanged; intervene mode would have folded")


def test_a_failure_and_a_fallback_say_what_happened(rig, page):
    agent, _ = folding(rig)
    failing = rig.agent("chat").user("Hello")
    rig.say(JSONResponse({"error": {"message": "overloaded"}}, 529))
    with pytest.raises(openai.APIStatusError):
        failing.ask()
    visit(page, rig, f"requests/{failing.row.id}")
    expect(fact(page, "Failed")).to_have_text("the upstream answered with an error (HTTP 529)")
    assert "nothing to fold" not in page.inner_text("main")
    rig.provider.script = lambda asked: (
        JSONResponse({"error": {"message": "no"}}, 400) if asked.pointers else Say("Ok.")
    )
    agent.ask()
    page.goto(f"{rig.url}/dashboard/requests/{agent.row.id}")
    expect(fact(page, "Why").locator("div")).to_contain_text(["refused a rewritten", "are folded once they do not"])
    expect(fact(page, "Why").locator("div")).to_have_count(2)


def test_a_renewal_is_shown_as_one_with_its_cost(rig, page, monkeypatch):
    clock = Clock(monkeypatch)
    agent = rig.start(renewal_risk=1, profiles=PRICED).agent("messages", model="claude-sonnet-4-6")
    assert agent.read_files(4, lines=60).row
    clock.advance(270)
    renewal = rig.rows(5)[-1]
    cost = f"${renewal.cost:.4f}"
    visit(page, rig, f"conversations/{renewal.conversation}")
    expect(figure(page, "Requests")).to_have_text("4")
    expect(page.locator("#intervene .note")).to_contain_text(f"which cost {cost}")
    follow(page, "1 cache renewal")
    expect(listed(page, "requests").locator(".tag, [data-label=Spent]")).to_have_text(["cache renewal", cost])
    follow(page, re.compile(r"\d\d:\d\d:\d\d"))
    expect(page.locator("h1")).to_contain_text("Cache renewal at")
    expect(fact(page, "Cost")).to_have_text(cost)


def test_a_phone_shows_every_figure_and_each_dot_and_few_tabs_lead_to_a_fold(rig, page, home):
    seen = {"rounds": 1, "tools": 1, "own_tokens": 90_000, "view_tokens": 30_000, "token_ratio": 1}
    detail = Detail(features=seen | {"cache_read_price": 0.1, "cache_write_price": 1, "cache_cold": False})
    folds = (20, 22, 24, 70)
    rows = [made_up(at, 200 - at, conversation="cv_1", detail=detail, recalls=int(at == 23)) for at in range(120)]
    for at in folds:
        rows[at].decision = "fold"
    write_rows(databases_of(home).ledger, rows)
    page.set_viewport_size(PHONE)
    visit(page, rig.start())
    rightmost = "(all) => Math.max(...all.map((it) => it.getBoundingClientRect().right))"
    for path in ("", "conversations", "requests", "requests/rq_20", "conversations/cv_1"):
        page.goto(f"{rig.url}/dashboard/{path}")
        assert page.locator("td, dd, nav a, select").evaluate_all(rightmost) <= PHONE["width"]
    page.locator(".plot").scroll_into_view_if_needed()
    under_dot = """(dots) => dots.map((dot) => {
        const box = dot.getBoundingClientRect();
        return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).closest("a").href.baseVal;
    })"""
    assert page.locator("circle.fold").evaluate_all(under_dot) == [f"/dashboard/requests/rq_{at}" for at in folds]
    page.reload()
    reached = []
    for key in ("Tab", "Enter", *["Tab"] * 6):
        page.keyboard.press(key)
        reached.append(page.evaluate("() => document.activeElement.pathname"))
    assert "/dashboard/requests/rq_20" in reached


@pytest.mark.parametrize("query", ["page=0", "page=x", f"page={10**30}", "order=size", "kind=all", "mode=off"])
def test_a_mistaken_address_is_told_what_is_allowed(rig, query):
    response = rig.start().http.get(f"{rig.url}/dashboard/requests?{query}", headers=rig.as_owner)
    assert response.status_code == 400 and f"The {query.partition('=')[0]} must be" in response.text
