"""Where the gateway puts cache markers of its own. It uses only the slots that the client leaves free."""

from collections.abc import Sequence
from dataclasses import dataclass

from cortex.model.conversation import Message, Result
from cortex.model.view import Edited, Entry, Note
from gateway.wire.jsonio import Json

_SLOTS = 4
_ANTHROPIC_MARKER = {"cache_control": {"type": "ephemeral"}}
_OPENAI_MARKER = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass(frozen=True, slots=True)
class ClientMarkers:
    """The markers of a request as it came."""

    in_preamble: int
    automatic: Json | None
    """A top-level `cache_control`, which marks the last block."""
    history: Sequence[Message]

    @property
    def are_anthropics(self) -> bool:
        if self.in_preamble or self.automatic:
            return True
        return any("cache_control" in marker for message in self.history for marker in message.markers)


def worth_marking(entries: Sequence[Entry], results_take_markers: bool) -> list[int]:
    """Positions up to which later requests will repeat this one, the most valuable first."""
    positions = [at for at, entry in enumerate(entries) if type(entry) is Note and entry.breakpoint]
    if results_take_markers and type(entries[-1]) is Result:
        positions.append(len(entries) - 1)  # A hidden round is sent again with every later request.
    return positions[::-1]


def own_markers(
    entries: Sequence[Entry], wanted: Sequence[int], client: ClientMarkers, takes_openais: bool
) -> dict[int, Json]:
    """A marker for as many of the `wanted` positions as there are free slots."""
    if not wanted:
        return {}
    theirs = _markers_by_position(entries)
    if client.automatic:
        theirs.append((len(entries), {"cache_control": client.automatic}))
    free = max(_SLOTS - client.in_preamble - len(theirs), 0)
    if client.are_anthropics:
        return {at: _next_marker(theirs, at) for at in wanted[:free]}
    if takes_openais and free:
        return dict.fromkeys(wanted[: free - 1], _OPENAI_MARKER)  # The implicit breakpoint at the end takes a slot too.
    return {}


def _markers_by_position(entries: Sequence[Entry]) -> list[tuple[int, Json]]:
    markers = []
    for at, entry in enumerate(entries):
        message = entry.message if isinstance(entry, Edited) else entry
        if isinstance(message, Message):
            markers += [(at, marker) for marker in message.markers]
    return markers


def _next_marker(theirs: Sequence[tuple[int, Json]], position: int) -> Json:
    """A marker may not outlive one before it, so ours takes the lifetime of the client's next one."""
    return next((marker for at, marker in theirs if at > position), _ANTHROPIC_MARKER)
