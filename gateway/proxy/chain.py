"""Gateways behind one another: a request never loops, and a ledger that two of them share books it once."""

import secrets
import socket
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from gateway.errors import HttpError
from gateway.relay.headers import LOOP_HEADER
from gateway.settings import Settings
from gateway.upstream.response import Headers, Response

_BOOKED_HEADER = b"x-gateway-booked"
_BOOKS = b";books="
_MOST_HOPS = 8


def _mark(*facts: object) -> bytes:
    return xxh3_64_hexdigest(ascii(facts).encode()).encode()


def hops_in(headers: Headers) -> list[bytes]:
    """The gateways that a request has passed."""
    return [hop.strip() for name, value in headers if name == LOOP_HEADER for hop in value.split(b",")]


class Chain:
    """A gateway that intervenes books the request itself. One that observes leaves that to the one behind it."""

    def __init__(self, home: Path, settings: Settings, is_private: bool) -> None:
        # Workers of one gateway share a mark; another gateway has its own, even on the same home.
        self._own_mark = _mark(secrets.token_hex()) if is_private else _mark(socket.gethostname(), home, settings.port)
        self._ledger_mark = _mark(settings.database or (socket.gethostname(), home.resolve()))
        self.booked_here = (_BOOKED_HEADER, self._ledger_mark)
        """For the response to a gateway in front of this one."""

    def next_hop(self, hops: list[bytes], books: bool) -> tuple[bytes, bytes]:
        """The header that goes upstream."""
        if len(hops) >= _MOST_HOPS or any(hop.partition(_BOOKS)[0] == self._own_mark for hop in hops):
            raise HttpError(
                508, "loop_detected", "The request came back to this gateway: its upstream points at itself."
            )
        own = self._own_mark + _BOOKS + self._ledger_mark if books else self._own_mark
        return LOOP_HEADER, b", ".join([*hops, own])

    def is_booked_in_front(self, hops: list[bytes]) -> bool:
        return any(hop.endswith(_BOOKS + self._ledger_mark) for hop in hops)

    def is_booked_behind(self, response: Response) -> bool:
        return self.booked_here in response.headers
