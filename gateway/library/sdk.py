"""Put the relay between an official SDK and its own HTTP client."""

import asyncio
import importlib
import time
from datetime import timedelta
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from gateway.engine.engine import Engine
from gateway.engine.trace import Trace
from gateway.ledger.rows import Status
from gateway.library.sdk_client import AsyncClient, BlockingClient
from gateway.library.sdk_upstream import AsyncUpstream, BlockingUpstream, SdkRequest, SdkUpstream, TransportFailure
from gateway.relay.context import RequestContext
from gateway.relay.ends import ClientEnd, ClientLeft
from gateway.relay.exchange import Exchange, exchange_for
from gateway.relay.failures import answer_error, trace_failure
from gateway.relay.headers import for_upstream
from gateway.relay.incoming import read_mode
from gateway.relay.routes import HistoryRoute, route_below
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER

SdkClient = TypeVar("SdkClient")


@cache
def _as_stream(end: type[Any], byte_stream: type[Any]) -> Any:
    """A response takes only a stream that derives from its own library's class."""
    return type(end.__name__, (end, byte_stream), {})


class _Interceptor:
    """Its `send` and `send_async` stand in for the HTTP client's `send`."""

    def __init__(
        self, http: ModuleType, inner: Any, base_path: str, engine: Engine, settings: Settings, home: Path | None
    ) -> None:
        self._http = http
        self._inner = inner
        self._base_path = base_path.rstrip("/")
        self._engine = engine
        self._settings = settings
        self._home = home

    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if (route := self._route_of(request)) is None:
            return self._inner.send(request, stream=stream, **options)
        trace = Trace(time.time())
        client: BlockingClient = _as_stream(BlockingClient, self._http.SyncByteStream)(_headers_of(request), trace.id)
        upstream = BlockingUpstream(self._sdk_request(request, route, options))
        client.begin(self._serve(request, route, trace, client, upstream))
        response = self._response(request, client, trace)
        if not stream:
            response.read()
        return response

    async def send_async(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if (route := self._route_of(request)) is None:
            return await self._inner.send(request, stream=stream, **options)
        trace = Trace(time.time())
        client: AsyncClient = _as_stream(AsyncClient, self._http.AsyncByteStream)(_headers_of(request), trace.id)
        upstream = AsyncUpstream(self._sdk_request(request, route, options))
        await client.begin(self._serve(request, route, trace, client, upstream))
        response = self._response(request, client, trace)
        if not stream:
            try:
                await response.aread()
            finally:
                await client.aclose()
        return response

    def _route_of(self, request: Any) -> HistoryRoute | None:
        # AWS signs the body, so a changed one would be refused.
        if request.method != "POST" or request.headers.get("authorization", "").startswith("AWS4-"):
            return None
        return route_below(request.url.path.removeprefix(self._base_path))

    def _sdk_request(self, request: Any, route: HistoryRoute, options: dict[str, Any]) -> SdkRequest:
        return SdkRequest(self._http, self._inner, request, options, request.url.path.removesuffix(route.path))

    def _response(self, request: Any, client: BlockingClient | AsyncClient, trace: Trace) -> Any:
        response = self._http.Response(client.status, headers=client.response_headers, stream=client, request=request)
        response.elapsed = timedelta(seconds=time.perf_counter() - trace.began)
        return response

    async def _serve(
        self, request: Any, route: HistoryRoute, trace: Trace, client: ClientEnd, upstream: SdkUpstream
    ) -> None:
        """Every request gets an answer or an error, and one ledger row."""
        trace.caller, trace.mode = HOME_CALLER, self._settings.mode
        trace.header = client.header
        headers = for_upstream(client.headers)
        context = RequestContext(
            self._engine, self._settings, self._home, trace, client, upstream, headers, request.content
        )
        exchange = Exchange(context)
        try:
            trace.mode = read_mode(client, self._settings.mode)
            exchange = exchange_for(context, route) or exchange
            await exchange.serve()
        except ClientLeft:
            exchange.client_left()
        except (asyncio.CancelledError, KeyboardInterrupt):
            exchange.client_left()
            raise
        except TransportFailure as failure:
            trace.status = Status.BROKEN
            raise failure.original from None
        except Exception as error:
            await answer_error(client, route.wire, trace_failure(trace, error))
        finally:
            trace.end(client.status)
            await exchange.close()
            self._engine.record(trace, self._settings)


def _headers_of(request: Any) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in request.headers.raw]


def _http_library(inner: object) -> ModuleType | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(inner).__mro__)
    return next((importlib.import_module(name) for name in packages if name in ("httpx", "httpx2")), None)


def wrapped(client: SdkClient, engine: Engine, settings: Settings, home: Path | None) -> SdkClient:
    sdk: Any = client
    # Neither SDK has a public name for its HTTP client, hence the ceilings on the `openai` and `anthropic` extras.
    inner: Any = getattr(sdk, "_client", None)
    http = _http_library(inner)
    if http is None or not hasattr(sdk, "with_options"):
        raise TypeError(f"wrap takes a client of the openai or anthropic package, not {type(client).__name__}")
    if isinstance(getattr(inner.send, "__self__", None), _Interceptor):
        raise TypeError("this client is wrapped already; wrap the original one")
    interceptor = _Interceptor(http, inner, sdk.base_url.path, engine, settings, home)
    if isinstance(inner, http.AsyncClient):
        outer = http.AsyncClient(transport=http.AsyncBaseTransport(), timeout=inner.timeout)
        outer.send, outer.aclose = interceptor.send_async, inner.aclose
    else:
        outer = http.Client(transport=http.BaseTransport(), timeout=inner.timeout)
        outer.send, outer.close = interceptor.send, inner.close
    outer.build_request = inner.build_request
    copy: SdkClient = sdk.with_options(http_client=outer)
    return copy
