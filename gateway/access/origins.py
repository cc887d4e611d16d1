"""Keeping other sites out. A page can make a browser send requests here, but cannot choose these headers."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from gateway.addresses import is_loopback
from gateway.errors import HttpError

HeaderOf = Callable[[bytes], str]
"""Gives a request's header by its lower-case name, or an empty string."""


def _host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


def check_origin(header: HeaderOf, allowed_origins: Sequence[str] = ()) -> None:
    origin, host = header(b"origin"), header(b"host")
    is_own_origin = bool(host) and origin.partition("://")[2] == host
    if is_own_origin or origin in allowed_origins:
        return
    if origin or header(b"sec-fetch-site") in ("cross-site", "same-site"):
        raise HttpError(403, "foreign_origin", "Requests from other web origins are refused; see allowed_origins.")


def check_host(header: HeaderOf, allowed_hosts: Sequence[str]) -> None:
    """A foreign name that resolves to this machine is how a page would get around the origin check."""
    name = _host_name(header(b"host"))
    if not is_loopback(name) and name not in [_host_name(allowed) for allowed in allowed_hosts]:
        raise HttpError(403, "foreign_host", "This Host is refused; send the access key, or add it to allowed_hosts.")
