"""Keeping a cache alive through a pause."""

import time

import pytest

from gateway.demo.answers import Say
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.storage.keys import create_key, revoke_key
from tests.support.clock import Clock
from tests.support.rig import eventually
from tests.support.talk import prose

MODEL = "claude-sonnet-4-6"


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def at_work(rig, stream=False, files=4, **options):
    agent = rig.agent("messages", stream, model=MODEL, **options).read_files(files, lines=60)
    assert agent.row
    return agent


def renewals(rig):
    return [asked for asked in rig.provider.requests if asked.body.get("max_tokens") == 0]


def pause(clock, steps=8):
    """Stops shortly before each expiry, until nothing waits for the next."""
    for _ in range(steps):
        clock.advance(270)
        time.sleep(0.1)
        settled = time.monotonic() + 1
        while not clock.sleepers and time.monotonic() < settled:
            time.sleep(0.02)
        if not clock.sleepers:
            return


def test_a_pause_is_bridged_with_the_same_prompt_and_booked_as_a_cost(rig, clock, stream):
    agent = at_work(rig.start(renewal_risk=1), stream)
    sent = rig.last
    for count in (1, 2):
        clock.advance(270)
        rig.rows(4 + count)
    agent.ask()
    first, _ = renewals(rig)
    assert first.body == {key: value for key, value in sent.body.items() if key != "stream"} | {"max_tokens": 0}
    assert "client-key" in str(first.headers)
    costs = [row for row in rig.rows(7) if row.decision == "renew"]
    assert [(row.bill_with, row.bill_without) for row in costs] == [(pytest.approx(0.1 * sent.usage.input), 0)] * 2
    assert agent.row.bill_without > 2 * agent.row.bill_with
    assert not rig.provider.rejections
    assert not any(b"client-key" in path.read_bytes() for path in rig.home.iterdir() if path.is_file())


def test_renewals_end_once_they_are_unlikely_to_pay(rig, clock):
    at_work(rig.start(renewal_risk=1))
    pause(clock)
    assert len(renewals(rig)) == 3


def test_renewals_stay_within_their_share_of_the_bill(rig, clock):
    at_work(rig.start(renewal_risk=0.2))
    pause(clock)
    rows = rig.rows(5)
    assert 0 < len(renewals(rig)) < 3
    assert sum(row.bill_with for row in rows) <= 1.2 * sum(row.bill_without for row in rows)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"renew_cache": False}, {}),
        ({"mode": "observe"}, {}),
        ({}, {"headers": {"authorization": "Bearer sk-ant-oat01-login"}}),
        ({}, {"headers": {"anthropic-beta": "oauth-2025-04-20"}}),
        ({}, {"extra": {"thinking": {"type": "enabled", "budget_tokens": 1024}}}),
    ],
)
def test_nothing_is_sent_where_it_must_not_be(rig, clock, settings, options):
    at_work(rig.start(renewal_risk=1, **settings), **options)
    pause(clock, steps=2)
    assert not renewals(rig)


def test_observe_mode_estimates_renewals_and_spends_nothing(rig, clock):
    at_work(rig.start(renewal_risk=1, mode="observe"))
    clock.advance(270)
    estimate = rig.rows(5)[-1]
    assert (estimate.decision, estimate.cost, estimate.input_tokens) == ("renew", 0, 0)
    assert estimate.bill_with > 0


def test_a_one_off_request_and_a_finished_sub_agent_are_left_alone(rig, clock):
    rig.start(renewal_risk=1).agent("messages", model=MODEL).user("Name this chat. " * 500).ask()
    at_work(rig, headers={"x-claude-code-agent-id": "a1"}).step(Say("My report."))
    rig.rows(6)
    pause(clock, steps=2)
    assert not renewals(rig)


def test_an_entry_that_expired_while_the_machine_slept_is_not_written_again(rig, clock):
    at_work(rig.start(renewal_risk=1))
    clock.advance(600)
    pause(clock, steps=1)
    assert not renewals(rig)


@pytest.mark.parametrize("fault", ["miss", "error"])
def test_a_miss_or_an_error_ends_the_renewals(rig, clock, fault):
    at_work(rig.start(renewal_risk=1))
    if fault == "miss":
        rig.provider._cached.clear()
    else:
        rig.provider.window = 1
    pause(clock)
    assert len(renewals(rig)) == 1


def test_nothing_is_spent_for_a_revoked_key(rig, clock):
    keys = rig.start(renewal_risk=1).services.databases.keys
    key = create_key(keys, "ci")
    rig.services.keys.refresh()
    at_work(rig, headers={"x-gateway-key": key})
    revoke_key(keys, "ci")
    rig.services.keys.refresh()
    pause(clock, steps=1)
    assert not renewals(rig)


