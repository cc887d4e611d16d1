"""What the gateway has no reason to touch arrives as it was sent, in both modes."""

import asyncio
import gc
import gzip
import json
import socket
import threading

import brotli
import pytest
from starlette.responses import Response, StreamingResponse

from archive.compression import zstd
from gateway.demo.answers import Say, frames
from gateway.proxy.client import Client
from tests.support.rig import PATHS, READ, call, eventually, file_text, hello

SSE = "text/event-stream"


@pytest.fixture(params=["observe", "intervene"])
def gateway(rig, request):
    return rig.start(mode=request.param)


def with_tools(wire, stream=False):
    tool = {"chat": {"type": "function", "function": READ}, "responses": {"type": "function", **READ}}
    return hello(wire, stream, tools=[tool.get(wire, {"name": "read", "input_schema": READ["parameters"]})])


def streaming(say, produce, **options):
    """A reply whose frames go through `produce`, an async generator."""

    def script(asked):
        return StreamingResponse(
            produce(frames(asked.wire.name, asked.answer(say), asked.body)), media_type=SSE, **options
        )

    return script


def test_an_untouched_request_and_a_valid_reply_keep_their_bytes(gateway, wire, stream):
    body = json.dumps(hello(wire, stream, zeta=1.50, alpha="é"), indent=3).encode()
    say = Say("Grüße 🙂", thinking="Hm.")
    direct = []

    def script(asked):
        from gateway.demo.answers import BODIES

        answer = asked.answer(say)
        data = b": hi\r\n\r\n" + b"".join(frames(wire, answer, asked.body)).replace(b"\n", b"\r\n")
        direct.append(data if stream else json.dumps(BODIES[wire](answer), indent=1).encode())
        return Response(direct[0], media_type=SSE if stream else "application/json")

    gateway.say(script)
    reply = gateway.post(wire, body)
    assert (gateway.last.raw, reply.content) == (body, direct[0])
    row = gateway.row(reply.headers["x-gateway-request-id"])
    assert (row.status, row.resolved_model, row.bill_with) == ("ok", "scripted", row.bill_without)
    assert row.estimated == (wire == "chat" and stream)


def test_a_valid_call_that_was_held_keeps_its_bytes(rig, wire):
    sent = []

    async def produce(all_frames):
        sent.extend([*all_frames[:-2], b'event: novel\ndata: {"type":"novel"}\n\n', *all_frames[-2:]])
        for frame in sent:
            yield frame

    rig.start().say(streaming(Say("Reading.", [call("read", path="x")]), produce))
    assert rig.post(wire, with_tools(wire, True)).content == b"".join(sent)


def test_observe_stores_no_content(rig):
    rig.start(mode="observe").agent("chat").read_files(40)
    assert not rig.last.pointers
    assert any(row.decision == "fold" and row.detail.packets for row in rig.rows(40))
    rig.close()
    stored = b"".join(path.read_bytes() for path in rig.home.rglob("*") if path.is_file())
    assert b"file1.txt" not in stored
    assert not (rig.home / "archive.db").exists() or not rig.services.databases.archive.query("SELECT 1 FROM texts")


def test_headers_pass_except_the_gateways_own(gateway):
    sent = {
        "authorization": "Bearer login",
        "anthropic-beta": "a,b",
        "x-gateway-note": "x",
        "connection": "x-hop",
        "x-hop": "1",
    }
    gateway.post("messages", hello("messages"), headers=sent, params={"beta": "true"})
    headers = gateway.last.headers
    assert (headers["authorization"], headers["anthropic-beta"]) == ("Bearer login", "a,b")
    assert [name for name in headers if name.startswith(("x-gateway", "x-hop"))] == ["x-gateway-via"]
    assert gateway.last.target.endswith("/v1/messages?beta=true")


