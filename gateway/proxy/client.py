"""The client's side of one HTTP request."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from gateway.upstream.client import Headers
from gateway.wire.codings import too_large

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]


class ClientLeft(Exception):
    pass


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send, request_id: str) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers: Headers = scope["headers"]
        self._by_name: dict[bytes, bytes] = dict(self.headers)
        self.own_headers: Headers = [(b"x-gateway-request-id", request_id.encode())]
        self.status = 0
        """Of the response, once it has begun."""
        self.finished = False
        self.takes_error_event = False

    def header(self, name: bytes) -> str:
        return self._by_name.get(name, b"").decode("utf-8", "replace")

    async def read_body(self, limit: int) -> bytes:
        if int(self._by_name.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        pieces, size = [], 0
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            pieces.append(message.get("body", b""))
            if (size := size + len(pieces[-1])) > limit:
                raise too_large(limit)
            if not message.get("more_body"):
                return b"".join(pieces)

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers + self.own_headers})

    async def write(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes = b"") -> None:
        self.finished = True
        await self._send({"type": "http.response.body", "body": data})

    async def reply(self, status: int, headers: Headers, body: bytes) -> None:
        kept = [header for header in headers if header[0] != b"content-length"]
        await self.start(status, [*kept, (b"content-length", b"%d" % len(body))])
        await self.end(body)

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
