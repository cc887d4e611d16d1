"""What is particular to Messages and to Responses."""

import json

import pytest

from archive.pointer import pointer_to
from cortex.model.conversation import Call, Result, Role, Thinking
from gateway.demo.answers import Say
from gateway.wire.content import markers_in
from tests.support.rig import READ, call, file_text, hello

FIRST = pointer_to(file_text(1))
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def packets(asked):
    items = asked.body.get("messages") or asked.body["input"]
    return [item for item, message in zip(items, asked.messages, strict=True) if "<archived-rounds" in message.text]


def folded(rig, wire, **options):
    return rig.start(budget=16_000, keep_rounds=3).agent(wire, **options).read_files(8)


def test_a_marker_at_the_end_of_the_packets_takes_the_lifetime_of_the_clients_next(rig):
    agent = folded(rig, "messages", system=[{"type": "text", "text": "Be careful."} | HOUR])
    assert list(markers_in(packets(rig.last)[-1])) == [{"cache_control": {"type": "ephemeral"}}]
    agent.history[-1]["content"][-1] |= HOUR
    agent.ask()
    assert list(markers_in(packets(rig.last)[-1])) == [HOUR]
    assert list(markers_in(rig.last.body["messages"][-1])) == [HOUR]


def test_the_clients_four_markers_leave_no_slot_to_take(rig):
    folded(rig, "messages", system=[{"type": "text", "text": f"Part {n}."} | HOUR for n in range(3)])
    assert not list(markers_in(packets(rig.last)[-1]))
    assert not rig.provider.rejections


@pytest.mark.parametrize("wire", ["chat", "responses"])
@pytest.mark.parametrize(("model", "marked"), [("gpt-5.6", True), ("gpt-5.5", False), ("scripted", False)])
def test_a_breakpoint_is_held_only_on_models_that_take_one(rig, wire, model, marked):
    folded(rig, wire, model=model)
    assert list(markers_in(packets(rig.last)[-1])) == [{"prompt_cache_breakpoint": {"mode": "explicit"}}] * marked


def test_counting_tokens_sees_the_folded_view_and_changes_nothing(rig):
    agent = folded(rig, "messages")
    agent.fork().ask()
    sent = rig.last
    body = sent.body | {"messages": agent.history, "tools": sent.body["tools"][:1]}
    states = rig.services.databases.archive.query("SELECT digest FROM states")
    count = rig.http.post(f"{rig.url}/v1/messages/count_tokens", json=body, headers={"X-Gateway-Budget": "3000"})
    assert count.json() == {"input_tokens": sent.usage.input}
    assert rig.services.databases.archive.query("SELECT digest FROM states") == states


def test_threads_are_declined_only_when_intervening(rig):
    body = hello("messages", thread={"type": "continue", "previous_message_id": "msg_1"})
    refused = rig.start().post("messages", body)
    assert (refused.status_code, refused.json()["error"]["type"]) == (400, "invalid_request_error")
    assert refused.json()["error"]["details"]["error_code"] == "thread_unsupported_request"
    assert rig.post("messages", body, headers={"X-Gateway-Mode": "observe"}).status_code == 200


def test_bound_thinking_survives_hidden_rounds_and_folds_only_at_a_users_turn(rig, stream):
    rig.provider.binds_thinking = True
    agent = (
        rig.start(log_rounds=100)
        .agent("messages", stream, model="claude-sonnet-9")
        .read_files(40, thinking="On we go.")
    )
    assert not rig.last.pointers
    agent.step(Say("All read.", thinking="Finished."))
    agent.user("Again.").read_files(1, thinking="New thinking.")
    assert FIRST in rig.last.text
    assert not any(isinstance(part, Thinking) for part in rig.last.parts)
    rig.say(
        Say("Looking.", [call("recall_context", "r1", id=FIRST)], "First thought."),
        Say("And.", [call("recall_context", "r2", query="1007"), call("read", "c9", path="x")], "Second thought."),
    )
    agent.ask()
    rig.start()
    agent.results(("c9", "text")).read_files(2, thinking="Later.")
    thoughts = [part.text for part in rig.last.parts if isinstance(part, Thinking)]
    assert thoughts == ["New thinking.", "First thought.", "Second thought.", "Later."]
    assert not rig.provider.rejections


def test_a_rejected_signature_is_recovered_from_once_and_recorded(rig):
    rig.provider.binds_thinking = True
    agent = rig.start(mode="observe").agent("messages", model="claude-sonnet-4-6").read_files(2, thinking="Old.")
    rig.start(mode="intervene")
    agent.read_files(1, thinking="New.")
    assert "signature" in agent.row.detail.warnings[0]
    agent.read_files(2, thinking="New.")
    assert len(rig.provider.rejections) == 1
    assert {part.text for part in rig.last.parts if isinstance(part, Thinking)} == {"New."}


def test_manual_thinking_keeps_the_turn_opening_with_thinking(rig):
    manual = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    agent = rig.start().agent("messages", model="claude-sonnet-4-5", extra=manual).read_files(1, thinking="Opening.")
    for _ in range(15):
        agent.read_files(2).read_files(1, thinking="Interleaved.")
    assert rig.last.pointers
    for asked in rig.provider.requests[1:]:
        asker = max(
            at for at, message in enumerate(asked.messages) if message.role is Role.USER and not message.results
        )
        assert isinstance(asked.messages[asker + 1].parts[0], Thinking)
        assert "Opening." in asked.text


