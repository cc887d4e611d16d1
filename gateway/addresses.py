"""Which addresses may be connected to. Loopback, LAN and container hosts may; link-local and metadata may not."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

# Metadata services outside the link-local ranges: AWS and Google on IPv6, Alibaba, Oracle, and Azure's wire server.
_METADATA = frozenset(
    map(ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "192.0.0.192", "168.63.129.16"))
)
_METADATA_NAMES = ("metadata.google.internal", "metadata.goog")
_NAT64 = ip_network("64:ff9b::/96")
_LOCAL_ENDINGS = (".local", ".localhost", ".internal", ".lan", ".home.arpa", ".ts.net")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    return address.ipv4_mapped or (IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address)


def is_forbidden(host: str) -> bool:
    if (address := _address(host)) is None:
        return host.lower().rstrip(".") in _METADATA_NAMES
    return address.is_link_local or address.is_multicast or address in _METADATA


@lru_cache(maxsize=16)  # Every request asks this of its Host header.
def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower().rstrip(".") == "localhost"


def is_nearby(host: str) -> bool:
    """On this machine or its network, where a model server of the user's own would be."""
    address = _address(host)
    return not address.is_global if address else "." not in host or host.lower().endswith(_LOCAL_ENDINGS)


def is_in_ranges(host: str, listed: str) -> bool:
    """Whether the host is an address in a CIDR range of this list, whose other entries do not count."""
    address = _address(host)
    if address is None:
        return False
    for entry in listed.replace(",", " ").split():
        with suppress(ValueError):
            if address in ip_network(entry, strict=False):
                return True
    return False


def path_for(base_path: bytes, target: bytes) -> bytes:
    """`/v1/x` is `x` below the base. Other paths are beside it, where servers keep their own routes."""
    if target[:4] in (b"/v1/", b"/v1?", b"/v1"):
        return base_path + target.removeprefix(b"/v1")
    beside = base_path.removesuffix(b"/v1")
    if target.startswith(b"/openai/"):  # Azure's clients add this themselves.
        beside = beside.removesuffix(b"/openai")
    return beside + target


def checked_base_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give a URL such as http://127.0.0.1:11434/v1")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("the URL must have no credentials, query or fragment; name a key variable instead")
    if is_forbidden(parts.hostname):
        raise ValueError(f"{parts.hostname} is a link-local or metadata address")
    return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()
