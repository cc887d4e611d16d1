"""One request through the proxy: admit it, serve it, and record how it ended."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cortex.routing.route import RequestKind
from gateway.access.sessions import without_session_cookies
from gateway.engine.engine import Engine
from gateway.engine.labels import label
from gateway.engine.steps import Lane
from gateway.engine.trace import Trace
from gateway.errors import HttpError
from gateway.ledger.rows import LedgerRow, Status
from gateway.logs import log
from gateway.proxy.chain import Chain, hops_in
from gateway.proxy.client import Client, Receive, Scope, Send
from gateway.proxy.guard import Guard
from gateway.proxy.limits import Billing, Limiter, billing_of
from gateway.proxy.renewals import Renewer
from gateway.proxy.upstream_end import ProxiedUpstream
from gateway.relay.context import RequestContext
from gateway.relay.ends import ClientLeft
from gateway.relay.exchange import Exchange, Observed, exchange_for
from gateway.relay.failures import answer_error, trace_failure
from gateway.relay.headers import for_upstream
from gateway.relay.incoming import read_mode
from gateway.relay.routes import HistoryRoute, route_below
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER
from gateway.upstream.client import Upstream
from gateway.upstream.response import Headers
from gateway.wire import WIRES
from gateway.wire.base import Wire

_NAMED = re.compile(rb"/u/([^/]+)(/.*|)", re.DOTALL)
_CLIMBS = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)")


class _Address:
    """What a request's path says: which upstream, which route there, and in which format to give an error."""

    def __init__(self, client: Client, upstreams: Mapping[str, Upstream]) -> None:
        self.upstream_name, self.path = "", client.scope["raw_path"]
        if named := _NAMED.fullmatch(self.path):
            self.upstream_name, self.path = named[1].decode("latin-1"), named[2] or b"/"
        self.upstream = upstreams.get(self.upstream_name)
        if self.upstream and self.upstream_name:
            self.path = self.upstream.as_v1(self.path)
        found = route_below(self.path.decode("latin-1"))
        self.route: HistoryRoute | None = found if client.scope["method"] == "POST" else None
        self.billing = billing_of(client.scope["method"], self.route)
        likely_format = "messages" if client.header(b"anthropic-version") else "chat"
        self.wire: Wire = found.wire if found else WIRES[likely_format]
        self.target: bytes = self.path
        if found and self.path == found.path.encode():  # A client may leave out the /v1.
            self.target = b"/v1" + self.path
        if query := client.scope["query_string"]:
            self.target += b"?" + query


def _without_sessions(headers: Headers) -> Iterator[tuple[bytes, bytes]]:
    """A dashboard's cookie is scoped to its path, but not every client keeps to that."""
    for name, value in headers:
        if name != b"cookie":
            yield name, value
        elif others := without_session_cookies(value):
            yield name, others


def _log_upstream_error(row: LedgerRow) -> None:
    """Without the error's text, which may quote the request. The status is 0 where the upstream gave none."""
    log.warning(
        "upstream_error",
        request=row.id,
        caller=row.caller,
        upstream=row.upstream,
        model=row.requested_model,
        status=row.detail.rounds[-1].http_status if row.detail.rounds else 0,
        outcome=row.status,
    )


