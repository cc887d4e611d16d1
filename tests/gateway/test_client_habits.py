"""Habits of real clients, first seen in tests/real, replayed here without them."""

import pytest

from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import Say
from tests.support.rig import call

BASH = {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}


def recall_then_run(rig, written, sent_back):
    rig.provider.binds_thinking = True
    agent = rig.start().agent("messages", tools=(BASH,), model="claude-opus-5-5").user("Go.")
    rig.say(
        Say("", [call(RECALL_TOOL.name, "call_1", query="ferns")], "First recall."),
        Say("", [call("bash", "call_2", command=written)], "Then run."),
    )
    agent.ask()
    agent.history[-1]["content"][-1]["input"]["command"] = sent_back
    agent.results(("call_2", "ok")).step(Say("Done."))
    return [result.call_id for result in rig.last.results]


@pytest.mark.parametrize(
    ("written", "sent_back"),
    [
        ("cd /project && ls", "ls"),
        ("cd /project && cd src && ls", "cd src && ls"),
        ("x = 1  \ny = 2\t\n", "x = 1\ny = 2\n"),
        (r"find . -exec wc {} \\;", r"find . -exec wc {} \;"),
    ],
)
def test_a_hidden_round_survives_a_call_that_the_client_tidies(rig, written, sent_back):
    assert recall_then_run(rig, written, sent_back) == ["call_1", "call_2"]
    assert rig.provider.rejections == []


def test_another_call_under_the_same_id_does_not_get_the_hidden_round(rig):
    assert recall_then_run(rig, "cd /project && ls", "pwd") == ["call_2"]


def test_claude_codes_attribution_line_costs_neither_cache_nor_signature(rig):
    rig.provider.binds_thinking = True
    agent = rig.start().agent("messages", model="claude-opus-5-5")
    for nonce in range(3):
        texts = (f"x-anthropic-billing-header: cc_version=2; cch={nonce};", "You are careful.")
        agent.system = [{"type": "text", "text": text} for text in texts]
        agent.read_files(1, thinking="Next.")
    assert rig.provider.rejections == []
    assert rig.last.body["system"] == agent.system
    assert rig.last.usage.cache_read == rig.provider.requests[-2].usage.input