@pytest.mark.parametrize("status", [302, 400, 429, 529])
def test_errors_and_redirects_are_relayed_as_they_are(gateway, stream, status):
    headers = {"retry-after": "7", "x-ratelimit-remaining": "0", "location": "/v1/models", "content-encoding": "gzip"}
    response = Response(gzip.compress(b'{"error": "its own words"}'), status, headers)
    response.raw_headers += [(b"set-cookie", b"a=1"), (b"set-cookie", b"b=2")]
    gateway.say(response)
    reply = gateway.post("chat", hello("chat", stream))
    assert (reply.status_code, reply.text) == (status, '{"error": "its own words"}')
    assert all(reply.headers.get_list(name) == [value] for name, value in headers.items())
    assert reply.headers.get_list("set-cookie") == ["a=1", "b=2"]
    assert len(gateway.provider.requests) == 1


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/api/v1", "/v1/files/a%2Fb?x=%20&y", "/api/v1/files/a%2Fb?x=%20&y"),
        ("/v1/", "/api/hello", "/api/hello"),
        ("", "/v1/models", "/v1/models"),
        ("/backend/codex", "/v1/models", "/backend/codex/models"),
        ("/api/v1", "/u/other/v1/embeddings", "/second/v1/embeddings"),
    ],
)
def test_other_routes_are_relayed_below_the_base(rig, base, path, expected):
    from gateway.runtime.server import running

    async def echo(scope, receive, send):
        if scope["type"] == "http":
            target = scope["raw_path"] + b"?" * bool(scope["query_string"]) + scope["query_string"]
            await Response(b"%s %s %s" % (scope["method"].encode(), target, (await receive())["body"]))(
                scope, receive, send
            )

    with running(echo) as url:
        rig.start(upstream=url + base, upstreams={"other": {"url": f"{url}/second/v1"}})
        assert rig.http.put(rig.url + path, content=b"data").text == f"PUT {expected} data"
    assert "only relayed" in rig.rows()[0].detail.reasons[0]


@pytest.mark.parametrize("body", [b"", b"not json", b"[]", b'{"messages": 3}', b'{"messages": [7, null, {}]}'])
def test_a_body_that_is_not_understood_is_the_upstreams_to_judge(gateway, body):
    reply = gateway.post("chat", body)
    assert (reply.status_code, reply.json()["error"]["message"]) == (400, "the body is not a request")
    assert "not a chat request" in gateway.rows()[0].detail.reasons[0]


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_compressed_requests_are_understood(gateway, coding, compress):
    body = compress(json.dumps(with_tools("chat")).encode())
    assert gateway.post("chat", body, headers={"content-encoding": coding}).status_code == 200
    observing = gateway.flags["mode"] == "observe"
    assert (gateway.last.raw == body, "content-encoding" in gateway.last.headers) == (observing, observing)
    assert ("recall_context" in gateway.last.tools) != observing
    assert gateway.rows()[0].requested_model == "scripted"


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_compressed_replies_are_read_and_described_truly(gateway, stream, coding, compress):
    def script(asked):
        from gateway.demo.answers import BODIES

        answer = asked.answer(Say("Squeezed."))
        data = b"".join(frames("messages", answer, {})) if stream else json.dumps(BODIES["messages"](answer)).encode()
        return Response(
            compress(data), headers={"content-encoding": coding}, media_type=SSE if stream else "application/json"
        )

    agent = gateway.agent("messages", stream).user("Hi.")
    assert agent.step(script).text == "Squeezed."
    assert (agent.row.input_tokens, agent.row.estimated) == (gateway.last.usage.input, 0)


def test_text_flows_before_the_upstream_has_finished(gateway, wire):
    seen = threading.Event()

    async def produce(all_frames):
        for frame in all_frames:
            yield frame
            if b'"Early"' in frame and b"delta" in frame:
                assert await asyncio.to_thread(seen.wait, 20)

    gateway.say(streaming(Say("Early words, late call.", [call("read", path="x")]), produce))
    with gateway.http.stream("POST", gateway.url + PATHS[wire], json=with_tools(wire, True)) as reply:
        lines = reply.iter_lines()
        assert any("Early" in line for line in lines)
        seen.set()
        assert any("call_1" in line for line in lines)


