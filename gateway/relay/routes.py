"""The routes that carry a history."""

from dataclasses import dataclass

from cortex.routing.route import RequestKind
from gateway.wire import WIRES
from gateway.wire.base import Wire


@dataclass(frozen=True, slots=True)
class HistoryRoute:
    wire: Wire
    kind: RequestKind


def _kind_of(wire: Wire, path: str) -> RequestKind:
    if path == wire.path:
        return RequestKind.REPLY
    return RequestKind.SIDE if path.endswith("/compact") else RequestKind.COUNT


HISTORY_ROUTES = {
    path: HistoryRoute(wire, _kind_of(wire, path)) for wire in WIRES.values() for path in (wire.path, *wire.side_paths)
}
"""By their path below the base URL."""
