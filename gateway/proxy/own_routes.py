"""The few paths that the gateway answers itself."""

from gateway.proxy.client import Receive, Scope, Send
from gateway.proxy.services import Services
from gateway.wire.jsonio import dumps


def is_own_route(path: str) -> bool:
    return path == "/healthz"


async def serve_own_route(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    status = "degraded" if services.ledger.problem or services.snapshots.problem else "ok"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": dumps({"status": status})})
