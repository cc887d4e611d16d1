"""The few paths that the gateway answers itself. Their code is loaded on first use, off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

from archive.sql import StorageError
from gateway.dashboard.access import identify, refuse
from gateway.errors import Refusal
from gateway.health import Health
from gateway.proxy.client import Client, Receive, Scope, Send
from gateway.proxy.services import Services
from gateway.storage.databases import HOME_CALLER
from gateway.wire.jsonio import dumps

_NO_STORE = (b"cache-control", b"no-store")
_health = lru_cache(maxsize=4)(Health)


def is_own_route(path: str) -> bool:
    return path in ("/healthz", "/metrics", "/dashboard") or path.startswith("/dashboard/")


@lru_cache(maxsize=4)
def _dashboard(services: Services) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
    from gateway.dashboard.app import Dashboard, Site

    site = Site(
        services.home,
        services.flags,
        services.databases,
        services.guard,
        lambda: services.settings,
        services.housekeeping.reload,
    )
    return Dashboard(site)


def _metrics(services: Services, caller: str) -> tuple[bytes, bytes]:
    from gateway.ledger.metrics import CONTENT_TYPE, metrics_text

    try:
        return CONTENT_TYPE, metrics_text(services.databases.ledger, None if caller == HOME_CALLER else caller)
    except StorageError:
        raise Refusal(503, "ledger_unavailable", "The ledger cannot be read; see /healthz.") from None


async def _answer(services: Services, client: Client) -> tuple[bytes, bytes]:
    if client.scope["path"] == "/metrics":
        return await asyncio.to_thread(_metrics, services, identify(client, services.guard, services.settings))
    caller = None
    with suppress(Refusal):
        caller = identify(client, services.guard, services.settings)
    return b"application/json", dumps(await _health(services).report(detailed=caller == HOME_CALLER))


async def serve_own_route(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"].startswith("/dashboard"):
        return await (await asyncio.to_thread(_dashboard, services))(scope, receive, send)
    client = Client(scope, receive, send, "")
    client.own_headers = [_NO_STORE]
    try:
        content_type, body = await _answer(services, client)
    except Refusal as refusal:
        return await refuse(client, refusal)
    return await client.reply(200, [(b"content-type", content_type)], body)