def test_a_held_call_is_covered_by_heartbeats_that_sdks_accept(rig, wire, monkeypatch):
    monkeypatch.setattr("gateway.proxy.client.HEARTBEAT_S", 0.05)

    async def produce(all_frames):
        for at, frame in enumerate(all_frames):
            await asyncio.sleep(0.4 * (at in (0, len(all_frames) - 3)))
            yield frame

    script = streaming(Say(calls=[call("read", path="x")]), produce)
    rig.start().say(script)
    beat = {"chat": '"delta":{}', "messages": '{"type":"ping"}', "responses": '{"type":"keepalive"}'}[wire]
    assert beat in rig.post(wire, with_tools(wire, True)).text
    assert rig.agent(wire, stream=True).user("Go.").step(script, "text").calls[0][0] == "call_1"


def test_a_finished_request_is_freed_without_the_garbage_collector(gateway, wire, stream):
    def clients():
        return {id(it) for it in gc.get_objects() if type(it) is Client}

    gc.disable()
    try:
        earlier = clients()
        gateway.say(Say(calls=[call("read", path="x")]))
        gateway.post(wire, with_tools(wire, stream)).raise_for_status()
        eventually(lambda: clients() <= earlier)
    finally:
        gc.enable()


@pytest.mark.parametrize("ending", ["closed", "half a frame"])
def test_a_stream_that_breaks_off_becomes_the_formats_error(gateway, wire, ending):
    async def produce(all_frames):
        yield b"".join(all_frames[:5]) + all_frames[5][:30] * (ending == "half a frame")

    agent = gateway.agent(wire, stream=True).user("Go.")
    with pytest.raises(Exception, match="incomplete"):
        agent.step(streaming(Say("A long answer that never gets to its end."), produce))
    assert agent.row.status == "broken"


def test_the_real_stop_reason_survives(gateway, wire, stream):
    reply = gateway.say(Say("Cut", cut_off=True)) or gateway.post(wire, hello(wire, stream))
    assert {"chat": '"length"', "messages": '"max_tokens"', "responses": '"max_output_tokens"'}[wire] in reply.text


@pytest.mark.parametrize("moment", ["before the head", "mid-stream", "in a hidden round"])
def test_a_client_that_leaves_cancels_the_upstream_call(gateway, stream, moment):
    waiting, cancelled = threading.Event(), threading.Event()

    class Stall:
        async def __call__(self, scope, receive, send):
            if moment == "mid-stream":
                kind = SSE if stream else "application/json"
                await send(
                    {"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind.encode())]}
                )
            waiting.set()
            assert (await receive())["type"] == "http.disconnect"
            cancelled.set()

    hides = moment == "in a hidden round" and gateway.flags["mode"] == "intervene"
    gateway.say(*[Say(calls=[call("recall_context", query="x")])] * hides, Stall())
    body = json.dumps(with_tools("chat", stream)).encode()
    with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))) as client:
        client.sendall(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        assert waiting.wait(20)
    assert cancelled.wait(20)
    assert eventually(gateway.rows)[0].status == "cancelled"


def test_an_unreachable_upstream_is_named_in_the_clients_format(rig, wire):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        reply = rig.start(upstream=f"http://127.0.0.1:{port}/v1").post(wire, hello(wire))
    assert reply.status_code == 502
    assert f"127.0.0.1:{port}" in reply.json()["error"]["message"]
    assert (reply.json().get("type") == "error") == (wire == "messages")


def test_a_cache_that_never_hits_is_reported_with_its_cure(gateway):
    agent = gateway.agent("messages").user(file_text(0, 900))
    for nonce in range(2):
        agent.system = f"nonce {nonce}"
        agent.read_files(1)
    assert "CLAUDE_CODE_ATTRIBUTION_HEADER" in agent.row.detail.warnings[0]
