"""One upstream. A credential goes to its base URL and nowhere else: no redirects, no cookies, no retries."""

import asyncio
import socket
import ssl
import urllib.request
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import aiohttp
import httpx
import truststore
import yarl

from gateway.addresses import is_forbidden, is_in_ranges, is_loopback, is_nearby, path_for
from gateway.errors import HttpError, InputError
from gateway.settings import UpstreamSettings, key_from
from gateway.upstream.response import CREDENTIAL_HEADERS, Headers, Response, broken_reply
from gateway.wire.base import Wire

# A local model may be silent for many minutes while it reads the prompt. There must be a limit all the same,
# because the gateway's heartbeats keep a client from giving up.
TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_connect=30, sock_read=3_600)
_SILENT = "it sent nothing for an hour"
_PROBE_AFTER_S = 60
# uvicorn and llama.cpp close an idle connection after five seconds, and a POST sent into the close is lost.
_NEARBY_IDLE_S, _DISTANT_IDLE_S = 4, 30
_HEADER_BYTES = 64 << 10
_CHUNK_BYTES = 16 << 10  # A slow client keeps several copies of a chunk waiting.
_CLIENTS_OWN_HEADERS = ("User-Agent", "Accept", "Accept-Encoding", "Content-Type")


def guarded_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Runs for each connection, after name resolution, so a name that changes its address gains nothing."""
    family, kind, protocol, _, address = address_info
    if is_forbidden(str(address[0])):
        raise PermissionError(13, f"{address[0]} is a link-local or metadata address")
    made = socket.socket(family, kind, protocol)
    # Probes find a peer that has vanished, and keep a NAT from forgetting a silent connection.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_AFTER_S)
    return made


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or is_in_ranges(url.host, proxies.get("no", "")):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        if (proxy := httpx.Proxy(address if "://" in address else f"http://{address}")).url.scheme.startswith("http"):
            return proxy
    variable = f"{url.scheme.upper()}_PROXY" if proxies.get(url.scheme) else "ALL_PROXY"
    raise InputError(f"the {variable} variable is not an HTTP proxy's URL; name one, or list {url.host} in NO_PROXY")


def _trust(ca_bundle: Path | None) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_bundle:
        try:
            context.load_verify_locations(ca_bundle.expanduser())
        except OSError as error:
            raise InputError(f"setting ca_bundle: {ca_bundle}: {error.strerror}") from error
    return context


class Upstream:
    def __init__(self, name: str, settings: UpstreamSettings, ca_bundle: Path | None = None) -> None:
        self.name, self.model, self.key = name, settings.model, key_from(settings.key_env)
        self.url = httpx.URL(settings.url)
        self.base_url = str(self.url)
        self.nearby = is_nearby(self.url.host)
        self._base = self.url.raw_path.rstrip(b"/")
        self._usual_urls: dict[bytes, yarl.URL] = {}
        self._trust = _trust(ca_bundle)
        self._proxy = proxy_for(self.url)
        self._session: aiohttp.ClientSession | None = None

    def _new_session(self) -> aiohttp.ClientSession:
        """It belongs to the event loop on which it is made."""
        idle_s = _NEARBY_IDLE_S if self.nearby else _DISTANT_IDLE_S
        connector = aiohttp.TCPConnector(
            limit=0, ssl=self._trust, keepalive_timeout=idle_s, socket_factory=guarded_socket
        )
        return aiohttp.ClientSession(
            connector=connector,
            proxy=str(self._proxy.url) if self._proxy else None,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_CLIENTS_OWN_HEADERS,
            auto_decompress=False,
            max_field_size=_HEADER_BYTES,
        )

    def as_v1(self, path: bytes) -> bytes:
        """A client's base URL may end in the upstream's own path in place of /v1, as Codex needs for ChatGPT."""
        if self._base and path.startswith(self._base + b"/"):
            return b"/v1" + path.removeprefix(self._base)
        return path

    def url_for(self, target: bytes) -> yarl.URL:
        if url := self._usual_urls.get(target):
            return url
        try:
            url = yarl.URL(str(self.url.copy_with(raw_path=path_for(self._base, target))), encoded=True)
        except (httpx.InvalidURL, UnicodeError):
            raise HttpError(400, "invalid_path", "The request's path is not a valid URL.") from None
        if len(self._usual_urls) < 64:
            self._usual_urls[target] = url
        return url

    def with_key(self, headers: Headers, wire: Wire, as_azure: bool = False) -> Headers:
        """The headers with the configured key in place of any credential. Azure takes a bearer for an Entra token."""
        if not self.key:
            return headers
        credential = (b"api-key", self.key.encode()) if as_azure else wire.key_header(self.key)
        return [*(header for header in headers if header[0] not in CREDENTIAL_HEADERS), credential]

    async def send(self, method: str, target: bytes, headers: Headers, body: bytes = b"") -> Response:
        self._session = self._session or self._new_session()
        fields, tunnel_fields = _as_text(headers), None
        if self._proxy and self._proxy.raw_auth:
            login = {"proxy-authorization": "Basic " + b64encode(b":".join(self._proxy.raw_auth)).decode()}
            if self.url.scheme == "https":
                tunnel_fields = login
            else:  # The proxy gets the request itself, and no CONNECT.
                fields |= login
        url = self.url_for(target)
        try:
            response = await self._session.request(
                method,
                url,
                headers=fields,
                data=body or None,
                timeout=TIMEOUT,
                allow_redirects=False,
                proxy_headers=tunnel_fields,
            )
        except aiohttp.ClientError as error:
            message = f"Cannot reach the upstream at {self.url.netloc.decode()}: {_why(error)}"
            raise HttpError(502, "upstream_unreachable", message) from error
        received = [(name.lower(), value) for name, value in response.raw_headers]
        return Response(response.status, received, _chunks(response), partial(_release, response))

    async def ask(self, headers: Headers, target: bytes, body: bytes, timeout_s: float) -> Response:
        """A short question of the gateway's own, with its answer read whole."""
        async with asyncio.timeout(timeout_s):
            response = await self.send("POST" if body else "GET", target, headers, body)
            await response.read()
        return response

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()


def _as_text(headers: Headers) -> dict[str, str]:
    """A repeated header becomes one list."""
    fields: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name = raw_name.decode("latin-1")
        try:
            value = raw_value.decode()
        except UnicodeError:
            value = raw_value.decode("latin-1")
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


def _why(cause: BaseException) -> str:
    """aiohttp's own text for a bad response or proxy holds the URL, whose query may hold a key."""
    match cause:
        case aiohttp.ClientHttpProxyError():
            return f"HTTP {cause.status}"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
        case aiohttp.ConnectionTimeoutError():
            return "no connection within 30 s"
        case aiohttp.SocketTimeoutError():
            return _SILENT
        case aiohttp.ClientConnectorCertificateError():
            return f"{cause}; to trust a private root, set ca_bundle"
    return str(cause)


async def _chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """The body's bytes as they arrive, still in their content encoding."""
    try:
        while chunk := await response.content.read(_CHUNK_BYTES):
            yield chunk
    except aiohttp.SocketTimeoutError as error:
        raise broken_reply(_SILENT) from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise broken_reply("its connection was lost") from error


async def _release(response: aiohttp.ClientResponse) -> None:
    """The connection is used again if the body has ended, and closed otherwise."""
    response.release()
    await response.wait_for_close()
