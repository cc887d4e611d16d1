"""The upstreams of one run, each behind a URL that only its client is told.

Such a URL is /KEY/NAME/PATH. The key is the run's access key, since no header can be set in every client. The name and
path are the upstream's own host and path, since clients switch features on by what they find in a base URL.

Every account can read a command's arguments. A URL that must stand there holds a ticket in place of the key, and the
ticket counts only on a connection that this account has opened.
"""

import asyncio
import hmac
import re
import secrets
import sys
from collections.abc import Callable, Mapping
from itertools import count
from urllib.parse import quote, unquote, urlsplit

from starlette.responses import JSONResponse

from gateway.access.callers import KEY_HEADER
from gateway.addresses import checked_base_url
from gateway.errors import InputError
from gateway.launch.peers import can_tell_accounts, is_from_this_account
from gateway.launch.standing import Standing
from gateway.logs import log
from gateway.proxy.client import Receive, Scope, Send
from gateway.runtime.app import App
from gateway.settings import UpstreamSettings
from gateway.upstream.client import Upstream

Chooser = Callable[[Mapping[bytes, bytes]], UpstreamSettings]
"""Picks an upstream by a request's headers."""

_PATH = re.compile(r"/([^/]+)/([^/]+)(.*)", re.DOTALL)
_ANNOUNCED = "@"
_NOT_SERVED = "this port serves only the command that `gateway run` started, at the URL that it was given"
_RUN_URL = re.compile(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/")


def upstream_at(url: object, origin: str) -> UpstreamSettings:
    """A base URL from a client's settings. It has no key: the client's own credential is passed on."""
    try:
        upstream = UpstreamSettings(url=checked_base_url(str(url)))
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from None
    # To a client, a URL without a path does not stand for /v1.
    return upstream.model_copy(update={"url": str(url).strip().rstrip("/")})


def upstream_name(url: str) -> str:
    return re.sub(r"[^a-z0-9.]", "-", urlsplit(url).hostname or "")


def is_run_url(url: str) -> bool:
    """Such a URL dies with its run."""
    return bool(_RUN_URL.match(url))


class Routes:
    """An ASGI application in front of the proxy."""

    def __init__(self, app: App, key: str, standing: Standing) -> None:
        self._app, self._key, self.standing = app, key, standing
        self.origin = ""
        self._ticket = secrets.token_hex(16)
        self._names: dict[UpstreamSettings, str] = {}
        self._served: dict[str, tuple[str, Chooser]] = {}
        self._announced: Callable[[UpstreamSettings], UpstreamSettings] | None = None

    def to(self, upstream: UpstreamSettings, choose: Chooser | None = None) -> str:
        """The base URL that stands for the upstream's. No request is sent through two gateways of one home."""
        if self.standing.keeps(upstream.url):
            return upstream.url
        upstream = self.standing.behind(upstream)
        name, path = self._name(upstream), quote(urlsplit(upstream.url).path, safe="/%:@")
        self._served[name] = path, choose or (lambda _: upstream)
        return f"{self.origin}/{self._key}/{name}{path}"

    def to_any(self, first: UpstreamSettings | None) -> str:
        """A prefix behind which the client names a base URL itself. `first` replaces the first one that it names."""
        replaced: dict[UpstreamSettings, UpstreamSettings] = {}

        def resolve(named: UpstreamSettings) -> UpstreamSettings:
            if first and not replaced:
                replaced[named] = first
            return self.standing.behind(replaced.get(named, named))

        self._announced = resolve
        return f"{self.origin}/{self._key}/{_ANNOUNCED}"

    def for_arguments(self, url: str) -> str:
        """One of this run's URLs, in a form that is of no use to another account."""
        keyed = f"{self.origin}/{self._key}/"
        if not url.startswith(keyed) or sys.platform == "win32":  # Windows shows arguments to their owner alone.
            return url
        server = urlsplit(self.origin)
        if not can_tell_accounts((server.hostname or "", server.port or 0)):
            log.warning("run_key_in_arguments", cause="neither /proc/net/tcp nor lsof lists this account's connections")
            return url
        return f"{self.origin}/{self._ticket}/{url.removeprefix(keyed)}"

    def _name(self, upstream: UpstreamSettings) -> str:
        if upstream not in self._names:
            services = self._app.services
            host = upstream_name(upstream.url)
            names = (f"{host}-{number}" if number > 1 else host for number in count(1))
            name = next(name for name in names if name not in services.upstreams)
            services.upstreams[name] = Upstream(name, upstream, services.settings.ca_bundle)
            self._names[upstream] = name
        return self._names[upstream]

    async def _admit(self, offered: str, scope: Scope) -> None:
        if hmac.compare_digest(offered.encode(), self._key.encode()):
            return
        if not hmac.compare_digest(offered.encode(), self._ticket.encode()):
            raise InputError(_NOT_SERVED)
        if not await asyncio.to_thread(is_from_this_account, scope["client"], scope["server"]):
            raise InputError("this URL serves only the account that started `gateway run`")

    async def _proxy_path(self, scope: Scope) -> str:
        """The path by which the proxy knows this request's upstream. Raises for anyone but the run's client."""
        if not (found := _PATH.fullmatch(scope["raw_path"].decode("latin-1"))):
            raise InputError(_NOT_SERVED)
        offered, name, rest = found.groups()
        await self._admit(offered, scope)
        if self._announced and name.startswith(_ANNOUNCED):
            named = upstream_at(unquote(name.removeprefix(_ANNOUNCED)), "the provider's base URL")
            return f"/u/{self._name(self._announced(named))}/v1{rest}"
        if name not in self._served:
            raise InputError(_NOT_SERVED)
        base, choose = self._served[name]
        is_below_base = f"{rest}/".startswith(f"{base}/")
        rest = f"/v1{rest.removeprefix(base)}" if is_below_base else rest.removeprefix(base.removesuffix("/v1"))
        return f"/u/{self._name(choose(dict(scope['headers'])))}{rest}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                path = await self._proxy_path(scope)
            except InputError as error:
                return await JSONResponse({"error": {"message": f"Cortexgate: {error}"}}, 403)(scope, receive, send)
            headers = [header for header in scope["headers"] if header[0] != KEY_HEADER]
            headers.append((KEY_HEADER, self._key.encode()))
            scope = {**scope, "path": unquote(path), "raw_path": path.encode("latin-1"), "headers": headers}
        return await self._app(scope, receive, send)
