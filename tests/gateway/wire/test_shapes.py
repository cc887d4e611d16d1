"""Bad input is `Malformed`, a stream is whole once it has said why it ends, and our own faults are booked as ours."""

import copy
import json
import random
from contextlib import suppress

import pytest
from starlette.responses import Response

from benchmarks.spoiling import conversation
from cortex.model.conversation import Call
from cortex.model.prompt import Amendment, Usage
from gateway.demo.answers import BODIES, Answer, Say, frames
from gateway.wire import WIRES, sse
from gateway.wire.jsonio import split
from gateway.wire.request import Request
from gateway.wire.shapes import Malformed, TooManyValues
from gateway.wire.value_limit import MAX_VALUES, has_too_many_values
from tests.gateway.wire.test_unknown_fields import TOOLS
from tests.support.rig import call, hello

ANSWER = Answer(Say("Reading.", [call("read", path="a")], "Hm."), "1", "scripted", Usage(9, 0, 0, 9), "s")
WRONG = [None, True, 0, -1, 7.5, "", "x", [], [7], [[]], [{}], {}, {"type": []}, {"x": {}}]
MODES = ["observe", "intervene"]


def places_in(value):
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def spoiled(value, chance):
    value = copy.deepcopy(value)
    for _ in range(chance.randint(1, 2)):
        holder, key = chance.choice(list(places_in(value)))
        holder[key] = copy.deepcopy(chance.choice(WRONG))
        if isinstance(holder, dict) and len(holder) > 1 and chance.random() < 0.15:
            del holder[key]
    return value


def read_request(wire, chance):
    options = {"tool_choice": {"type": "tool", "name": "read"}, "max_tokens": 9, "n": 1, "thinking": {"type": "x"}}
    assert Request(wire, json.dumps(spoiled(conversation(wire.name, 2) | options, chance)).encode()).prompt.tokens >= 0


def splice(wire, body, events, chance):
    reply = wire.read_reply(body)
    calls = [chance.choice([None, it, Call("new", "read", "{}")]) for it in reply.calls]
    amended = wire.amend(body, Amendment(chance.choice([reply.text, reply.text[:3], ""]), tuple(calls)))
    splicer = wire.splicer()
    for _ in range(2):
        splicer.complete(amended, events[:1], events[1:])
    splicer.end(wire.join([amended, amended]))


def read_body(wire, chance):
    splice(wire, spoiled(BODIES[wire.name](ANSWER), chance), [], chance)


def read_stream(wire, chance):
    events = spoiled([sse.payload(frame) for frame in frames(wire.name, ANSWER, {})], chance)
    events, collector = [event for event in events if isinstance(event, dict)], wire.collector()
    for event in events:
        with suppress(Malformed):
            collector.read(event)
            wire.splicer().renumber(event)
    splice(wire, collector.body(), events, chance)


@pytest.mark.parametrize("read", [read_request, read_body, read_stream])
def test_json_of_the_wrong_shape_raises_malformed_and_nothing_else(wire, read):
    refused = 0
    for seed in range(600):
        try:
            read(WIRES[wire], random.Random(seed))
        except Malformed:
            refused += 1
    assert 0 < refused < 600


@pytest.mark.parametrize("text", [",[{", '\\",', ',\\\\", "'])
def test_what_is_inside_strings_does_not_count_as_values(text):
    body = json.dumps({"first": "\\", "messages": [text * MAX_VALUES]}).encode()
    assert len(split(body)["messages"]) == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_limit_on_values_is_exact_among_escapes_and_when_a_body_comes_again(seed):
    chance = random.Random(seed)
    texts = ["".join(chance.choices('\\\\\\",[', k=300_000)) for _ in range(3)] + ["\\" * 300_001]

    def body(values):
        """The object, its second field and the two lists count too."""
        return json.dumps({"texts": texts, "zeros": [0] * (values - len(texts) - 2)}).encode()

    for _ in range(2):
        assert not has_too_many_values(body(MAX_VALUES))
        assert has_too_many_values(body(MAX_VALUES + 1))


@pytest.mark.parametrize("value", ["0", '"\\\\"', '"\\""', "[]"])
def test_values_count_however_the_strings_before_them_end(value):
    with pytest.raises(TooManyValues):
        split(f'{{"a": "\\\\", "b": "\\"", "c": [{f"{value}," * MAX_VALUES}0]}}'.encode())


@pytest.mark.parametrize("mode", MODES)
def test_a_finished_stream_without_its_last_event_gets_no_error(rig, wire, mode):
    stream = b"".join(list(frames(wire, ANSWER, {}))[:-1])
    if wire == "responses":  # Only the last event says why the reply ends, but some servers write Chat's in its place.
        stream += b"data: [DONE]\n\n"
    rig.start(mode=mode).say(Response(stream, media_type="text/event-stream"))
    assert rig.post(wire, hello(wire, True, tools=[TOOLS[wire]])).content == stream
    assert (rig.rows()[0].status, rig.rows()[0].verdict) == ("ok", "CONTRACT VERIFIED")


def broken(*_):
    raise AttributeError


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("where", ["request", "stream", "reply"])
def test_a_fault_in_reading_is_booked_as_the_gateways_and_harms_no_byte(rig, monkeypatch, mode, where):
    wire, stream = WIRES["chat"], where == "stream"
    reply = b"".join(frames("chat", ANSWER, {})) if stream else json.dumps(BODIES["chat"](ANSWER)).encode()
    request = json.dumps(hello("chat", stream, tools=[TOOLS["chat"]])).encode()
    rig.start(mode=mode).say(Response(reply, media_type="text/event-stream" if stream else "application/json"))
    targets = {"request": (wire, "read_options"), "stream": (wire.collector, "read"), "reply": (wire, "read_usage")}
    monkeypatch.setattr(*targets[where], broken)
    assert rig.post("chat", request).content == reply
    [row] = rig.rows()
    assert row.status == "failed"
    assert "AttributeError at test_shapes.py" in row.detail.warnings[0]
    assert where != "request" or rig.last.raw == request