def test_of_two_workers_only_the_one_with_the_latest_request_renews(rig, clock):
    agent = at_work(rig.start(renewal_risk=1))
    other = Services(rig.home, rig.flags)
    with running(App(other)) as rig.url:
        agent.read_files(1)
        latest = rig.last
        eventually(lambda: other.databases.archive.query("SELECT 1 FROM conversations WHERE turns = 6"))
        pause(clock, steps=1)
        eventually(lambda: renewals(rig))
    assert [asked.body["messages"] for asked in renewals(rig)] == [latest.body["messages"]]


def test_with_folding_off_the_model_gets_the_clients_own_bytes_and_the_cache_is_renewed(rig, clock):
    rig.start(mode="observe")
    at_work(rig, files=8)
    own = rig.last.raw
    at_work(rig.start(mode="intervene", fold=False, renewal_risk=1, min_fold_tokens=0, keep_rounds=1), files=8)
    assert rig.last.raw == own
    clock.advance(270)
    assert eventually(lambda: renewals(rig))[0].tools == ["read"]


@pytest.mark.parametrize(
    ("files", "headers", "count"), [(60, {}, 1), (4, {}, 0), (60, {"authorization": "Bearer sk-ant-oat01-login"}, 0)]
)
def test_the_one_hour_cache_is_renewed_once_out_of_savings_and_only_on_an_api_key(rig, clock, files, headers, count):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    at_work(rig.start(renewal_risk=1), files=files, headers=headers, extra=hour)
    pause(clock, steps=2)
    assert not renewals(rig)
    clock.advance(3_570 - 540)
    rig.rows(files + count)
    clock.advance(3_570)
    pause(clock, steps=1)
    assert len(renewals(rig)) == count


RULES = {"type": "text", "text": prose("the rules", 600), "cache_control": {"type": "ephemeral"}}


def due_for_a_fold(rig, system):
    agent = rig.start(renewal_risk=1).agent("messages", model=MODEL, system=system).read_files(11)
    assert agent.row.decision == "pass"
    return agent


def test_a_history_that_is_due_for_a_fold_expires_and_only_the_head_is_renewed(rig, clock):
    agent = due_for_a_fold(rig, [RULES])
    sent = rig.last
    clock.advance(270)
    cost = rig.rows(12)[-1]
    (renewal,) = renewals(rig)
    assert (renewal.body["system"], renewal.body["tools"]) == (sent.body["system"], sent.body["tools"])
    assert "file 1" not in str(renewal.body)
    assert cost.bill_with == pytest.approx(0.1 * renewal.usage.input, rel=0.02)
    eventually(lambda: rig.services.databases.archive.query("SELECT 1 FROM conversations WHERE head_renewed > 0"))
    rig.start()
    clock.advance(100)
    row = agent.read_files(1).row
    assert (row.decision, row.detail.reasons[0]) == ("fold", "the cache has gone cold, so the fold is free")
    assert "ttl" not in rig.last.body["system"][0]["cache_control"]
    assert row.bill_without == pytest.approx(1.25 * row.tokens_without)
    assert not rig.provider.rejections


def test_system_text_after_the_last_marker_is_not_paid_for_in_a_renewal(rig, clock):
    due_for_a_fold(rig, [RULES, {"type": "text", "text": "It is noon."}])
    clock.advance(270)
    assert eventually(lambda: renewals(rig))[0].body["system"] == [RULES]


def test_a_head_that_may_be_too_short_to_cache_is_not_renewed_alone(rig, clock):
    due_for_a_fold(rig, "You are careful.")
    pause(clock, steps=1)
    assert not renewals(rig)


def test_a_history_of_which_a_fold_would_leave_most_is_renewed_whole(rig, clock):
    agent = rig.start(renewal_risk=1).agent("messages", model=MODEL, system=[RULES]).user(prose("a summary", 8_000))
    assert agent.read_files(11).row.decision == "pass"
    clock.advance(270)
    assert "a summary" in str(eventually(lambda: renewals(rig))[0].body)


def test_a_head_that_the_client_caches_for_an_hour_is_neither_renewed_nor_credited(rig, clock):
    agent = due_for_a_fold(rig, [RULES | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}])
    pause(clock, steps=1)
    clock.advance(100)
    row = agent.read_files(1).row
    assert not renewals(rig)
    assert row.bill_without < 1.25 * (row.tokens_without - 5_000)
