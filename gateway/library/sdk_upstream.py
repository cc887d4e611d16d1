"""The upstream as an SDK's own HTTP client reaches it, so that its proxies, certificates and timeouts hold."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from gateway.addresses import is_nearby, path_for
from gateway.engine.steps import Lane
from gateway.errors import HttpError
from gateway.relay.ends import UpstreamEnd, Value
from gateway.relay.headers import for_discovery, without
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.response import Headers, Response


class TransportFailure(HttpError):
    """The SDK gets its HTTP client's own error back, and retries as it would without the gateway."""

    def __init__(self, original: Exception) -> None:
        super().__init__(502, "upstream_unreachable", "The connection to the upstream failed.")
        self.original = original


@dataclass(frozen=True)
class SdkRequest:
    http: ModuleType
    """httpx or httpx2, whichever the SDK uses. They have one interface and no common types."""
    client: Any
    request: Any
    send_options: Mapping[str, Any]
    base_path: str
    """Of the API, such as /v1."""


class SdkUpstream(UpstreamEnd):
    def __init__(self, sdk: SdkRequest) -> None:
        self._sdk = sdk
        self.url = str(sdk.request.url.copy_with(raw_path=sdk.base_path.encode() or b"/"))

    @abstractmethod
    async def _open(self, request: Any) -> Any: ...

    @abstractmethod
    def _decoded_chunks(self, response: Any) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def _close(self, response: Any) -> None: ...

    async def send(self, headers: Headers, body: bytes) -> Response:
        request = self._sdk.request
        return await self._send("POST", request.url, headers, body, request.extensions)

    async def discover(self, facts: ModelFacts, headers: Headers, may_load: bool) -> None:
        if facts.is_stale:
            ask = partial(self._ask, for_discovery(headers))
            await facts.discover(ask, is_nearby(self._sdk.request.url.host), may_load)

    async def _ask(self, headers: Headers, target: bytes, body: bytes, timeout_s: float) -> Response:
        url = self._sdk.request.url.copy_with(raw_path=path_for(self._sdk.base_path.encode(), target))
        timeouts = {"timeout": self._sdk.http.Timeout(timeout_s).as_dict()}
        response = await self._send("POST" if body else "GET", url, headers, body, timeouts)
        await response.read()
        return response

    async def _send(self, method: str, url: Any, headers: Headers, body: bytes, extensions: Any) -> Response:
        request = self._sdk.http.Request(method, url, headers=headers, content=body, extensions=extensions)
        try:
            response = await self._open(request)
        except Exception as error:
            raise TransportFailure(error) from error
        received = [(name.lower(), value) for name, value in response.headers.raw]
        if "content-encoding" in response.headers:
            received = without(received, b"content-encoding", b"content-length")
        return Response(response.status_code, received, self._chunks(response), partial(self._close, response))

    async def _chunks(self, response: Any) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._decoded_chunks(response):
                yield chunk
        except Exception as error:
            raise TransportFailure(error) from error


class BlockingUpstream(SdkUpstream):
    """Nothing in it ever suspends, so the relay runs in the caller's thread with no event loop."""

    async def _open(self, request: Any) -> Any:
        return self._sdk.client.send(request, stream=True, **self._sdk.send_options)

    async def _decoded_chunks(self, response: Any) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def _close(self, response: Any) -> None:
        response.close()

    async def run_slow(self, work: Callable[[], Value], lane: Lane = Lane.SHARED) -> Value:
        return work()


class AsyncUpstream(SdkUpstream):
    async def _open(self, request: Any) -> Any:
        return await self._sdk.client.send(request, stream=True, **self._sdk.send_options)

    def _decoded_chunks(self, response: Any) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = response.aiter_bytes()
        return chunks

    async def _close(self, response: Any) -> None:
        await response.aclose()

    async def run_slow(self, work: Callable[[], Value], lane: Lane = Lane.SHARED) -> Value:
        return await asyncio.to_thread(work)
