"""What observe mode charges to the gateway, although nothing was sent."""

import pytest

from gateway.demo.answers import Say
from gateway.ledger.report import build_report
from gateway.storage.databases import in_files
from tests.support.clock import Clock
from tests.support.rig import call, file_text

MODEL = "claude-sonnet-4-6"


def says(agent, words):
    agent.step(Say(words))
    row = agent.row
    agent.user("Go on.")
    return row


def test_a_reply_that_uses_folded_text_is_charged_one_recall(rig, wire):
    agent = rig.start(mode="observe").agent(wire, model=MODEL).user("Read the files, one by one.")
    report = f"{file_text(100, 20)}\nthe gauge_9f3k7 is worn\n{file_text(101, 20)}"
    agent.step(Say("First this.", [call("read", "call_0", path="report.txt")]), report)
    agent.read_files(45)
    answers = ("Done.", "Replace the gauge_0new0.", "Replace the gauge_9f3k7.", "Yes, the gauge_9f3k7.")
    _, new, folded, again = [says(agent, words) for words in answers]
    is_charged = [any("a recall is charged" in it for it in row.detail.reasons) for row in (new, folded, again)]
    assert is_charged == [False, True, False]
    assert folded.tokens_with > 2 * new.tokens_with
    assert folded.bill_with > 2 * new.bill_with
    assert again.tokens_with - new.tokens_with > 500  # The recalled text stays in the prompt.
    assert (folded.recalls, folded.cost) == (0, pytest.approx(folded.cost_without))


def test_renewals_are_booked_for_when_they_were_due_however_late_the_gateway_wakes(rig, monkeypatch):
    clock = Clock(monkeypatch)
    agent = rig.start(mode="observe", renewal_risk=1).agent("messages", model=MODEL).read_files(4, lines=60)
    began = agent.row.time
    clock.advance(1_000)
    booked = [row.time - began for row in rig.rows(7) if row.decision == "renew"]
    assert booked == pytest.approx([270, 540, 810])
    report = build_report(in_files(rig.home).ledger)
    assert (report.observe.totals.renewals, report.real.renewals, report.real.usd_renewals) == (3, 0, 0)


@pytest.mark.parametrize(("model", "helps"), [(MODEL, True), ("claude-opus-4-6", False)])
def test_a_booked_renewal_helps_only_the_model_that_it_was_for(rig, monkeypatch, model, helps):
    clock = Clock(monkeypatch)
    agent = rig.start(mode="observe", renewal_risk=1).agent("messages", model=MODEL).read_files(6, lines=60)
    assert agent.row
    clock.advance(370)
    rig.rows(7)
    rig.provider.forget_cache()
    agent.model = model
    row = agent.read_files(1, lines=60).row
    assert (row.bill_with < row.bill_without) == helps
