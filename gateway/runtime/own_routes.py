"""The few paths that the gateway answers itself. Their code is loaded on first use, off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

from archive.sql import StorageError
from gateway.access.callers import BASIC_CHALLENGE, offered_keys
from gateway.access.origins import check_host, check_origin
from gateway.errors import HttpError
from gateway.proxy.client import Client, Receive, Scope, Send
from gateway.runtime.health import Health
from gateway.runtime.services import Services
from gateway.storage.databases import HOME_CALLER
from gateway.wire.jsonio import dumps

_NO_STORE = (b"cache-control", b"no-store")
_health = lru_cache(maxsize=4)(Health)


def _is_browser_at_root(scope: Scope) -> bool:
    """A person who types the gateway's address. A program that asks for / may be looking for the upstream."""
    if scope["path"] not in ("/", "/favicon.ico") or scope["method"] != "GET":
        return False
    return scope["path"] == "/favicon.ico" or b"text/html" in dict(scope["headers"]).get(b"accept", b"")


def is_own_route(scope: Scope) -> bool:
    path = scope["path"]
    return (
        path in ("/healthz", "/metrics", "/dashboard") or path.startswith("/dashboard/") or _is_browser_at_root(scope)
    )


@lru_cache(maxsize=4)
def _dashboard(services: Services) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
    from gateway.dashboard.app import Dashboard
    from gateway.dashboard.site import Site

    site = Site(
        home=services.home,
        databases=services.databases,
        callers=services.guard.callers,
        allowed_hosts=services.settings.allowed_hosts,
        gateways=lambda: [services.housekeeping.in_force()],
        settings_changed=services.housekeeping.reload,
    )
    return Dashboard(site)


def _metrics(services: Services, caller: str) -> tuple[bytes, bytes]:
    from gateway.ledger.metrics import CONTENT_TYPE, metrics_text

    try:
        return CONTENT_TYPE, metrics_text(services.databases.ledger, None if caller == HOME_CALLER else caller)
    except StorageError:
        raise HttpError(503, "ledger_unavailable", "The ledger cannot be read; see /healthz.") from None


def _identify(services: Services, client: Client) -> str:
    """Metrics and health hold counts and no content, so without keys they are open to the machine's scrapers."""
    callers = services.guard.callers
    check_origin(client.header)
    if not callers.need_keys:
        check_host(client.header, services.settings.allowed_hosts)
        return HOME_CALLER
    for key in offered_keys(client.header):
        if caller := callers.with_key(key):
            return caller
    raise callers.refusal("the X-Gateway-Key header, or as a bearer token or a Basic password")


async def _serve_metrics(services: Services, client: Client) -> None:
    try:
        content_type, body = await asyncio.to_thread(_metrics, services, _identify(services, client))
    except HttpError as refusal:
        headers = [(b"content-type", b"text/plain; charset=utf-8")]
        if refusal.status == 401:
            headers.append((b"www-authenticate", BASIC_CHALLENGE.encode()))
        await client.reply(refusal.status, headers, f"{refusal}\n".encode())
    else:
        await client.reply(200, [(b"content-type", content_type)], body)


async def _serve_health(services: Services, client: Client) -> None:
    caller = None
    with suppress(HttpError):
        caller = _identify(services, client)
    report = await _health(services).report(detailed=caller == HOME_CALLER)
    await client.reply(200, [(b"content-type", b"application/json")], dumps(report))


async def serve_own_route(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    client = Client(scope, receive, send, "")
    client.own_headers = [_NO_STORE]
    match scope["path"]:
        case "/metrics":
            await _serve_metrics(services, client)
        case "/healthz":
            await _serve_health(services, client)
        case "/favicon.ico":
            await client.reply(307, [(b"location", b"/dashboard/static/icon.svg")], b"")
        case _:
            dashboard = await asyncio.to_thread(_dashboard, services)
            await dashboard(scope, receive, send)
