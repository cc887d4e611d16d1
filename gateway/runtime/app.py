"""The ASGI application: the gateway's own routes, and the proxy for all others."""

from gateway.proxy.client import Receive, Scope, Send
from gateway.runtime.own_routes import is_own_route, serve_own_route
from gateway.runtime.services import Services


class App:
    def __init__(self, services: Services) -> None:
        self.services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        elif is_own_route(scope):
            await serve_own_route(self.services, scope, receive, send)
        else:
            await self.services.proxy(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await self.services.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.services.stop()
        await send({"type": "lifespan.shutdown.complete"})
