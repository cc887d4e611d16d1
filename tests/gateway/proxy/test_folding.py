"""Folds as the provider sees them: rare, durable, and never at the cost of a request."""

import json
from itertools import pairwise

import pytest
from starlette.responses import JSONResponse

from archive.pointer import pointer_to
from archive.sql import StorageError
from cortex.model.conversation import Call, Opaque, Role, Thinking
from gateway.demo.answers import Say
from tests.support.rig import READ, call, file_text

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 500_000}}


def rewrites(requests):
    return sum(later.parts[: len(earlier.parts)] != earlier.parts for earlier, later in pairwise(requests))


def test_a_long_conversation_folds_rarely_and_costs_less(rig, wire):
    agent = rig.start(log_rounds=100).agent(wire, model="claude-sonnet-4-6").read_files(60)
    requests, rows = rig.provider.requests, rig.rows(60)
    assert 2 <= rewrites(requests) == sum(row.decision == "fold" for row in rows) <= 6
    assert {tuple(asked.tools) for asked in requests} == {("read", "recall_context")}
    for number, asked in enumerate(requests):
        assert all(file_text(n) in asked.text for n in range(max(1, number - 5), number + 1))
    assert all(file_text(n) in rig.last.text or pointer_to(file_text(n)) in rig.last.text for n in range(1, 60))
    assert len({row.conversation for row in rows}) == 1
    assert all(row.detail.reasons for row in rows)
    assert sum(row.cost for row in rows) < 0.8 * sum(row.cost_without for row in rows)
    assert all(row.bill_with > row.bill_without for row in rows[:5])
    assert not rig.provider.rejections
    assert agent.system in rig.last.raw.decode()


def test_the_estimate_without_the_gateway_matches_a_run_without_it(rig):
    rig.start().agent("chat", model="gpt-5.6").read_files(50)
    rig.start(mode="observe").agent("chat", model="gpt-5.6", system="Another cache.").read_files(50)
    rows = rig.rows(100)
    real_with, estimated_without = (
        sum(getattr(row, name) for row in rows[:50]) for name in ("bill_with", "bill_without")
    )
    estimated_with, real_without = (
        sum(getattr(row, name) for row in rows[50:]) for name in ("bill_with", "bill_without")
    )
    assert estimated_without == pytest.approx(real_without, rel=0.02)
    assert estimated_with == pytest.approx(real_with, rel=0.02)
    assert real_with < 0.85 * real_without


@pytest.fixture
def folded(rig, wire):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire).read_files(8)
    assert pointer_to(file_text(1)) in rig.last.text
    return agent


def test_a_restart_or_a_repeat_sends_the_same_bytes(rig, folded):
    folded.fork().ask()
    first = rig.last.raw
    rig.start(budget=500_000, keep_rounds=8)
    folded.fork().ask()
    assert rig.last.raw == first


def test_a_changing_system_prompt_keeps_its_folds_and_its_text(rig, folded):
    rig.start(budget=500_000)
    folded.system = "nonce 4711"
    folded.ask()
    assert "nonce 4711" in rig.last.raw.decode()
    assert file_text(1) not in rig.last.text


def test_a_rewind_gets_the_view_that_it_had(rig, folded):
    sent_then = rig.provider.requests[2].raw
    rewound = folded.fork()
    del rewound.history[1 + 2 * (3 if folded.format == "responses" else 2) :]
    rewound.ask()
    assert rig.last.raw == sent_then


def test_conversations_with_one_opening_keep_apart(rig):
    rig.start(budget=16_000, keep_rounds=3)
    first, second = rig.agent("chat"), rig.agent("chat", files_read=100)
    for _ in range(9):
        first.read_files(1)
        second.read_files(1)
    assert "file 101" not in rig.provider.requests[-2].text
    assert pointer_to(file_text(101)) in rig.last.text
    assert pointer_to(file_text(1)) not in rig.last.text
    assert first.row.conversation != second.row.conversation


def test_results_with_one_id_recall_their_own_text(rig, cli):
    agent = rig.start(budget=16_000, keep_rounds=2).agent("chat").user("Go.")
    for number in range(6):
        calls = [call("read", "call_0", path=f"a{number}"), call("read", "call_0", path=f"b{number}")]
        agent.step(Say(calls=calls), file_text(2 * number), file_text(2 * number + 1))
    assert [cli("recall", pointer).stdout for pointer in rig.last.pointers[:2]] == [file_text(0), file_text(1)]