def test_codex_style_requests_fold_and_recall(rig):
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]}
    compaction = {"type": "compaction", "encrypted_content": "opaque"}
    history = [tools, compaction, {"role": "user", "content": "Go."}]
    for number in range(1, 10):
        output = [{"type": "input_text", "text": file_text(number)}]
        history += [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed {number}"},
            {"type": "custom_tool_call", "call_id": f"c{number}", "name": "exec", "input": f"cat {number}"},
            {"type": "custom_tool_call_output", "call_id": f"c{number}", "output": output},
        ]
    rig.start(budget=16_000, keep_rounds=3)
    rig.say(Say(calls=[call("recall_context", id=FIRST)]), Say(calls=[Call("c10", "exec", "ls {", freeform=True)]))
    reply = rig.post("responses", {"model": "m", "input": history, "store": False}).json()
    assert [(item["type"], item["input"]) for item in reply["output"]] == [("custom_tool_call", "ls {")]
    assert ("tools" not in rig.last.body, rig.last.body["store"]) == (True, False)
    assert rig.last.tools == ["exec", "recall_context"]
    assert rig.last.body["input"][1] == compaction
    assert all(item in rig.last.body["input"] for item in history[-3:])
    assert rig.last.results[-1].text == file_text(1)


@pytest.mark.parametrize("first_mode", ["observe", "intervene"])
def test_a_chain_on_the_server_keeps_its_first_tool_list_and_is_not_folded(rig, first_mode):
    rig.start()
    body = {"model": "m", "input": "Hello", "tools": [{"type": "function", **READ}]}
    reply = rig.post("responses", body, headers={"X-Gateway-Mode": first_mode})
    first_tools = rig.last.tools
    for _ in range(2):
        reply = rig.start().post("responses", body | {"previous_response_id": reply.json()["id"]})
        assert (rig.last.tools, rig.last.body["input"]) == (first_tools, "Hello")
    assert rig.row(reply.headers["x-gateway-request-id"]).detail.reasons == ["the history is held on the server"]


def test_a_chain_gets_the_result_of_a_recall_that_stood_beside_its_call(rig):
    body = {"model": "m", "input": "Hello", "tools": [{"type": "function", **READ}]}
    rig.start().say(Say(calls=[call("recall_context", "r", query="x"), call("read", "c", path="x")]))
    reply = rig.post("responses", body).json()
    assert [item["name"] for item in reply["output"]] == ["read"]
    output = [{"type": "function_call_output", "call_id": "c", "output": "text"}]
    assert rig.post("responses", body | {"previous_response_id": reply["id"], "input": output}).status_code == 200
    assert rig.last.results[-1] == Result("c", "text")
    assert not rig.provider.rejections


def test_a_websocket_upgrade_is_declined_so_that_the_client_falls_back(rig):
    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-key": "a" * 22 + "=="}
    assert rig.start().http.get(f"{rig.url}/v1/responses", headers=headers).status_code == 426


def test_gemini_signatures_and_unnumbered_calls_survive_a_recall(rig):
    from starlette.responses import Response

    signature = {"extra_content": {"google": {"thought_signature": "sig"}}}
    calls = [
        {"id": "r", "function": {"name": "recall_context", "arguments": '{"query":"x"}'}} | signature,
        {"id": "c", "function": {"name": "read", "arguments": '{"path":"x"}'}},
    ]
    choices = [*({"delta": {"tool_calls": [each]}} for each in calls), {"delta": {}, "finish_reason": "stop"}]
    events = "".join(f"data: {json.dumps({'id': 'g', 'choices': [choice]})}\n\n" for choice in choices)
    rig.start().say(Response(events, media_type="text/event-stream"))
    body = hello("chat", True, tools=[{"type": "function", "function": READ}])
    assert "recall_context" not in rig.post("chat", body).text
    body["messages"] += [
        {"role": "assistant", "tool_calls": [calls[1] | {"type": "function"}]},
        {"role": "tool", "tool_call_id": "c", "content": "text"},
    ]
    rig.post("chat", body)
    assert rig.last.body["messages"][1]["tool_calls"] == [each | {"type": "function"} for each in calls]


def test_a_chain_continues_from_the_last_hidden_round(rig, stream):
    agent = rig.start().agent("responses", stream, extra={"store": True}).user("Hello")
    rig.say(Say(calls=[call("recall_context", query="x")]), Say("The answer."))
    agent.ask()
    agent.history = []
    agent.user("Next").ask(previous_response_id=agent.response_id)
    assert rig.last.text.endswith("The answer.\nNext")
    assert not rig.provider.rejections


def test_a_recalled_text_is_cached_at_once(rig):
    agent = folded(rig, "messages")
    rig.say(Say(calls=[call("recall_context", id=FIRST)]), Say("Found."))
    agent.ask()
    assert list(markers_in(rig.last.body["messages"][-1])) == [{"cache_control": {"type": "ephemeral"}}]
    assert not rig.provider.rejections


def test_a_fold_into_many_packets_still_marks_the_last_cached_one(rig):
    agent = folded(rig, "messages")
    rig.start(budget=500_000, fold=False, log_rounds=100)
    for _ in range(12):
        agent.read_files(1).history.append({"role": "system", "content": "A reminder."})
    before = len(packets(rig.last))
    agent.read_files(1)
    rig.start(budget=30_000, fold=True)
    agent.ask()
    marked = [at for at, packet in enumerate(packets(rig.last), 1) if any(markers_in(packet))]
    assert marked == [before, len(packets(rig.last))]
    assert marked[1] - marked[0] > 2
