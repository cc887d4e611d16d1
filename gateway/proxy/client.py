"""The proxy's end towards the client: one ASGI request."""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from gateway.errors import HttpError
from gateway.relay.ends import ClientEnd, ClientLeft
from gateway.upstream.response import Headers, Response
from gateway.wire.codings import too_large

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

HEARTBEAT_S = 10.0
_DRAIN_S = 1.0


class Client(ClientEnd):
    def __init__(self, scope: Scope, receive: Receive, send: Send, request_id: str) -> None:
        super().__init__(scope["headers"], request_id)
        self.scope = scope
        self._receive = receive
        self._send = send
        self._last_write = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._beating: asyncio.Task[None] | None = None

    async def read_body(self, limit: int) -> bytes:
        if int(self._by_name.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        body = io.BytesIO()  # It gives up its buffer without a copy, so a large body is in memory once.
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            body.write(message.get("body", b""))
            if body.tell() > limit:
                raise too_large(limit)
            if not message.get("more_body"):
                return body.getvalue()

    async def _send_head(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _send_body(self, data: bytes, is_last: bool) -> None:
        self._last_write = time.monotonic()
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    def keep_alive(self, heartbeat: Callable[[], bytes]) -> None:
        self._timer = asyncio.get_running_loop().call_later(HEARTBEAT_S, self._beat_if_quiet, heartbeat)

    def _beat_if_quiet(self, heartbeat: Callable[[], bytes]) -> None:
        quiet_s = time.monotonic() - self._last_write
        if quiet_s >= HEARTBEAT_S * 0.9 and (self._beating is None or self._beating.done()):
            self._beating = asyncio.create_task(self._beat(heartbeat))
            quiet_s = 0
        wait_s = max(HEARTBEAT_S - quiet_s, HEARTBEAT_S / 10)
        self._timer = asyncio.get_running_loop().call_later(wait_s, self._beat_if_quiet, heartbeat)

    async def _beat(self, heartbeat: Callable[[], bytes]) -> None:
        if not self.finished:
            await self.write(heartbeat())

    def stop_heartbeats(self) -> None:
        for pending in (self._timer, self._beating):
            if pending:
                pending.cancel()
        # They refer back to this request, whose bodies would otherwise wait for the garbage collector.
        self._timer = self._beating = None

    async def drain(self, response: Response) -> None:
        with suppress(TimeoutError, HttpError):
            async with asyncio.timeout(_DRAIN_S):
                async for _ in response.chunks:
                    pass

    async def while_present(self, work: Awaitable[None]) -> None:
        """Cancel the work, and with it the upstream call, as soon as the client leaves."""
        try:
            async with asyncio.timeout(None) as presence:
                watcher = asyncio.create_task(self._watch(presence))
                try:
                    await work
                finally:
                    watcher.cancel()
        except TimeoutError:
            if presence.expired():
                raise ClientLeft from None
            raise

    async def _watch(self, presence: asyncio.Timeout) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self.finished:
            presence.reschedule(0)
