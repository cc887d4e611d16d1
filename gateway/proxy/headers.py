"""Which headers cross the gateway: all but those that describe one connection, and the gateway's own."""

from collections.abc import Iterator

import httpx

from gateway.access.sessions import without_session_cookies
from gateway.errors import HttpError
from gateway.upstream.client import Headers

LOOP_HEADER = b"x-gateway-via"
BOOKED_HEADER = b"x-gateway-booked"
"""Tells a gateway in front of this one which ledger has the request."""
_BOOKS = b";books="
_MOST_HOPS = 8
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authenticate proxy-authorization te trailer transfer-encoding "
    b"upgrade http2-settings".split()
)
_SET_BY_TRANSPORT = _HOP_BY_HOP | {b"host", b"content-length", b"expect"}


def _dropped(headers: Headers, always: frozenset[bytes]) -> frozenset[bytes]:
    named = [token.strip().lower() for name, value in headers if name == b"connection" for token in value.split(b",")]
    return always if always.issuperset(named) else always.union(named)


def _without_sessions(headers: Headers) -> Iterator[tuple[bytes, bytes]]:
    """A dashboard's cookie is scoped to its path, but not every client keeps to that."""
    for name, value in headers:
        if name != b"cookie":
            yield name, value
        elif others := without_session_cookies(value):
            yield name, others


def hops_in(headers: Headers) -> list[bytes]:
    """The gateways that a request has passed."""
    return [hop.strip() for name, value in headers if name == LOOP_HEADER for hop in value.split(b",")]


def is_booked(hops: list[bytes], ledger_mark: bytes) -> bool:
    return any(hop.endswith(_BOOKS + ledger_mark) for hop in hops)


def for_upstream(headers: Headers, marker: bytes, books_in: bytes | None = None) -> Headers:
    """`books_in` tells a gateway behind this one that the request is in that ledger already."""
    hops = hops_in(headers)
    if any(hop.partition(_BOOKS)[0] == marker for hop in hops) or len(hops) >= _MOST_HOPS:
        raise HttpError(508, "loop_detected", "The request came back to this gateway: its upstream points at itself.")
    if books_in:
        marker += _BOOKS + books_in
    dropped = _dropped(headers, _SET_BY_TRANSPORT)
    kept = [header for header in headers if header[0] not in dropped and not header[0].startswith(b"x-gateway-")]
    return [*_without_sessions(kept), (LOOP_HEADER, b", ".join([*hops, marker]))]


def for_client(response: httpx.Response, *also_dropped: bytes) -> Headers:
    headers = [(name.lower(), value) for name, value in response.headers.raw]
    dropped = _dropped(headers, _HOP_BY_HOP)
    return [h for h in headers if h[0] not in dropped and h[0] not in also_dropped and h[0] != b"x-gateway-request-id"]


def without(headers: Headers, *names: bytes) -> Headers:
    return [header for header in headers if header[0] not in names]
