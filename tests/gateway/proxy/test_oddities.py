"""Servers and clients that depart from the usual shapes."""

import json

import pytest
from starlette.responses import JSONResponse, Response

from gateway.demo.answers import Say
from tests.support.rig import READ, call, file_text, hello

CHAT_TOOLS = [{"type": "function", "function": READ}]
FLAT_TOOLS = [{"type": "function", **READ}]


def recall(call_id="r", **arguments):
    return call("recall_context", call_id, **arguments)


def named_events(events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(text, media_type="text/event-stream")


def events_in(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]


def chat_stream(deltas, media_type="text/event-stream"):
    choices = [*({"index": 0, "delta": delta} for delta in deltas), {"index": 0, "delta": {}, "finish_reason": "stop"}]
    chunks = [json.dumps({"id": "c", "choices": [choice]}) for choice in choices]
    return Response("".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]), media_type=media_type)


def entry(name, arguments, **fields):
    return fields | {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


@pytest.mark.parametrize("mode", ["observe", "intervene"])
def test_mistrals_reasoning_blocks_pass(rig, mode):
    thinking = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]}
    sent = chat_stream([{"role": "assistant", "content": ""}, thinking, thinking, {"content": "Hi"}])
    rig.start(mode=mode).say(sent)
    assert rig.post("chat", hello("chat", True)).content == sent.body
    assert rig.rows()[0].status == "ok"


@pytest.mark.parametrize("media_type", ["text/plain", "application/json", None])
def test_a_stream_under_another_content_type_is_still_a_stream(rig, media_type):
    recalling = chat_stream([{"tool_calls": [entry("recall_context", {"query": "x"}, id="r", index=0)]}], media_type)
    rig.start().say(recalling, chat_stream([{"content": "Hi"}], media_type))
    reply = rig.post("chat", hello("chat", True, tools=CHAT_TOOLS))
    assert ("Hi" in reply.text, "recall_context" in reply.text) == (True, False)


@pytest.mark.parametrize("fields", [{"id": ""}, {"id": "call_0", "index": 0}])
def test_whole_calls_that_share_an_id_stay_apart(rig, fields):
    calls = [entry("recall_context", {"query": "x"}, **fields), *(entry("read", {"path": p}, **fields) for p in "ab")]
    rig.start().say(chat_stream([{"role": "assistant", "tool_calls": calls}]))
    deltas = [
        event["choices"][0]["delta"] for event in events_in(rig.post("chat", hello("chat", True, tools=CHAT_TOOLS)))
    ]
    got = [each["function"] for delta in deltas for each in delta.get("tool_calls", ())]
    assert got == [each["function"] for each in calls[1:]]


def test_openrouters_reasoning_details_return_whole_in_a_hidden_round(rig):
    def detail(**fields):
        return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}

    recalling = {"tool_calls": [entry("recall_context", {"query": "x"}, id="r", index=0)]}
    rig.start().say(chat_stream([detail(text="a"), detail(text="b"), detail(signature="S"), recalling]))
    rig.post("chat", hello("chat", True, tools=CHAT_TOOLS))
    assert rig.last.body["messages"][1]["reasoning_details"] == detail(text="ab", signature="S")["reasoning_details"]


def llama_stream(number, text, calls):
    """No indexes or sequence numbers, no id on a call, and every item is closed at the very end."""
    part, at = {"type": "output_text", "annotations": [], "text": text}, {"item_id": f"msg_{number}"}
    message = {"type": "message", "id": at["item_id"], "role": "assistant", "content": [part]}
    items = [{"type": "function_call", "call_id": it.id, "name": it.name, "arguments": it.arguments} for it in calls]
    steps = [
        ("created", {"response": {"id": f"resp_{number}"}}),
        ("output_item.added", {"item": message | {"content": []}}),
        ("content_part.added", at | {"part": part | {"text": ""}}),
        ("output_text.delta", at | {"delta": text}),
        *(("output_item.added", {"item": item | {"arguments": ""}}) for item in items),
        ("output_text.done", at | {"text": text}),
        *(("output_item.done", {"item": item}) for item in (message, *items)),
        ("completed", {"response": {"id": f"resp_{number}", "status": "completed", "output": [message, *items]}}),
    ]
    return named_events({"type": f"response.{kind}", **fields} for kind, fields in steps)


def test_llama_cpps_responses_events_splice(rig):
    mixed = [recall("r2", query="x"), call("read", "c", path="a")]
    rig.start().say(llama_stream(1, "Look.", [recall(query="x")]), llama_stream(2, "Now.", mixed))
    events = events_in(rig.post("responses", hello("responses", True, store=False, tools=FLAT_TOOLS)))
    output = events[-1]["response"]["output"]
    assert [item.get("name", item.get("id")) for item in output] == ["msg_1", "msg_2", "read"]
    assert [event["item"] for event in events if event["type"].endswith("item.done")] == output
    assert [event["delta"] for event in events if event["type"] == "response.output_text.delta"] == ["Look.", "Now."]


