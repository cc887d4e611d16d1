"""The cache markers that the gateway sets or lengthens."""

import json

import pytest

from tests.support.clock import Clock
from tests.support.talk import prose

MODEL = "claude-sonnet-4-6"
SUMMARY = prose("the summary of earlier work", 400)


def marker_count(body):
    return json.dumps(body).count('"cache_control"')


def test_a_large_opening_stays_cached_through_a_fold(rig):
    agent = rig.start().agent("messages", model=MODEL).user(SUMMARY)
    while not rig.provider.requests or agent.row.decision != "fold":
        agent.read_files(1)
    assert rig.last.body["messages"][0]["content"][0]["text"] == SUMMARY
    assert rig.last.usage.cache_read > len(SUMMARY) / 6
    assert not rig.provider.rejections


def test_a_client_that_uses_every_slot_gets_no_marker_more(rig):
    system = [{"type": "text", "text": f"Rule {n}.", "cache_control": {"type": "ephemeral"}} for n in range(3)]
    rig.start().agent("messages", model=MODEL, system=system).user(SUMMARY).read_files(3)
    assert marker_count(rig.last.body) == 4
    assert rig.last.body["messages"][0]["content"] == SUMMARY


@pytest.mark.parametrize(("system_lines", "lifetime"), [(100, "1h"), (5_000, None)])
def test_after_a_pause_the_head_is_cached_for_an_hour_if_the_fold_pays_for_it(rig, monkeypatch, system_lines, lifetime):
    clock = Clock(monkeypatch)
    agent = rig.start(renew_cache=False).agent("messages", model=MODEL, system=prose("the rules", system_lines))
    agent.read_files(11)
    assert "ttl" not in rig.last.body["system"][0]["cache_control"]
    clock.advance(600)
    assert agent.read_files(1).row.decision == "fold"
    agent.read_files(1)
    assert rig.last.body["system"][0]["cache_control"].get("ttl") == lifetime
    assert "ttl" not in json.dumps(rig.last.body["messages"])


@pytest.mark.parametrize(("was_gone", "decision"), [((True, True), "fold"), ((True, True, False), "pass")])
def test_a_minimum_lifetime_counts_as_the_real_one_while_the_usage_bears_that_out(rig, monkeypatch, was_gone, decision):
    clock = Clock(monkeypatch)
    agent = rig.start().agent("responses", model="gpt-5.6").read_files(2)
    for is_gone in was_gone:
        assert agent.row
        clock.advance(2_000)
        if is_gone:
            rig.provider.forget_cache()
        agent.read_files(1)
    assert agent.row
    clock.advance(3 * 86_400)
    later = rig.agent("responses", model="gpt-5.6").user("Another task.").read_files(11)
    assert later.row.decision == "pass"
    clock.advance(2_000)
    assert later.read_files(1).row.decision == decision
