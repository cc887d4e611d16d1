"""The routes that carry a history."""

import re
from dataclasses import dataclass

from cortex.routing.route import RequestKind
from gateway.wire import WIRES
from gateway.wire.base import Wire

# Azure has /openai/v1, /openai and /openai/deployments/NAME. A client's base URL may already hold a part of that.
_PREFIX = re.compile(r"(/v1)?(/openai(/v1)?)?(/deployments/[^/]+)?(?=/)")


@dataclass(frozen=True, slots=True)
class HistoryRoute:
    path: str
    """Below the base URL."""
    wire: Wire
    kind: RequestKind


def _kind_of(wire: Wire, path: str) -> RequestKind:
    if path == wire.path:
        return RequestKind.REPLY
    return RequestKind.SIDE if path.endswith("/compact") else RequestKind.COUNT


_ROUTES = {
    path: HistoryRoute(path, wire, _kind_of(wire, path))
    for wire in WIRES.values()
    for path in (wire.path, *wire.side_paths)
}


def route_below(path: str) -> HistoryRoute | None:
    """For a path below a base URL, which may or may not end in /v1."""
    prefix = _PREFIX.match(path)
    return _ROUTES.get(path[prefix.end() :].rstrip("/")) if prefix else None
