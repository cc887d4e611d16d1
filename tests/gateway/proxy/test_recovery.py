"""Nothing that the gateway adds may cost a client its request, or show in the figures as a gain."""

import sqlite3

import pytest
from starlette.responses import JSONResponse

from archive.pointer import pointer_to
from gateway.demo.answers import BODIES, Say
from gateway.ledger.report import build_report
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from tests.support.rig import call, file_text, hello

FIRST = pointer_to(file_text(1))
RECALL = Say(calls=[call("recall_context", "call_r", id=FIRST)], thinking="Under the old key.")


def error(message, status=400):
    return JSONResponse({"error": {"message": message}}, status)


def refusing(rig, fragment, message):
    """From now on the provider refuses every request that holds the fragment."""
    script = rig.provider.script
    rig.provider.script = lambda asked: error(message) if fragment in asked.raw.decode() else script(asked)


def folded(rig, wire, **options):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire, **options).read_files(8)
    rig.start(budget=200_000, min_fold_tokens=1_000_000)
    return agent


def test_a_refused_cache_marker_is_left_out_and_folding_goes_on(rig):
    refusing(rig, "prompt_cache_breakpoint", "not supported on this model")
    rig.start(budget=16_000, keep_rounds=3).agent("responses", model="gpt-5.6").read_files(12)
    assert FIRST in rig.last.text
    assert sum(b"prompt_cache_breakpoint" in asked.raw for asked in rig.provider.requests) == 1


@pytest.mark.parametrize("message", ["The encrypted content could not be verified.", "Item of another organization."])
def test_sealed_reasoning_of_a_hidden_round_does_not_outlive_its_key(rig, message):
    agent = folded(rig, "responses")
    rig.say(RECALL, Say("Found."))
    agent.ask()
    agent.history = [item for item in agent.history if item.get("type") != "reasoning"]
    refusing(rig, "Under the old key.", message)
    assert agent.user("Go on.").ask().text == "Done."
    assert agent.user("And on.").ask().text == "Done."
    assert FIRST in rig.last.text
    assert len(agent.row.detail.rounds) == 1


def test_a_stored_recall_gives_way_when_the_next_request_would_not_fit(rig, wire):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire).read_files(8)
    recalls = [call("recall_context", f"call_r{number}", id=pointer_to(file_text(number))) for number in (1, 2, 3)]
    agent.step(Say(calls=[*recalls, call("read", "call_own", path="a")]), "short")
    rig.provider.window = 5_000
    assert agent.ask().text == "Done."
    assert rig.last.results[-1].text == "short"


@pytest.mark.parametrize("merges", [False, True])
def test_a_reply_that_goes_on_after_a_pause_keeps_its_hidden_rounds(rig, merges):
    def paused(asked):
        return JSONResponse(BODIES["messages"](asked.answer(Say("Searching."))) | {"stop_reason": "pause_turn"})

    agent = folded(rig, "messages")
    rig.say(Say(calls=RECALL.calls), paused, Say("Found."))
    agent.ask()
    agent.ask()
    if merges:
        agent.history[-2]["content"] += agent.history.pop()["content"]
    agent.user("Thanks.").ask()
    assert rig.last.results[-1].text == file_text(1)
    assert rig.last.text.endswith("Searching.\nFound.\nThanks.")
    assert rig.last.raw.count(b"cache_control") <= 4


def test_a_request_that_fails_in_a_hidden_round_is_a_loss(rig, wire, stream):
    agent = folded(rig, wire, stream=stream)
    rig.say(RECALL, lambda asked: error("slow down", 429))
    with pytest.raises(Exception, match="slow down"):
        agent.ask()
    assert agent.row.bill_without == 0 < agent.row.bill_with


def test_a_decision_that_cannot_be_stored_is_reported(rig):
    agent = folded(rig, "chat")
    with sqlite3.connect(rig.home / "archive.db") as connection:
        connection.execute("CREATE TRIGGER stop BEFORE INSERT ON states BEGIN SELECT RAISE(ABORT, 'no'); END")
    refusing(rig, "archived-rounds", "unsupported")
    assert agent.ask().text == "Done."
    assert "could not be stored" in agent.row.detail.warnings[0]


@pytest.mark.parametrize("front_mode", ["observe", "intervene"])
@pytest.mark.parametrize("back_mode", ["observe", "intervene"])
def test_a_request_through_two_gateways_on_one_home_is_billed_once(rig, front_mode, back_mode):
    rig.start(mode=back_mode)
    front = Services(rig.home, {"upstream": f"{rig.url}/v1", "mode": front_mode, "port": 0})
    with running(App(front)) as url:
        rig.http.post(f"{url}/v1/chat/completions", json=hello("chat")).raise_for_status()
    [booked] = [row for row in rig.rows(2) if row.format]
    assert booked.mode == ("intervene" if "intervene" in (front_mode, back_mode) else "observe")
    assert build_report(rig.services.databases.ledger, None, None).real.input_tokens == rig.last.usage.input
