"""Run the proxy on uvicorn."""

import gc
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from archive.sql import StorageError
from gateway.dashboard.addresses import address_for
from gateway.errors import GatewayError
from gateway.logs import configure_logs, log
from gateway.relay.holding import compile_patterns
from gateway.runtime.app import App
from gateway.runtime.protocol import HttpProtocol
from gateway.runtime.services import Services
from gateway.settings import load_settings
from gateway.storage.databases import probe
from gateway.upstream.prices import published

# Longer than the idle time of clients' pools and of the usual load balancers, so that they close first.
_KEEP_ALIVE_S = 125
# A request should not wait Python's usual 5 ms for a background thread.
_THREAD_TURN_S = 0.0005
# Kept histories are many objects that live long, and by default the collector walks them far too often.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_HUNG_WORKER_S = 60
_OPEN_FILES = 10_240


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        raise GatewayError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _local_url(listener: socket.socket) -> str:
    """Browsers refuse the address that stands for all interfaces."""
    return url_of(listener).replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


class _Workers(Multiprocess):
    def terminate_all(self) -> None:
        """While streams finish, a new connection is refused instead of left to wait for no one."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


def _config(app: Any, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=HttpProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        **options,
    )


def _allow_more_sockets() -> None:
    """A stream takes two, and the usual soft limits are 256 and 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _services(home: Path, flags: Mapping[str, Any]) -> Services:
    settings = load_settings(home, flags)
    configure_logs(settings.log_level, log_format=settings.log_format)
    return Services(home, flags)


def _warmed(services: Services) -> App:
    """Do now what would otherwise hold up the first requests."""
    published("gpt-4o")
    compile_patterns()
    with suppress(StorageError):  # Whatever needs a database next reports that, and tries again.
        services.databases.ledger.query("SELECT 1")
        if services.settings.mode == "intervene":
            probe(services.databases.archive, "archive")
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_THREAD_TURN_S)
    return App(services)


def _worker(home: Path, flags: Mapping[str, Any]) -> App:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=leave_with_parent, name="parent", daemon=True).start()
    try:
        return _warmed(_services(home, flags))
    except GatewayError as error:
        log.error("worker_failed", cause=str(error))
        sys.exit(1)


def serve(home: Path, flags: Mapping[str, Any]) -> None:
    """Until a signal. Then requests in flight finish, however long they take, and the ledger is written out."""
    services = _services(home, flags)
    settings = services.settings
    if services.keys.problem:  # A wrong database URL shows here.
        raise GatewayError(services.keys.problem)
    _allow_more_sockets()
    listener = listen(settings.host, settings.port)
    log.info("listening", url=f"{url_of(listener)}/v1", mode=settings.mode, home=str(home))
    if sys.stderr.isatty():
        print(f"Dashboard: {address_for(sys.stderr, home, _local_url(listener))}", file=sys.stderr)
    if settings.workers == 1:
        uvicorn.Server(_config(_warmed(services))).run([listener])
    else:
        # Workers are spawned and handed the one socket, which needs neither fork nor SO_REUSEPORT.
        options = {"factory": True, "workers": settings.workers, "timeout_worker_healthcheck": _HUNG_WORKER_S}
        _Workers(_config(partial(_worker, home, dict(flags)), **options), [listener]).run()


@contextmanager
def running(app: object, port: int = 0) -> Iterator[str]:
    """Serve an ASGI application from a thread, on loopback. Port 0 is any free one. Gives its URL."""
    listener = listen("127.0.0.1", port)
    url = url_of(listener)
    server = uvicorn.Server(_config(app, timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
