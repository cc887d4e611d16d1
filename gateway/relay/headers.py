"""Which headers cross the gateway: all but those that describe one connection, and the gateway's own."""

from gateway.upstream.response import CREDENTIAL_HEADERS, Headers, Response

LOOP_HEADER = b"x-gateway-via"
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authenticate proxy-authorization te trailer transfer-encoding "
    b"upgrade http2-settings".split()
)
_SET_BY_TRANSPORT = _HOP_BY_HOP | {b"host", b"content-length", b"expect"}
_FOR_DISCOVERY = (*CREDENTIAL_HEADERS, b"anthropic-version", b"anthropic-beta", LOOP_HEADER)


def _dropped(headers: Headers, always: frozenset[bytes]) -> frozenset[bytes]:
    named = [token.strip().lower() for name, value in headers if name == b"connection" for token in value.split(b",")]
    return always if always.issuperset(named) else always.union(named)


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name not in names]


def for_upstream(headers: Headers) -> Headers:
    dropped = _dropped(headers, _SET_BY_TRANSPORT)
    return [(name, value) for name, value in headers if name not in dropped and not name.startswith(b"x-gateway-")]


def for_discovery(headers: Headers) -> Headers:
    """For a question of the gateway's own, asked with the client's credential."""
    kept = [(name, value) for name, value in headers if name in _FOR_DISCOVERY]
    return [(b"content-type", b"application/json"), *kept]


def for_client(response: Response, *also_dropped: bytes) -> Headers:
    return without(response.headers, *_dropped(response.headers, _HOP_BY_HOP), b"x-gateway-request-id", *also_dropped)
