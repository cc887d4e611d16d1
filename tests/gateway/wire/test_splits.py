"""However a stream is cut into reads, the client gets the same bytes."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cortex.model.prompt import Usage
from gateway.demo.answers import Answer, Say, frames
from gateway.upstream.response import Response
from gateway.wire import sse
from tests.support.rig import READ, call, hello

REPLIES = {
    "text": [Say("Grüße 🙂, <not a call>.\n\nBye.", thinking="Hm.")],
    "calls": [Say("Reading.", [call("read", "a", path="é"), call("read", "b", path="y")])],
    "a call in text": [Say('<tool_call>{"name": "read", "arguments": {"path": "x"}}</tool_call>')],
    "a hidden round": [Say("Looking.", [call("recall_context", query="x")]), Say("Found 世界.")],
}
SHARES = st.lists(st.floats(0, 1), max_size=40) | st.just([at / 9_000 for at in range(9_000)])


def cut(data, shares):
    places = sorted({0, len(data), *(int(share * len(data)) for share in shares)})
    return [data[start:end] for start, end in pairwise(places)]


@settings(max_examples=400)
@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"\n\n", b"data: {}", b":"])).map(b"".join), SHARES)
def test_frames_are_the_same_and_lose_no_byte(data, shares):
    whole, pieces = sse.Splitter(), sse.Splitter()
    expected = whole.feed(data)
    assert [frame for piece in cut(data, shares) for frame in pieces.feed(piece)] == expected
    assert b"".join(expected) + pieces.rest == data


@pytest.mark.parametrize("mode", ["observe", "intervene"])
def test_the_gateways_output_is_the_same(rig, wire, mode):
    """The reads are given to the gateway directly, since a socket would join them again."""
    tool = {"chat": {"type": "function", "function": READ}, "responses": {"type": "function", **READ}}
    request = json.dumps(
        hello(wire, True, tools=[tool.get(wire, {"name": "read", "input_schema": READ["parameters"]})])
    )
    rounds = []

    async def send(*_):
        async def reads():
            for piece in rounds.pop(0):
                yield piece

        chunks = reads()
        return Response(200, [(b"content-type", b"text/event-stream")], chunks, chunks.aclose)

    rig.start(mode=mode).services.upstreams[""].send = send

    @settings(max_examples=25)
    @given(st.sampled_from(sorted(REPLIES)), st.sampled_from([b"\n", b"\r\n", b"\r"]), SHARES)
    def check(name, newline, shares):
        answers = [Answer(say, str(at), "scripted", Usage(9, 0, 0, 9), "s") for at, say in enumerate(REPLIES[name])]
        streams = [b"".join(frames(wire, answer, {})).replace(b"\n", newline) for answer in answers]
        outputs = []
        for places in ([], shares):
            rounds[:] = [cut(stream, places) for stream in streams]
            outputs.append(rig.post(wire, request.encode()).content)
        assert outputs[0] == outputs[1]
        assert (outputs[0] == streams[0]) == (mode == "observe" or name in ("text", "calls"))

    check()
