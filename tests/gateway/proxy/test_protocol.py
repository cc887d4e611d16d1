"""Writes are gathered into few sends, which must neither reorder, lose nor hold back any of them."""

import asyncio
import random
import threading

import httpx
import pytest

from gateway.runtime.server import running


def streaming(pieces, then):
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            for piece in pieces:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            await then()
            await send({"type": "http.response.body"})

    return app


def test_small_and_large_writes_keep_their_order():
    chance = random.Random(0)
    pieces = [chance.randbytes(chance.choice([1, 300, 40_000, 200_000])) for _ in range(60)]
    with running(streaming(pieces, lambda: asyncio.sleep(0))) as url:
        assert httpx.get(url, trust_env=False).content == b"".join(pieces)


def test_a_write_does_not_wait_for_the_next():
    has_arrived = threading.Event()
    app = streaming([b"first"], lambda: asyncio.to_thread(has_arrived.wait, 30))
    with running(app) as url, httpx.stream("GET", url, trust_env=False, timeout=20) as response:
        first = next(response.iter_raw())
        has_arrived.set()
    assert first == b"first"


def test_what_was_written_before_a_failure_arrives():
    async def fail():
        raise RuntimeError("the application failed")

    received = []
    with (
        running(streaming([b"first"], fail)) as url,
        httpx.stream("GET", url, trust_env=False) as response,
        pytest.raises(httpx.RemoteProtocolError),
    ):
        for chunk in response.iter_raw():
            received.append(chunk)
    assert received == [b"first"]
