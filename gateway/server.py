"""Run the proxy on uvicorn."""

import gc
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from gateway.errors import GatewayError
from gateway.logs import configure_logs, log
from gateway.proxy.app import App
from gateway.proxy.services import Services
from gateway.upstream.prices import published

# Longer than the idle time of clients' pools and of the usual load balancers, so that they close first.
_KEEP_ALIVE_S = 125


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        raise GatewayError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _server(app: object) -> uvicorn.Server:
    config = uvicorn.Config(
        app,  # type: ignore[arg-type]
        interface="asgi3",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
    )
    return uvicorn.Server(config)


def serve(home: Path, flags: Mapping[str, Any]) -> None:
    app = App(Services(home, flags))
    settings = app.services.settings
    configure_logs(settings.log_level)
    published("gpt-4o")  # Loads the price table now instead of during a request.
    listener = listen(settings.host, settings.port)
    log.info("listening", url=f"{url_of(listener)}/v1", mode=settings.mode, home=str(home))
    gc.freeze()
    _server(app).run([listener])


@contextmanager
def running(app: object) -> Iterator[str]:
    """Serve an ASGI application from a thread, on a free loopback port. Gives its URL."""
    listener, server = listen("127.0.0.1", 0), _server(app)
    server.config.timeout_graceful_shutdown = 2
    url, thread = url_of(listener), threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
