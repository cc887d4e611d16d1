"""Asking the gateway on this machine how it is."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

from gateway.doctor.finding import Finding, Level
from gateway.runtime.health import SERVICE
from gateway.settings import Settings

_TIMEOUT_S = 5


def _host(settings: Settings) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)


def local_url(settings: Settings) -> str:
    host = _host(settings)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def ask_health(settings: Settings) -> dict[str, Any] | None:
    """None unless a gateway answers. The access key is sent only once one has."""
    url, key = f"{local_url(settings)}/healthz", os.environ.get(settings.access_key_env or "GATEWAY_ACCESS_KEY", "")
    with (
        suppress(httpx.HTTPError, httpx.InvalidURL, ValueError),
        httpx.Client(trust_env=False, timeout=_TIMEOUT_S) as http,
    ):
        health = http.get(url).json()
        if isinstance(health, dict) and health.get("service") == SERVICE:
            return dict(http.get(url, headers={b"x-gateway-key": key.strip().encode()}).json()) if key else health
    return None


def check_port(settings: Settings, health: dict[str, Any] | None) -> Iterator[Finding]:
    url = local_url(settings)
    if health:
        yield Finding("gateway", Level.OK, f"running at {url}")
        for problem in health.get("problems", ["it reports that it is degraded"] * (health["status"] != "ok")):
            yield Finding("gateway", Level.PROBLEM, problem, "mend the cause; the gateway recovers without a restart")
        return
    try:
        socket.create_connection((_host(settings), settings.port), _TIMEOUT_S).close()
    except OSError:
        yield Finding("gateway", Level.WARNING, f"not running at {url}", "gateway serve, or give its --port")
    else:
        cure = "stop that program, or: gateway config set port N"
        yield Finding("gateway", Level.PROBLEM, f"another program listens on port {settings.port}", cure)
