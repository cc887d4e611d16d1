"""Input made to exhaust the gateway is refused, by a process that could not have held it, and it serves on."""

import socket
import zlib
from contextlib import suppress

import brotli
import httpx
import psutil
import pytest
from starlette.responses import Response

from archive.compression import zstd
from benchmarks.processes import GatewayProcess
from gateway.ledger.rows import select_rows
from gateway.storage.databases import in_files
from tests.support.rig import PATHS, Rig, eventually, hello

ROOM = 400 << 20
MEGABYTE = 1 << 20


def bomb(coding, megabytes, unit=b" ", head=b""):
    block = unit * (MEGABYTE // len(unit))
    if coding == "gzip":
        return zlib.compress(head, wbits=31) + zlib.compress(block, wbits=31) * megabytes
    if coding == "zstd":
        return zstd.compress(head) + zstd.compress(block) * megabytes
    packer = brotli.Compressor(quality=2)
    return b"".join(map(packer.process, [head, *[block] * megabytes])) + packer.finish()


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A gateway that may take 400 MB more than it has."""
    rig = Rig(tmp_path_factory.mktemp("limits") / "home")
    with GatewayProcess(rig.home, rig.upstream) as rig.process:
        rig.url = rig.process.url
        rig.agent("chat").read_files(2)
        if psutil.LINUX:
            rig.process.status.rlimit(psutil.RLIMIT_DATA, (rig.process.status.memory_info().data + ROOM,) * 2)
        yield rig
    rig.close()


@pytest.fixture(params=["observe", "intervene"])
def mode(request):
    return request.param


@pytest.fixture
def post(capped, mode):
    def post(body, wire="chat", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return capped.post(wire, body, headers={"x-gateway-mode": mode} | named)

    yield post
    capped.say()
    assert post(hello("chat")).status_code == 200
    assert "Error at" not in capped.process.log


@pytest.mark.parametrize("coding", ["gzip", "zstd", "br"])
def test_a_compressed_request_that_unpacks_without_end(post, coding):
    assert post(bomb(coding, 600), content_encoding=coding).status_code == 413


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
@pytest.mark.parametrize("field", [b"messages", b"tools", b"other"])
def test_deep_nesting(post, opening, field):
    for depth in (5_000, 900_000):
        assert post(b'{"model":"m","%s":[%s' % (field, opening * depth)).status_code == 400


def test_a_request_of_millions_of_tiny_values_is_refused_unless_it_is_only_observed(post, mode):
    body = b'{"messages":[' + b"{}," * 10_000_000 + b"{}]!"
    expected = {"observe": "the body is not a request", "intervene": "more than 1,000,000 JSON values"}
    assert expected[mode] in post(body).json()["error"]["message"]


@pytest.mark.parametrize(
    ("coding", "kind", "unit"),
    [("br", "text/event-stream", b"x"), ("gzip", "text/event-stream", b"\n\n"), ("zstd", "application/json", b" ")],
)
def test_a_reply_that_unpacks_to_one_endless_event_or_endless_events(post, capped, mode, coding, kind, unit):
    capped.say(
        Response(packed := bomb(coding, 600, unit, b"data: "), headers={"content-encoding": coding}, media_type=kind)
    )
    request = {"json": hello("chat", "stream" in kind), "headers": {"x-gateway-mode": mode}}
    # A stream that is relayed in its encoding can only be cut off.
    with (
        capped.http.stream("POST", capped.url + PATHS["chat"], **request) as reply,
        suppress(httpx.RemoteProtocolError),
    ):
        body = b"".join(reply.iter_raw())
        assert body == packed if mode == "observe" else b"The upstream" in body
    row = eventually(lambda: select_rows(in_files(capped.home).ledger, 1, id=reply.headers["x-gateway-request-id"]))
    assert row[0].status == "broken"


def test_an_event_over_the_limit(post, capped, wire):
    capped.say(Response(b"data: " + b"x" * 70 * MEGABYTE, media_type="text/event-stream"))
    assert "more than 64 MB" in post(hello(wire, True), wire).text


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nx: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"x: a\r\n"),
        (b"POST / HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n0\r\n", b"x: a\r\n"),
    ],
    ids=["path", "one header", "many headers", "trailers"],
)
def test_a_request_head_without_end(capped, opening, unit):
    with socket.create_connection(("127.0.0.1", httpx.URL(capped.url).port), timeout=30) as client:
        with suppress(ConnectionError):
            client.sendall(opening + unit * (MEGABYTE // len(unit)))
        assert client.recv(100).startswith(b"HTTP/1.1 431")
