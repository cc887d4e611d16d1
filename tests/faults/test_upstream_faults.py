"""An upstream that misbehaves at the socket: the official SDK raises its own error, and never gets a reply."""

import json
import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import anthropic
import openai
import pytest

from cortex.model.prompt import Usage
from gateway.demo.answers import BODIES, Answer, Say, frames
from tests.support.rig import call

ANSWER = Answer(Say("A long answer that never gets to its end."), "1", "scripted", Usage(9, 0, 0, 9), "")
RECALL = Answer(Say("Looking.", [call("recall_context", query="x")]), "0", "scripted", Usage(9, 0, 0, 9), "")
NOISE = bytes(range(256)) * 4


def response(wire, stream, answer, spoil=bytes):
    body = b"".join(frames(wire, answer, {})) if stream else json.dumps(BODIES[wire](answer)).encode()
    kind = b"text/event-stream" if stream else b"application/json"
    return b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: %s\r\n\r\n%s" % (kind, spoil(body))


def faults(wire, stream):
    """What the upstream writes, and what it then does with the connection."""

    def spoiled(spoil):
        return response(wire, stream, ANSWER, spoil)

    half = spoiled(lambda body: body[: len(body) // 2])
    return {
        "reset at once": (b"", "reset"),
        "closed at once": (b"", "close"),
        "silent": (b"", "stall"),
        "not HTTP": (NOISE, "close"),
        "endless header": (b"HTTP/1.1 200 OK\r\nx: " + b"a" * 200_000, "stall"),
        "no body": (spoiled(lambda body: b""), "close"),
        "noise": (spoiled(lambda body: NOISE), "close"),
        "half, then closed": (half, "close"),
        "half, then reset": (half, "reset"),
        "half, then silent": (half, "stall"),
        "short of its length": (half.replace(b"OK\r\n", b"OK\r\ncontent-length: 999999\r\n"), "close"),
        "bad chunks": (half.replace(b"OK\r\n", b"OK\r\ntransfer-encoding: chunked\r\n"), "close"),
        "false encoding": (spoiled(bytes).replace(b"OK\r\n", b"OK\r\ncontent-encoding: gzip\r\n"), "close"),
        "broken JSON within": (spoiled(lambda body: body.replace(b"A lon", b'A"lon', 1)), "close"),
        "deep JSON within": (spoiled(lambda body: body.replace(b'"A lon', b"[" * 100_000, 1)), "close"),
    }


@pytest.fixture
def upstream():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            data, ending = server.script.pop(0)
            with suppress(OSError):
                self.wfile.write(data)
                if ending == "stall":
                    self.rfile.read(1)
                if ending == "reset":
                    self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    self.connection.close()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("moment", ["observe", "intervene", "in a hidden round"])
def test_every_fault_becomes_the_formats_error(rig, upstream, wire, stream, moment, monkeypatch):
    mode = "observe" if moment == "observe" else "intervene"
    agent = rig.start(upstream=f"http://127.0.0.1:{upstream.server_port}/v1", mode=mode).agent(wire, stream).user("Go.")
    outcomes = {}
    for name, fault in faults(wire, stream).items():
        timeout = aiohttp.ClientTimeout(sock_read=0.2 if "silent" in name else 30)
        monkeypatch.setattr("gateway.upstream.client.TIMEOUT", timeout)
        upstream.script = [(response(wire, stream, RECALL), "close")] * (moment == "in a hidden round") + [fault]
        try:
            outcomes[name] = agent.fork().ask()
        except Exception as error:
            is_named = isinstance(error, openai.APIError | anthropic.APIError) and "upstream" in str(error)
            # Observe mode passes a whole or encoded body on as it came, so there the SDK finds the fault.
            is_relayed = mode == "observe" and (not stream or name == "false encoding")
            outcomes[name] = "error" if is_named or is_relayed else error
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "error"} == {}
    assert {row.status for row in rig.rows(len(outcomes))} == {"broken"}
