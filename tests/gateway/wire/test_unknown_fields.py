"""What the gateway does not know survives a splice in its own place, except a verdict on a call that it changed.

Each unknown field is named after its place and round, such as `x_delta_0`, so that it can be looked for afterwards.
"""

import json
import random
from dataclasses import dataclass

import pytest
from starlette.responses import JSONResponse, Response

from gateway.wire import WIRES, sse
from tests.support.rig import READ, hello

TOOLS = {
    "chat": {"type": "function", "function": READ},
    "messages": {"name": "read", "input_schema": READ["parameters"]},
    "responses": {"type": "function", **READ},
}
CALLS = {
    "recall": ("recall_context", '{"query":"x"}'),
    "sound": ("read", '{"path":"a"}'),
    "mended": ("read", '{"path":"b",}'),
    "asked again": ("read", "{}"),
}


@dataclass
class Round:
    """One upstream reply, which marks each place that it is asked about with an unknown field, or leaves it bare."""

    number: int
    steps: list
    chance: random.Random

    def __post_init__(self):
        self.expected = {}
        self.blocks = [(step, f"{step[0]}_{self.number}_{at}") for at, step in enumerate(self.steps)]
        self.call_ids = [name for step, name in self.blocks if step != "text"]
        self.reason = "calls" if self.call_ids else "text"

    def mark(self, place, name="", survives=True):
        if self.chance.random() < 0.3:
            return {}
        key = f"x_{place}_{name or self.number}"
        value = self.chance.choice([key + "!", 0, False, {"deep": [1]}, [key + "!"]])
        if survives:
            self.expected[key] = place, value
        return {key: value}

    def verdicts(self):
        by_id = {name: f"verdict on {name}" for name in self.call_ids}
        return [{"type": "danger", "status": {"tool_uses": by_id}}]

    def verdict_events(self):
        return [{"type": "x.verdict", "call": name, "says": f"verdict on {name}"} for name in self.call_ids]


def stays(step):
    return step in ("text", "sound", "mended")


def is_untouched(step):
    return step in ("text", "sound")


def messages_reply(round_, stream):
    mark, blocks, events = round_.mark, [], []
    for index, (step, name) in enumerate(round_.blocks):
        own = mark("block", name, stays(step))
        if step == "text":
            blocks.append({"type": "text", "text": f"Words {name}. "} | own)
            start, delta = blocks[-1] | {"text": ""}, {"type": "text_delta", "text": blocks[-1]["text"]}
        else:
            tool, arguments = CALLS[step]
            start = {"type": "tool_use", "id": name, "name": tool, "input": {}} | own
            blocks.append(start | {"input": arguments if step == "mended" else json.loads(arguments)})
            delta = {"type": "input_json_delta", "partial_json": arguments}
        if stream:
            at, kept = {"index": index}, is_untouched(step)
            events += [
                {"type": "content_block_start", **at, "content_block": start} | mark("start", name, kept),
                {"type": "content_block_delta", **at, "delta": delta | mark("piece", name, kept)},
                {"type": "content_block_delta", **at, "delta": {"type": "x_delta"} | mark("newpiece", name, kept)},
                {"type": "x.about", **at} | mark("about", name, kept),
                {"type": "content_block_stop", **at} | mark("stop", name, kept),
            ]
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": {"input_tokens": 5}}
    end = {"stop_reason": "tool_use" if round_.call_ids else "end_turn", "safeguard_results": round_.verdicts()}
    if not stream:
        return head | end | {"content": blocks} | mark("body")
    return [
        {"type": "message_start", "message": head | {"content": []} | mark("opening")},
        *events,
        *round_.verdict_events(),
        {"type": "x.event"} | mark("event"),
        {"type": "message_delta", "delta": end | mark("delta"), "usage": {"output_tokens": 5}} | mark("closing"),
        {"type": "message_stop"} | mark("last"),
    ]