def block_events(index, block):
    text_keys = [key for key in ("text", "thinking", "signature") if key in block]
    deltas = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations", ())]
    deltas += [{"type": f"{key}_delta", key: block[key]} for key in text_keys]
    deltas += [{"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}] * ("input" in block)
    start = {key: value for key, value in block.items() if key != "citations"} | dict.fromkeys(text_keys, "")
    yield {
        "type": "content_block_start",
        "index": index,
        "content_block": start | ({"input": {}} if "input" in block else {}),
    }
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def messages_stream(blocks, stop):
    usage = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    middle = [event for index, block in enumerate(blocks) for event in block_events(index, block)]
    closing = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}
    return named_events([{"type": "message_start", "message": head}, *middle, closing, {"type": "message_stop"}])


TEXT, THOUGHT = {"type": "text", "text": "Words."}, {"type": "thinking", "thinking": "Hm.", "signature": "s"}
CITED = TEXT | {"citations": [{"type": "char_location", "cited_text": "a", "document_index": 0}]}
RECALL = {"type": "tool_use", "id": "r", "name": "recall_context", "input": {"query": "x"}}
SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
]


@pytest.mark.parametrize(
    "first",
    [
        [THOUGHT, TEXT, THOUGHT, TEXT, RECALL],
        [TEXT, RECALL, CITED, *SEARCH],
        [{"type": "redacted_thinking", "data": "d"}, RECALL],
    ],
)
def test_every_kind_of_block_survives_a_splice(rig, first):
    second = [THOUGHT, *SEARCH, CITED]
    agent = rig.start().agent("messages", stream=True).user("Hi")
    rig.say(messages_stream(first, "tool_use"), messages_stream(second, "refusal"))
    assert agent.ask().stop == "refusal"
    got = [block.model_dump(exclude_none=True, warnings=False) for block in agent.events[-1].message.content]
    assert got == [block for block in first + second if block is not RECALL]
    assert rig.last.body["messages"][1]["content"] == first


def test_an_error_in_a_hidden_round_keeps_its_type(rig):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "later"}}
    rig.start().say(Say(calls=[recall(query="x")]), JSONResponse(overloaded, 529))
    tools = [{"name": "read", "input_schema": READ["parameters"]}]
    assert (
        overloaded["error"].items()
        <= events_in(rig.post("messages", hello("messages", True, tools=tools)))[-1]["error"].items()
    )


def test_a_hidden_round_stays_on_its_own_branch(rig, wire):
    first = rig.start().agent(wire).user("Hi")
    first.step(Say("Hello."))
    second = first.fork()
    rig.say(Say(calls=[recall(query="first branch")]), Say("Yes."))
    first.user("Is X true?").ask()
    second.user("Is Y true?").step(Say("Yes."))
    second.user("Why?").ask()
    assert "first branch" not in rig.last.text


def test_a_client_that_strips_think_tags_keeps_its_hidden_round(rig):
    agent = rig.start().agent("chat").user("Go")
    rig.say(Say(calls=[recall(query="needle")]), Say("<think>Hm</think>Reading.", [call("read", "c", path="a")]))
    agent.ask()
    agent.history[-1]["content"] = "Reading."
    agent.results(("c", "text")).ask()
    assert "needle" in rig.last.text


def test_the_gateways_own_assistant_message_has_the_reasoning_field_that_deepseek_demands(rig):
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat", model="deepseek-v4").read_files(2, thinking="Hm.")
    agent.history.append({"role": "system", "content": "A reminder."})
    agent.read_files(8, thinking="Hm.")
    replies = [message for message in rig.last.body["messages"] if message["role"] == "assistant"]
    assert {message.get("reasoning_content") for message in replies} == {" ", "Hm."}


def test_a_conversation_on_the_server_is_not_asked_twice(rig):
    rig.start().say(Say(calls=[call("read")]))
    rig.post("responses", hello("responses", conversation="conv_1", tools=FLAT_TOOLS))
    assert (len(rig.provider.requests), rig.rows()[0].verdict) == (1, "FAILED")


def test_a_reply_that_is_fetched_later_cannot_recall(rig):
    body = {"model": "m", "input": "Hello", "tools": FLAT_TOOLS}
    first = rig.start().post("responses", body).json()
    rig.post("responses", body | {"previous_response_id": first["id"], "background": True})
    assert rig.last.tools == ["read"]


def test_a_reference_to_a_stored_item_keeps_its_round(rig):
    history = [{"role": "user", "content": "Go."}]
    for number in range(9):
        made = {"type": "function_call", "call_id": f"c{number}", "name": "read", "arguments": "{}"}
        output = {"type": "function_call_output", "call_id": f"c{number}", "output": file_text(number)}
        history += [*[{"type": "item_reference", "id": "rs_1"}] * (number == 1), made, output]
    rig.start(budget=16_000, keep_rounds=3).post("responses", {"model": "m", "input": history, "tools": FLAT_TOOLS})
    assert rig.last.pointers
    assert all(item in rig.last.body["input"] for item in history[3:6])


def test_a_selection_sends_no_id_without_its_reasoning(rig):
    history = []
    for number in range(30):
        said = {"id": f"msg_{number}", "role": "assistant", "content": [{"type": "output_text", "text": "Noted."}]}
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed"}
        history += [{"role": "user", "content": file_text(number, 20)}, reasoning, said]
    rig.start(budget=4_000).post("responses", {"model": "m", "input": [*history, {"role": "user", "content": "3007?"}]})
    assert "Noted." in rig.last.text
    assert not [item for item in rig.last.body["input"] if "id" in item]


def test_a_fold_that_takes_the_clients_only_marker_leaves_one(rig):
    agent = rig.start(budget=16_000, keep_rounds=3).agent("messages").user("Hi")
    agent.step(Say("Hello."))
    agent.user([{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}]).read_files(8)
    tools = [{"name": "read", "input_schema": READ["parameters"]}]
    rig.post("messages", {"model": "scripted", "messages": agent.history, "tools": tools})
    assert b"cache_control" in rig.last.raw
