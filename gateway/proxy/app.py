"""The ASGI application: admit a request, hand it to its mode, and record how it ended."""

import random
import re
import time

from gateway.errors import HttpError
from gateway.ledger.rows import LedgerRow, Status
from gateway.logs import describe, log
from gateway.proxy import modes
from gateway.proxy.client import Client, ClientLeft, Receive, Scope, Send
from gateway.proxy.headers import BOOKED_HEADER, for_upstream, hops_in, is_booked
from gateway.proxy.own_routes import is_own_route, serve_own_route
from gateway.proxy.visit import Visit, label
from gateway.runtime.services import Services
from gateway.storage.databases import HOME_CALLER
from gateway.wire import WIRES, sse
from gateway.wire.base import Wire
from gateway.wire.jsonio import dumps

_NAMED = re.compile(rb"/u/([^/]+)(/.*|)", re.DOTALL)
_CLIMBS = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)")
_ROUTES = {
    prefix + path: (wire, path == wire.path)
    for wire in WIRES.values()
    for path in (wire.path, *wire.side_paths)
    for prefix in ("/v1", "")
}
_JSON = [(b"content-type", b"application/json")]


class App:
    def __init__(self, services: Services) -> None:
        self.services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await self.services.start()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.services.stop()
            await send({"type": "lifespan.shutdown.complete"})
        elif is_own_route(scope):
            await serve_own_route(self.services, scope, receive, send)
        else:
            await self._proxy(scope, receive, send)

    async def _proxy(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, now = time.perf_counter(), time.time()
        # Ids that rise with time keep the ledger's index compact.
        row = LedgerRow(f"rq_{int(now * 1e3):011x}{random.getrandbits(40):010x}", now)
        client = Client(scope, receive, send, row.id)
        named = _NAMED.fullmatch(scope["raw_path"])
        name, path = (named[1].decode("latin-1"), named[2] or b"/") if named else ("", scope["raw_path"])
        if name and name in self.services.upstreams:
            path = self.services.upstreams[name].as_v1(path)
        wire, is_main = _ROUTES.get(path.decode("latin-1").rstrip("/"), (None, False))
        dialect = wire or WIRES["messages" if client.header(b"anthropic-version") else "chat"]
        visit = None
        try:
            visit = await self._admit(client, row, began, name, path, dialect)
            await self._serve(visit, wire if scope["method"] == "POST" else None, is_main, path)
        except ClientLeft:
            row.status = Status.CANCELLED
        except HttpError as refusal:
            reached = bool(row.detail.rounds)
            row.status = (
                Status.REFUSED
                if not reached
                else Status.UPSTREAM_ERROR
                if refusal.code == "upstream_error"
                else Status.BROKEN
            )
            row.detail.reasons.append(refusal.code.replace("_", " "))
            log.warning("request_failed", request=row.id, status=refusal.status, cause=refusal.code)
            await _answer_error(client, dialect, refusal)
        except Exception as error:
            row.status = Status.FAILED
            row.detail.warnings.append(f"the gateway failed ({describe(error)})")
            log.error("gateway_failed", request=row.id, cause=describe(error))
            await _answer_error(client, dialect, HttpError(500, "gateway_error", f"The gateway failed on {row.id}."))
        finally:
            row.http_status, row.latency_ms = client.status, round((time.perf_counter() - began) * 1e3, 2)
            if visit:
                await visit.close()
            if row.caller:
                self.services.ledger.add(row)

    async def _admit(
        self, client: Client, row: LedgerRow, began: float, name: str, path: bytes, dialect: Wire
    ) -> Visit:
        services, settings = self.services, self.services.settings
        upstream = services.upstreams.get(name)
        row.caller = services.guard.admit(client, settings, bool(upstream and upstream.key))
        if upstream is None:
            known = ", ".join(f"/u/{other}/v1" if other else "/v1" for other in services.upstreams)
            raise HttpError(404, "unknown_upstream", f"No upstream is served at this path. There are: {known}.")
        row.upstream, row.mode = name, client.header(b"x-gateway-mode").strip().lower() or settings.mode
        if row.mode not in ("observe", "intervene"):
            row.mode = settings.mode
            raise HttpError(400, "invalid_mode", "X-Gateway-Mode must be observe or intervene.")
        if "websocket" in client.header(b"upgrade").lower():
            raise HttpError(426, "websocket_unsupported", "The gateway does not relay WebSockets; use HTTP.")
        if not path.startswith(b"/") or _CLIMBS.search(client.scope["path"]):
            raise HttpError(400, "invalid_path", "The path must stay below the upstream's base URL.")
        books_in = services.ledger_mark if row.mode == "intervene" else None
        headers = upstream.with_key(for_upstream(client.headers, services.marker, books_in), dialect)
        query = client.scope["query_string"]
        target = (
            (b"/v1" + path if path.decode("latin-1") in _ROUTES and path[:4] != b"/v1/" else path)
            + b"?" * bool(query)
            + query
        )
        return Visit(
            services, settings, client, row, began, upstream, target, headers, await client.read_body(settings.max_body)
        )

    async def _serve(self, visit: Visit, wire: Wire | None, is_main: bool, path: bytes) -> None:
        row, client = visit.row, visit.client
        hops, ledger_mark = hops_in(client.headers), self.services.ledger_mark
        # A named key could claim this to spend unseen.
        if row.caller == HOME_CALLER and is_booked(hops, ledger_mark):
            row.detail.reasons.append("a gateway in front of this one books the request in the same ledger")
            await client.while_present(modes.relay(visit))
        elif wire and is_main:
            row.format = wire.name
            if hops:
                client.own_headers.append((BOOKED_HEADER, ledger_mark))
            await (
                modes.observe(visit, wire)
                if row.mode == "observe"
                else client.while_present(modes.intervene(visit, wire))
            )
        elif wire and row.mode == "intervene":
            await client.while_present(modes.replay_view(visit, wire))
        else:
            shown = label(path[:500].decode("latin-1"))
            row.detail.reasons.append(f"{client.scope['method']} {shown} is only relayed")
            await client.while_present(modes.relay(visit))


async def _answer_error(client: Client, wire: Wire, refusal: HttpError) -> None:
    """A response that has begun and cannot carry an error is left unfinished, which closes the connection."""
    if not client.status:
        await client.reply(refusal.status, _JSON, dumps(wire.error_body(refusal)))
    elif client.takes_error_event and not client.finished:
        await client.end(sse.frame(wire.error_event(refusal)))
