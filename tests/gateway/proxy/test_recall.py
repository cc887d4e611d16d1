"""The official SDKs against a gateway that has folded, on every format, streamed and not."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from archive.pointer import pointer_to
from cortex.model.conversation import Call, Result, Thinking
from cortex.recall.answers import LAST_ROUND
from gateway.demo.answers import Say
from gateway.engine.hidden_rounds import GAVE_UP
from tests.support.rig import call, eventually, file_text

FIRST = pointer_to(file_text(1))


def recall(call_id="call_r", **arguments):
    return call("recall_context", call_id, **arguments)


@pytest.fixture
def agent(rig, wire, stream):
    """A conversation whose first rounds have been folded to fit a budget."""
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire, stream).read_files(8, thinking="Next one.")
    assert FIRST in rig.last.text
    assert file_text(1) not in rig.last.text
    rig.start(budget=200_000, min_fold_tokens=1_000_000)
    return agent


def extends(later, earlier):
    return later.parts[: len(earlier.parts)] == earlier.parts and later.tools == earlier.tools


def test_a_recall_is_answered_exactly_and_never_reaches_the_client(rig, agent):
    rig.say(Say("Let me look.", [recall(id=FIRST)], "I need file 1."), Say("It is 1007.", thinking="There it is."))
    got = agent.ask()
    hidden_round = rig.last
    assert hidden_round.results[-1] == Result("call_r", file_text(1))
    assert got.text.replace("\n", "") == "Let me look.It is 1007."
    assert (got.calls, got.stop in ("stop", "end_turn", "completed")) == ([], True)
    assert "recall_context" not in json.dumps(agent.history)
    assert got.input_tokens == hidden_round.usage.input
    row = agent.row
    assert (row.recalls, row.detail.recalled) == (1, [FIRST])
    assert row.input_tokens == sum(asked.usage.input for asked in rig.provider.requests[-2:])

    rig.start()
    agent.user("Thanks.").step(Say("Welcome."))
    assert extends(rig.last, hidden_round)
    assert [part.text for part in rig.last.parts[len(hidden_round.parts) :]] == [
        "There it is.",
        "It is 1007.",
        "Thanks.",
    ]
    assert not rig.provider.rejections


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_recall_beside_parallel_calls_is_withheld_and_restored(rig, agent, position):
    calls = [call("read", "call_a", path="a"), call("read", "call_b", path="b")]
    mixed = [*calls[:position], recall(id=FIRST), *calls[position:]]
    got = agent.step(Say("Three things.", mixed, "All at once."), "text a", "text b")
    assert [(name, json.loads(arguments)) for name, _, arguments in got.calls] == [
        ("call_a", {"path": "a"}),
        ("call_b", {"path": "b"}),
    ]
    agent.step(Say("Done."))
    assert [part.id for part in rig.last.parts if isinstance(part, Call)][-3:] == [each.id for each in mixed]
    results = {result.call_id: result.text for result in rig.last.results[-3:]}
    assert results == {"call_a": "text a", "call_b": "text b", "call_r": file_text(1)}
    if agent.format != "messages":
        assert list(results) == [each.id for each in mixed]
    assert not rig.provider.rejections


def test_recall_by_query_and_by_lines(rig, agent):
    lines = file_text(1).split("\n")
    asks = [recall("by_query", query="value 1077"), recall("by_lines", id=FIRST, start_line=3, end_line=4)]
    rig.say(Say(calls=asks), Say("Found."))
    assert agent.ask().text == "Found."
    by_query, by_lines = rig.last.results[-2:]
    assert FIRST in by_query.text.split("\n")[0]
    assert lines[77] in by_query.text.split("\n")
    assert by_lines.text.splitlines()[1:] == lines[2:4]


def test_a_model_that_never_stops_recalling_is_stopped(rig, agent):
    rig.start(extra_rounds=3)
    before = len(rig.provider.requests)
    rig.say(*[Say(calls=[recall(f"call_r{number}", id=FIRST)]) for number in range(20)])
    got = agent.ask()
    assert (got.text, got.calls) == (GAVE_UP, [])
    assert len(rig.provider.requests) - before == 4
    assert rig.last.results[-1].text.endswith(LAST_ROUND)
    assert rig.last.tools == ["read", "recall_context"]


def test_an_error_in_a_hidden_round_reaches_the_client_as_an_error(rig, agent):
    from starlette.responses import JSONResponse

    rig.say(Say("Wait.", [recall(id=FIRST)]), JSONResponse({"error": {"message": "slow down"}}, 429))
    with pytest.raises(Exception, match="slow down"):
        agent.ask()
    assert agent.row.status == "upstream_error"


class TestOneFormatIsEnough:
    @pytest.fixture
    def wire(self):
        return "chat"

    @pytest.fixture
    def stream(self):
        return False

    @pytest.mark.parametrize("damage", ["DELETE FROM texts", "UPDATE texts SET body = x'00'"])
    def test_lost_text_is_restored_from_the_clients_history(self, rig, agent, cli, damage):
        with sqlite3.connect(rig.home / "archive.db") as database:
            database.execute(damage)
        assert cli("recall", FIRST).returncode == 1
        rig.say(Say(calls=[recall(id=FIRST)]), Say("Found."))
        agent.ask()
        assert rig.last.results[-1].text == file_text(1)
        assert cli("recall", FIRST).stdout == file_text(1)

    @pytest.mark.parametrize(
        ("arguments", "advice"),
        [
            ('{"id": "rc_aaaaaaaaaa"}', "no such id"),
            ("{}", "give an id"),
            ('{"id": ', "give an id"),
            ('{"query": "zzz"}', "no archived"),
        ],
    )
    def test_a_recall_that_finds_nothing_says_what_to_do(self, rig, agent, arguments, advice):
        rig.say(Say(calls=[Call("call_r", "recall_context", arguments)]), Say("Sorry."))
        assert agent.ask().text == "Sorry."
        assert advice in rig.last.results[-1].text

    def test_searches_that_take_long_hold_up_no_other_request(self, rig, agent, monkeypatch):
        released, searchers = threading.Event(), 34  # More than an event loop ever has threads.
        monkeypatch.setattr("cortex.recall.answers.search", lambda *_: "Found." if released.wait(60) else "Too late.")
        before = len(rig.provider.requests)
        rig.say(*[Say(calls=[recall(query="value")])] * searchers)
        with ThreadPoolExecutor(searchers) as pool:
            asking = [pool.submit(agent.fork().ask) for _ in range(searchers)]
            try:
                eventually(lambda: len(rig.provider.requests) == before + searchers)
                rig.agent("chat", tools=()).user("Hello.").step(Say("Hi."))
                assert not any(each.done() for each in asking)
            finally:
                released.set()
        assert rig.last.results[-1].text == "Found."

    def test_plain_reasoning_is_recallable(self, rig, agent):
        assert pointer_to("Next one.") not in rig.last.text
        rig.say(Say(calls=[recall(query="Next one.")]), Say("Fine."))
        agent.ask()
        assert pointer_to("Next one.") in rig.last.results[-1].text

    def test_a_regenerated_reply_does_not_inherit_hidden_rounds(self, rig, agent):
        again = agent.fork()
        agent.step(Say(calls=[recall(id=FIRST), call("read", "call_0", path="a")]), "text a")
        again.step(Say(calls=[call("read", "call_0", path="b")]), "text b")
        again.step(Say("Done."))
        assert [part.value for part in rig.last.parts if isinstance(part, Call)][-1] == {"path": "b"}
        assert "call_r" not in rig.last.raw.decode()

    def test_defaults_that_a_client_adds_do_not_lose_the_hidden_round(self, rig, agent):
        agent.step(Say(calls=[recall(id=FIRST), call("read", "call_0", path="a")]), "text a")
        agent.history[-2]["tool_calls"][0]["function"]["arguments"] = '{"limit":0,"path":"a"}'
        agent.step(Say("Done."))
        assert Result("call_r", file_text(1)) in rig.last.results


@pytest.mark.parametrize("wire", ["messages", "responses"])
def test_sealed_thinking_leaves_whole_and_is_never_recallable(rig, agent, cli):
    assert all(part.sealed_size == 64 for part in rig.last.parts if isinstance(part, Thinking))
    assert cli("recall", pointer_to("Next one.")).returncode == 1
    rig.say(Say(calls=[recall(query="Next one")]), Say("Fine."))
    agent.ask()
    assert "Next one" not in rig.last.results[-1].text