class Proxy:
    def __init__(
        self,
        home: Path,
        current_settings: Callable[[], Settings],
        engine: Engine,
        guard: Guard,
        limiter: Limiter,
        upstreams: Mapping[str, Upstream],
        chain: Chain,
    ) -> None:
        self._home = home
        self._current_settings = current_settings
        self._engine = engine
        self._guard = guard
        self._limiter = limiter
        self._upstreams = upstreams
        self._chain = chain
        self._lanes = {
            # One thread, so that a conversation's requests are weighed in the order in which they were answered.
            Lane.IN_ORDER: ThreadPoolExecutor(1, "observe"),
            # More would only take turns at the interpreter's lock. With one, a huge search would hold up the others.
            Lane.SEARCH: ThreadPoolExecutor(2, "search"),
        }
        self._renewer = Renewer(engine, current_settings, limiter.admit_renewal, self._record_renewal)

    async def stop(self) -> None:
        await self._renewer.stop()
        for threads in self._lanes.values():
            threads.shutdown()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Every admitted request gets an answer or an error in its own format, and one ledger row."""
        trace, settings = Trace(time.time()), self._current_settings()
        client = Client(scope, receive, send, trace.id)
        trace.header = client.header
        address = _Address(client, self._upstreams)
        exchange = None
        try:
            context = await self._admit(client, address, trace, settings)
            exchange = self._exchange_for(context, client, address)
            await client.while_present(exchange.serve())
        except ClientLeft:
            if exchange:
                exchange.client_left()
            else:
                trace.status = Status.CANCELLED
        except Exception as error:
            await answer_error(client, address.wire, trace_failure(trace, error))
        finally:
            client.stop_heartbeats()
            trace.end(client.status)
            if exchange:
                self._leave_to_gateway_behind(exchange)
                await exchange.close()
            if trace.caller:
                row = self._engine.record(trace, settings)
                if exchange:
                    self._limiter.charge(row, address.billing, len(exchange.context.body))
                if trace.status in (Status.UPSTREAM_ERROR, Status.BROKEN):
                    _log_upstream_error(row)
            if exchange and trace.conversation:
                self._renewer.after(exchange.context)

    def _record_renewal(self, trace: Trace) -> None:
        self._limiter.charge(self._engine.record(trace, self._current_settings()), Billing.BY_TOKEN, body_bytes=0)

    async def _admit(self, client: Client, address: _Address, trace: Trace, settings: Settings) -> RequestContext:
        """Every check here fails closed."""
        upstream = address.upstream
        trace.caller = self._guard.admit(client, settings, bool(upstream and upstream.key))
        if upstream is None:
            known = ", ".join(f"/u/{name}/v1" if name else "/v1" for name in self._upstreams)
            raise HttpError(404, "unknown_upstream", f"No upstream is served at this path. There are: {known}.")
        trace.upstream, trace.mode = address.upstream_name, settings.mode
        trace.mode = read_mode(client, settings.mode)
        if "websocket" in client.header(b"upgrade").lower():
            raise HttpError(426, "websocket_unsupported", "The gateway does not relay WebSockets; use HTTP.")
        if not address.path.startswith(b"/") or _CLIMBS.search(client.scope["path"]):
            raise HttpError(400, "invalid_path", "The path must stay below the upstream's base URL.")
        await self._limiter.admit(trace.caller, address.billing, client.header(b"user-agent"))
        next_hop = self._chain.next_hop(hops_in(client.headers), books=trace.mode == "intervene")
        headers = [*_without_sessions(for_upstream(client.headers)), next_hop]
        headers = upstream.with_key(headers, address.wire, as_azure=bool(client.header(b"api-key")))
        body = await client.read_body(settings.max_body)
        end = ProxiedUpstream(upstream, client.scope["method"], address.target, self._lanes)
        return RequestContext(self._engine, settings, self._home, trace, client, end, headers, body)

    def _exchange_for(self, context: RequestContext, client: Client, address: _Address) -> Exchange:
        trace, route, hops = context.trace, address.route, hops_in(client.headers)
        # With a named key, anyone could claim this and spend unseen.
        if hops and trace.caller == HOME_CALLER and self._chain.is_booked_in_front(hops):
            trace.reasons.append("a gateway in front of this one books the request in the same ledger")
            return Exchange(context)
        if hops and route and route.kind is RequestKind.REPLY:
            client.own_headers.append(self._chain.booked_here)
        if exchange := route and exchange_for(context, route):
            return exchange
        trace.reasons.append(f"{client.scope['method']} {label(address.path.decode('latin-1'))} is only relayed")
        return Exchange(context)

    def _leave_to_gateway_behind(self, exchange: Exchange) -> None:
        context = exchange.context
        if isinstance(exchange, Observed) and any(self._chain.is_booked_behind(it.response) for it in context.calls):
            context.trace.format = ""
            context.trace.reasons.append("a gateway behind this one books the request in the same ledger")
