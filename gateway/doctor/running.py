"""Whether the gateway runs where the settings say."""

import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.doctor.finding import Finding, Level
from gateway.launch.standing import runs_on_home
from gateway.settings import Settings
from gateway.settings.in_force import local_host, local_url

_TIMEOUT_S = 5


def check_port(home: Path, settings: Settings, health: dict[str, Any] | None) -> Iterator[Finding]:
    url = local_url(settings)
    if health and not runs_on_home(home, settings):
        message = f"what answers at {url} says that it is a gateway, but was not started on this home, so it got no key"
        yield Finding(
            "gateway", Level.WARNING, message, "give its --home or restart it; if it is not yours, change the port"
        )
        return
    if health:
        yield Finding("gateway", Level.OK, f"running at {url}")
        unexplained = [] if health["status"] == "ok" else ["it reports that it is degraded"]
        for problem in health.get("problems", unexplained):
            yield Finding("gateway", Level.PROBLEM, problem, "mend the cause; the gateway recovers without a restart")
        return
    try:
        socket.create_connection((local_host(settings), settings.port), _TIMEOUT_S).close()
    except OSError:
        yield Finding("gateway", Level.WARNING, f"not running at {url}", "gateway serve, or give its --port")
    else:
        cure = "stop that program, or: gateway config set port N"
        yield Finding("gateway", Level.PROBLEM, f"another program listens on port {settings.port}", cure)
