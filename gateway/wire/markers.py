"""Where the gateway puts cache markers of its own. It uses only the slots that the client leaves free."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cortex.model.conversation import Conversation, Message, Result, Role, Text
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
    in_history: Sequence[Json]

    @property
    def free_slots(self) -> int:
        # OpenAI's implicit breakpoint at the end takes a slot too.
        at_end = 1 if self.automatic or not self.are_anthropics else 0
        return max(_SLOTS - self.in_preamble - len(self.in_history) - at_end, 0)

    @property
    def are_anthropics(self) -> bool:
        if self.in_preamble or self.automatic:
            return True
        return any("cache_control" in marker for marker in self.in_history)


def worth_marking(entries: Sequence[Entry], opening: Message | None, results_take_markers: bool) -> list[int]:
    """Positions up to which later requests will repeat this one, the most valuable first."""
    positions = [at for at, entry in enumerate(entries) if type(entry) is Note and entry.breakpoint]
    if opening is not None and opening in entries:
        positions.insert(0, entries.index(opening))
    if results_take_markers and type(entries[-1]) is Result:
        positions.append(len(entries) - 1)  # A hidden round is sent again with every later request.
    return positions[::-1]


def own_markers(
    entries: Sequence[Entry], wanted: Sequence[int], client: ClientMarkers, takes_openais: bool
) -> dict[int, Json]:
    """A marker for as many of the `wanted` positions as there are free slots."""
    if not wanted:
        return {}
    if not client.are_anthropics and not takes_openais:
        return {}
    theirs = _markers_by_position(entries)
    if client.automatic:
        theirs.append((len(entries), {"cache_control": client.automatic}))
    free = max(_SLOTS - client.in_preamble - len(theirs), 0)
    if client.are_anthropics:
        return {at: _next_marker(theirs, at) for at in wanted[:free]}
    if free:
        return dict.fromkeys(wanted[: free - 1], _OPENAI_MARKER)  # The implicit breakpoint at the end takes a slot too.
    return {}


def opening_to_mark(conversation: Conversation) -> Message | None:
    """The last of the user's first messages, where a fold would otherwise have all of them written again."""
    if not conversation.rounds or not conversation.has_large_opening:
        return None
    last = [message for message in conversation.opening if message.role is Role.USER][-1]
    ends_in_text = bool(last.parts) and isinstance(last.parts[-1], Text) and bool(last.parts[-1].text)
    return last if ends_in_text and not last.markers else None


def with_marker(item: Json, marker: Json, text_type: str) -> Json:
    """A client's message, marked at its end. To a cache, a string is the same as one block of text."""
    content = item["content"]
    *earlier, last = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    return item | {"content": [*earlier, last | marker]}


def for_an_hour(blocks: Any) -> Any:
    """Tools or system text whose markers ask for the long lifetime."""
    if not isinstance(blocks, list):
        return blocks
    lengthened = []
    for block in blocks:
        if isinstance(block, dict) and isinstance(marker := block.get("cache_control"), dict):
            block = block | {"cache_control": marker | {"ttl": "1h"}}
        lengthened.append(block)
    return lengthened


def _markers_by_position(entries: Sequence[Entry]) -> list[tuple[int, Json]]:
    markers = []
    for at, entry in enumerate(entries):
        message = entry.message if isinstance(entry, Edited) else entry
        if isinstance(message, Message) and message.markers:
            markers += [(at, marker) for marker in message.markers]
    return markers


def _next_marker(theirs: Sequence[tuple[int, Json]], position: int) -> Json:
    """A marker may not outlive one before it, so ours takes the lifetime of the client's next one."""
    return next((marker for at, marker in theirs if at > position), _ANTHROPIC_MARKER)
