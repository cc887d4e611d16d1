"""The two ends of a relayed request."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from gateway.engine.steps import Lane
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.response import Headers, Response

Value = TypeVar("Value")


class ClientLeft(Exception):
    pass


class ClientEnd(ABC):
    """Where the request came from, and where its response goes."""

    def __init__(self, headers: Headers, request_id: str) -> None:
        self.headers = headers
        self._by_name = dict(headers)
        self.own_headers: Headers = [(b"x-gateway-request-id", request_id.encode())]
        self.status = 0
        """Of the response, once it has begun."""
        self.finished = False
        self.takes_error_event = False

    def header(self, name: bytes) -> str:
        return self._by_name.get(name, b"").decode("utf-8", "replace")

    @abstractmethod
    async def _send_head(self, status: int, headers: Headers) -> None: ...

    @abstractmethod
    async def _send_body(self, data: bytes, is_last: bool) -> None: ...

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send_head(status, headers + self.own_headers)

    async def write(self, data: bytes) -> None:
        if data:
            await self._send_body(data, is_last=False)

    async def end(self, data: bytes = b"") -> None:
        self.finished = True
        await self._send_body(data, is_last=True)

    async def reply(self, status: int, headers: Headers, body: bytes) -> None:
        kept = [header for header in headers if header[0] != b"content-length"]
        await self.start(status, [*kept, (b"content-length", b"%d" % len(body))])
        await self.end(body)

    def keep_alive(self, heartbeat: Callable[[], bytes]) -> None:  # noqa: B027
        """Write a heartbeat whenever the stream has been silent for long, if this client might give up."""

    async def drain(self, response: Response) -> None:  # noqa: B027
        """Read what follows a stream's last event, if its connection can then be used again."""


class UpstreamEnd(ABC):
    """Where the request goes."""

    url: str
    pinned_model: str | None = None

    @abstractmethod
    async def send(self, headers: Headers, body: bytes) -> Response:
        """To the address that the client asked for. Raises `HttpError` if nothing answers."""

    @abstractmethod
    async def discover(self, facts: ModelFacts, headers: Headers, may_load: bool) -> None:
        """Ask the upstream about the model, unless that was done lately."""

    @abstractmethod
    async def run_slow(self, work: Callable[[], Value], lane: Lane = Lane.SHARED) -> Value:
        """Do work that would hold up an event loop."""