def test_images_and_system_notes_stay_in_place(rig):
    agent = rig.start(budget=21_000, keep_rounds=3).agent("chat").read_files(1)
    agent.history += [{"role": "user", "content": [{"type": "text", "text": "See this."}, IMAGE]}]
    agent.read_files(1).history.append({"role": "system", "content": "A reminder."})
    agent.read_files(1)
    assert agent.row.decision == "pass"
    agent.read_files(8)
    assert file_text(1) not in rig.last.text
    assert agent.history[3] in rig.last.body["messages"]
    assert [message.text for message in rig.last.messages if message.role is Role.SYSTEM][1:] == ["A reminder."]
    assert sum(isinstance(part, Opaque) for part in rig.last.parts) == 1


def test_a_packet_never_follows_a_system_message_on_messages(rig):
    agent = rig.start(budget=16_000, keep_rounds=3).agent("messages").user("Go.")
    agent.history.append({"role": "system", "content": "The date."})
    agent.read_files(9)
    assert file_text(1) not in rig.last.text
    assert not rig.provider.rejections


def test_strict_templates_get_alternating_roles(rig):
    rig.start(budget=16_000, keep_rounds=3).agent("chat", model="gemma-3").read_files(14)
    roles = [message.role for message in rig.last.messages]
    assert roles.count(Role.USER) > 1
    assert all(before is Role.ASSISTANT for before, role in pairwise(roles[1:]) if role is Role.USER)


def test_lone_surrogates_and_special_tokens_fold_and_recall(rig, cli):
    odd = "half \ud83d of a pair <|endoftext|> \0\r\n" + file_text(0)
    rig.start(budget=16_000, keep_rounds=3)
    messages = [{"role": "user", "content": "Go \udc00."}]
    for number in range(9):
        entry = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": "read", "arguments": '{"path":"\\ud83d"}'},
        }
        messages += [{"role": "assistant", "content": "\ud83d", "tool_calls": [entry]}]
        messages += [{"role": "tool", "tool_call_id": f"c{number}", "content": odd + str(number)}]
    body = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": READ}]}
    rig.post("chat", body)
    rig.start().say(Say(calls=[call("recall_context", id=pointer_to(odd + "0"))]))
    assert rig.post("chat", body).status_code == 200
    assert rig.last.results[-1].text == odd + "0"
    assert not any(row.detail.warnings for row in rig.rows(2))


def test_a_request_that_cannot_recall_gets_no_new_pointers(rig):
    agent = rig.start(mode="observe").agent("chat").read_files(40)
    rig.start(mode="intervene")
    agent.fork().ask(tool_choice="none")
    assert (rig.last.pointers, rig.last.tools) == ([], ["read", "recall_context"])
    agent.fork().ask()
    assert rig.last.pointers
    agent.tools = ()
    agent.ask()
    assert (rig.last.pointers, rig.last.tools) == ([], [])


def test_a_refused_rewrite_falls_back_once_and_stays_off(rig, folded):
    refusal = JSONResponse({"error": {"message": "no thanks"}}, 400)
    rig.provider.script = lambda asked: refusal if asked.pointers else Say("Fine.")
    assert folded.ask().text == "Fine."
    assert (rig.last.pointers, rig.last.tools) == ([], ["read"])
    row = folded.row
    assert row.decision == "fallback"
    assert row.bill_with >= row.bill_without
    rig.start()
    folded.user("More.").ask()
    assert (rig.last.pointers, rig.last.tools) == ([], ["read"])
    assert "HTTP 400" in folded.row.detail.reasons[0]


def test_a_provider_without_room_for_the_tool_is_asked_once(rig):
    agent = rig.start().agent("chat").user("Go.")
    rig.say(JSONResponse({"error": {"message": "too many tools"}}, 422), Say("Fine."))
    agent.ask()
    agent.user("More.").ask()
    assert [asked.tools for asked in rig.provider.requests] == [["read", "recall_context"], ["read"], ["read"]]


@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_other_errors_change_no_state(rig, status):
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat").read_files(8)
    rig.say(*[JSONResponse({"error": {"message": "the client's fault"}}, status)] * 5)
    before = len(rig.provider.requests)
    with pytest.raises(Exception, match="the client's fault"):
        agent.ask()
    assert len(rig.provider.requests) - before == (4 if status == 400 else 1)
    rig.say()
    agent.ask()
    assert rig.last.pointers


