"""A gateway that `gateway serve` keeps running on this machine: its address, and asking it how it is."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from gateway.access.callers import KEY_HEADER
from gateway.addresses import is_loopback
from gateway.runtime.health import SERVICE
from gateway.settings import Settings, UpstreamSettings
from gateway.settings.in_force import local_url, running_gateways

_TIMEOUT_S = 5
_NAMED = re.compile(r"/u/([^/]+)")


@dataclass(frozen=True)
class LocalUrl:
    """A client's base URL on this machine, read as a gateway would read it."""

    origin: str
    port: int
    path: str

    @property
    def upstream_name(self) -> str:
        """Empty for the default upstream."""
        named = _NAMED.match(self.path)
        return named[1] if named else ""


def as_local(url: str, settings: Settings) -> LocalUrl | None:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        host = parts.hostname or ""
        if parts.scheme == "http" and (is_loopback(host) or host == settings.host):
            return LocalUrl(f"http://{parts.netloc}", parts.port or 80, parts.path.rstrip("/"))
    return None


def health_at(origin: str, key: str = "") -> dict[str, Any] | None:
    """None unless what answers says that it is a gateway. Any program can say so."""
    headers = {KEY_HEADER: key.encode()} if key else {}
    with (
        suppress(httpx.HTTPError, httpx.InvalidURL, ValueError),
        httpx.Client(trust_env=False, timeout=_TIMEOUT_S) as http,
    ):
        health = http.get(f"{origin}/healthz", headers=headers).json()
        if isinstance(health, dict) and health.get("service") == SERVICE:
            return health
    return None


def access_key(settings: Settings) -> str:
    return os.environ.get(settings.access_key_env or "GATEWAY_ACCESS_KEY", "").strip()


def runs_on_home(home: Path, settings: Settings) -> bool:
    """Whether a living gateway of this home has the address in these settings. Only the home's owner can post that."""
    return any(gateway.origin == local_url(settings) for gateway in running_gateways(home))


def ask_health(home: Path, settings: Settings) -> dict[str, Any] | None:
    """Of the gateway that these settings describe. The access key goes to none but this home's own."""
    return health_at(local_url(settings), access_key(settings) if runs_on_home(home, settings) else "")


class Standing:
    """Decides for one `gateway run` what becomes of a base URL that already leads to a standing gateway."""

    def __init__(self, settings: Settings, mode: str | None, *, needs_this_home: bool) -> None:
        """`mode` is the one that the user asked for, if any."""
        self.settings, self._mode, self._needs_this_home = settings, mode, needs_this_home
        self._health: dict[str, dict[str, Any] | None] = {}
        self.used = ""
        """The address of the standing gateway that the client was left with."""

    def _health_of(self, local: LocalUrl) -> dict[str, Any] | None:
        if local.origin not in self._health:
            self._health[local.origin] = health_at(local.origin)
        return self._health[local.origin]

    def keeps(self, url: str) -> bool:
        """Whether the client can keep this URL, because a gateway runs there in the wanted mode."""
        local = as_local(url, self.settings)
        if not local or (self._needs_this_home and local.port != self.settings.port):
            return False
        health = self._health_of(local)
        if not health or self._mode not in (None, health.get("mode")):
            return False
        self.used = local.origin
        return True

    def behind(self, upstream: UpstreamSettings) -> UpstreamSettings:
        """The provider that this home's gateway, running or not, has for a URL of its own. Any other stays as it is."""
        local = as_local(upstream.url, self.settings)
        if not local or local.port != self.settings.port:
            return upstream
        return self.settings.all_upstreams().get(local.upstream_name, upstream)


def overruled_provider(in_shell: str, in_file: str, settings: Settings) -> str | None:
    """The provider that gets a client's requests, if its file points at this gateway and its shell at another one."""
    local = as_local(in_file, settings)
    if not (in_shell and local and local.port == settings.port):
        return None
    upstream = settings.all_upstreams().get(local.upstream_name)
    provider = upstream.url if upstream else in_file
    roots = {url.strip().rstrip("/").removesuffix("/v1") for url in (in_file, provider)}
    return None if in_shell.strip().rstrip("/").removesuffix("/v1") in roots else provider