def responses_reply(round_, stream):
    mark, items, events = round_.mark, [], []
    for index, (step, name) in enumerate(round_.blocks):
        item = {"id": f"item_{name}"} | mark("block", name, stays(step))
        at, kept = {"output_index": index, "item_id": item["id"]}, is_untouched(step)
        if step == "text":
            part = {"type": "output_text", "text": f"Words {name}. "} | mark("part", name)
            item, empty = item | {"type": "message", "role": "assistant", "content": [part]}, {"content": []}
            inner = [
                {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}},
                {"type": "response.output_text.delta", "content_index": 0, "delta": part["text"]},
            ]
        else:
            tool, arguments = CALLS[step]
            item |= {"type": "function_call", "call_id": name, "name": tool, "arguments": arguments}
            empty, inner = {"arguments": ""}, [{"type": "response.function_call_arguments.delta", "delta": arguments}]
        items.append(item)
        if stream:
            inner[-1] |= mark("piece", name, kept)
            events += [
                {"type": "response.output_item.added", **at, "item": item | empty} | mark("start", name, kept),
                *(event | at for event in inner),
                {"type": "x.about", **at} | mark("about", name, kept),
                {"type": "response.output_item.done", **at, "item": item} | mark("stop", name, kept),
            ]
    body = {"id": f"r{round_.number}", "status": "completed", "output": items, "checks": round_.verdicts()}
    if not stream:
        return body | mark("body")
    events = [
        {"type": "response.created", "response": {"id": body["id"], "output": []} | mark("opening")},
        *events,
        *round_.verdict_events(),
        {"type": "x.event"} | mark("event"),
        {"type": "response.completed", "response": body | mark("response")} | mark("closing"),
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def chat_reply(round_, stream):
    mark, calls, chunks = round_.mark, [], []
    texts = [f"Words {name}. " for step, name in round_.blocks if step == "text"]
    for step, name in round_.blocks:
        if step == "text":
            delta = {"content": f"Words {name}. "}
        else:
            function = dict(zip(("name", "arguments"), CALLS[step], strict=True))
            calls.append({"id": name, "type": "function", "function": function} | mark("call", name, stays(step)))
            delta = {"tool_calls": [calls[-1] | {"index": len(calls) - 1}]}
        if stream:
            choice = {"index": 0, "delta": delta | mark("delta", name)} | mark("choice", name)
            chunks.append({"id": "c", "choices": [choice]} | mark("chunk", name))
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop", "checks": round_.verdicts()}
    if not stream:
        message = {"role": "assistant", "content": "".join(texts), "tool_calls": calls} | mark("message")
        return {"id": "c", "choices": [end | {"message": message} | mark("choice")]} | mark("body")
    return [
        {"id": "c", "choices": [{"index": 0, "delta": {"role": "assistant"}}]},
        *chunks,
        *round_.verdict_events(),
        {"type": "x.event"} | mark("event"),
        {"id": "c", "choices": [end | {"delta": {}} | mark("lastchoice")]} | mark("closing"),
        {"id": "c", "choices": [], "usage": {"prompt_tokens": 5}} | mark("usage"),
    ]


REPLIES = {"chat": chat_reply, "messages": messages_reply, "responses": responses_reply}
PLACES = {
    "chat": {
        "body": ".",
        "message": ".choices.message",
        "call": ".choices.delta.tool_calls .choices.message.tool_calls",
        "delta": ".choices.delta",
        "choice": ".choices",
        "lastchoice": ".choices",
        "chunk": ".",
        "closing": ".",
        "usage": ".",
        "event": "x.event.",
    },
    "messages": {
        "body": "message.",
        "block": "content_block_start.content_block message.content",
        "start": "content_block_start.",
        "piece": "content_block_delta.delta",
        "newpiece": "content_block_delta.delta",
        "about": "x.about.",
        "stop": "content_block_stop.",
        "opening": "message_start.message message_delta.",
        "event": "x.event.",
        "delta": "message_delta.delta",
        "closing": "message_delta.",
        "last": "message_stop.",
    },
    "responses": {
        "body": ".",
        "block": "response.output_item.done.item .output",
        "part": "response.output_item.done.item.content .output.content",
        "start": "response.output_item.added.",
        "piece": "response.output_text.delta. response.function_call_arguments.delta.",
        "about": "x.about.",
        "stop": "response.output_item.done.",
        "opening": "response.created.response response.completed.response",
        "event": "x.event.",
        "response": "response.completed.response",
        "closing": "response.completed.",
    },
}
"""Where each mark must be found: an event's type, and the path inside it."""


def marks_in(value, path=()):
    for entry in value if isinstance(value, list) else ():
        yield from marks_in(entry, path)
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key.startswith("x_"):
            yield key, ".".join(path), inner
        else:
            yield from marks_in(inner, (*path, key))


def some_rounds(chance):
    def steps(*calls):
        chosen = [*calls, *["text"] * chance.randrange(3)]
        return chance.sample(chosen, len(chosen))

    plans = [steps("recall") for _ in range(chance.randrange(3))]
    if chance.random() < 0.25:
        plans += [["asked again"], ["sound", "text"]]
    else:
        plans.append(steps("sound", *chance.sample(["recall", "mended", "sound"], chance.randrange(4))))
    return [Round(number, plan, chance) for number, plan in enumerate(plans)]


def as_response(reply):
    if isinstance(reply, dict):
        return JSONResponse(reply)
    return Response(b"".join(map(sse.frame, reply)), media_type="text/event-stream")


def body_of(wire, events):
    collector = WIRES[wire].collector()
    for event in events:
        collector.read(event)
    assert collector.finished
    return collector.body()


def assert_names_its_own_block(wire, events):
    key, opening = ("index", "content_block_start") if wire == "messages" else ("output_index", "output_item.added")
    starts = [event for event in events if event["type"].endswith(opening)]
    assert [event[key] for event in starts] == list(range(len(starts)))
    marked = {}
    for event in events:
        for mark, _, _ in marks_in(event) if key in event else ():
            block = mark.split("_", 2)[2]
            assert marked.setdefault(event[key], block) == block


@pytest.mark.parametrize("stream", [False, True])
def test_unknown_fields_keep_their_places_and_only_untouched_calls_their_verdicts(rig, wire, stream):
    rig.start(extra_rounds=9)
    for seed in range(40):
        rounds = some_rounds(random.Random(seed))
        rig.say(*[as_response(REPLIES[wire](round_, stream)) for round_ in rounds])
        response = rig.post(wire, hello(wire, stream, tools=[TOOLS[wire]], max_tokens=99, store=False))
        lines = response.text.splitlines()
        got = [json.loads(line[6:]) for line in lines if line.startswith("data: {")] if stream else [response.json()]

        found = [(key, f"{it.get('type', '')}.{path}", value) for it in got for key, path, value in marks_in(it)]
        for round_ in rounds:
            for key, (place, value) in round_.expected.items():
                assert any((key, path, value) in found for path in PLACES[wire][place].split()), (seed, key)
        blocks = [block for round_ in rounds for block in round_.blocks]
        for step, name in blocks:
            assert (f"verdict on {name}" in response.text) == (step == "sound"), (seed, name)
        reply = WIRES[wire].read_reply(body_of(wire, got) if stream else got[0])
        assert [call.id for call in reply.calls] == [name for step, name in blocks if step in ("sound", "mended")]
        assert all(call.value in ({"path": "a"}, {"path": "b"}) for call in reply.calls)
        assert reply.text == "".join(f"Words {name}. " for step, name in blocks if step == "text")
        if stream and wire != "chat":
            assert_names_its_own_block(wire, got)
        if stream and wire == "responses":
            assert [event["sequence_number"] for event in got] == list(range(len(got)))


def test_claude_codes_verdict_is_the_last_rounds_alone_and_stands_in_the_delta(rig):
    rounds = [Round(0, ["recall"], random.Random(0)), Round(1, ["sound"], random.Random(0))]
    rig.start().say(*[as_response(messages_reply(round_, stream=True)) for round_ in rounds])
    response = rig.post("messages", hello("messages", True, tools=[TOOLS["messages"]]))
    [closing] = [json.loads(line[6:]) for line in response.text.splitlines() if '"message_delta"' in line]
    assert closing["delta"]["safeguard_results"] == rounds[1].verdicts()


def test_a_held_frame_keeps_its_name_and_its_bytes(rig):
    odd = b'event: progress\ndata: {"done": 1}\n\nevent: note\ndata: plain words\n\n'
    *chunks, usage = map(sse.frame, chat_reply(Round(0, ["recall"], random.Random(0)), stream=True))
    rig.start().say(Response(b"".join([*chunks, odd, usage]), media_type="text/event-stream"))
    assert odd in rig.post("chat", hello("chat", True, tools=[TOOLS["chat"]])).content