def test_no_pointer_leaves_while_the_archive_cannot_be_written(rig, monkeypatch):
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat").read_files(8)
    pointers = rig.last.pointers

    def full(statements):
        raise StorageError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(rig.services.databases.archive, "write", full)
        agent.read_files(8)
    assert rig.last.pointers == pointers
    assert "disk is full" in agent.row.detail.warnings[0]
    agent.read_files(1)
    assert len(rig.last.pointers) > len(pointers)


def test_a_fault_in_routing_sends_the_last_good_prefix(rig, folded, monkeypatch):
    before = rig.last
    monkeypatch.setattr("cortex.routing.router.decide_fold", lambda *_: 1 / 0)
    folded.ask()
    assert rig.last.parts[: len(before.parts)] == before.parts
    assert "ZeroDivisionError" in folded.row.detail.warnings[0]


def test_a_broken_old_call_is_made_valid_the_same_way_each_time(rig):
    agent = rig.start().agent("chat").read_files(1)
    agent.history[-2]["tool_calls"][0]["function"]["arguments"] = "{"
    agent.read_files(2)
    assert isinstance(next(part for part in rig.last.parts if isinstance(part, Call)).value, dict)
    assert rewrites(rig.provider.requests) == 0
    assert not rig.provider.rejections


def test_a_cold_cache_makes_a_small_fold_worth_it(rig):
    import time

    agent = rig.start(profiles={"*": {"cache_lifetime": 1}}, fold_margin=20).agent("chat").read_files(14)
    assert not rig.last.pointers
    time.sleep(1.6)
    agent.read_files(1)
    assert rig.last.pointers
    assert agent.row.detail.features["cache_cold"]


@pytest.mark.parametrize(
    ("mode", "model", "retired"),
    [("auto", "unknown", False), ("pace", "unknown", True), ("pace", "deepseek-v4", False)],
)
def test_old_thinking_is_retired_only_where_allowed(rig, mode, model, retired):
    agent = rig.start(thinking=mode, thinking_batch="2KB").agent("chat", model=model)
    for turn in range(6):
        tagged = f"<think>tagged {turn}</think>Answer {turn}."
        agent.user(f"Question {turn}.").step(Say(tagged, thinking=f"thought {turn} " * 80))
    kept = [part.text[:9] for part in rig.last.parts if isinstance(part, Thinking)]
    assert ("thought 0" not in kept, "tagged 0" not in rig.last.text) == (retired, retired)
    assert "thought 4" in kept
    assert "Answer 0." in rig.last.text
    assert rewrites(rig.provider.requests) == retired


def test_unknown_fields_and_key_order_survive_a_fold(rig):
    extra = {"zeta": {"b": 1.50, "a": 12345678901234567890123}, "alpha": None}
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat", extra=extra).read_files(8)
    agent.history[-1] = {"x_note": "kept"} | agent.history[-1]
    agent.fork().ask()
    folded = rig.last
    agent.headers = {"X-Gateway-Mode": "observe"}
    agent.ask()
    assert folded.pointers
    assert list(folded.body) == list(rig.last.body)
    assert json.dumps(folded.body["zeta"]) == json.dumps(extra["zeta"])
    assert list(folded.body["messages"][-1].items()) == list(agent.history[-2].items())


def test_a_fold_whose_first_sending_failed_is_still_charged_to_the_gateway(rig):
    agent = rig.start(mode="intervene", min_fold_tokens=10**8).agent("chat", model="gpt-5.6").read_files(12)
    rig.start(fold=True, budget=25_000).say(JSONResponse({"error": {"message": "busy"}}, 429))
    cached = set(rig.provider._cached)
    with pytest.raises(Exception, match="busy"):
        agent.ask()
    rig.provider._cached = cached
    agent.ask()
    assert agent.row.decision == "carry"
    assert agent.row.bill_with > 2 * agent.row.bill_without


@pytest.mark.parametrize(("model", "saves"), [("qwen3", False), ("gpt-5.6", True)])
def test_retired_thinking_saves_only_where_it_was_billed(rig, model, saves):
    agent = rig.start(thinking="pace", thinking_batch="4KB").agent("chat", model=model, tools=())
    for turn in range(6):
        agent.user(f"Question {turn}.").step(Say("Fine.", thinking=file_text(turn)))
    assert agent.row.decision == "trim"
    assert (agent.row.tokens_without > 1.05 * agent.row.tokens_with) == saves


def test_reading_a_folded_file_again_is_a_cost_of_folding(rig, folded):
    folded.step(Say(calls=[call("read", "again", path="file1.txt")]), file_text(1))
    folded.ask()
    assert (folded.row.refetches, folded.row.bill_without) == (1, 0)
    assert folded.row.bill_with > 0
