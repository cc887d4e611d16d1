"""Write a view as the items of a history. What is not edited keeps its bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from msgspec import Raw

from cortex.model.conversation import Message, Result, Role
from cortex.model.view import Edited, Entry, Note
from cortex.settings.profiles import Profile
from gateway.wire.base import Wire
from gateway.wire.content import markers_in
from gateway.wire.dialects import with_first_signed, without_fields
from gateway.wire.jsonio import Json, dumps, loads
from gateway.wire.markers import with_marker


@dataclass(frozen=True, slots=True)
class ItemWriter:
    wire: Wire
    sources: Mapping[Message, Raw]
    """The bytes of the request's own messages. Any other message has its `source`."""
    profile: Profile

    def write(self, entries: Sequence[Entry], markers: Mapping[int, Json]) -> list[Raw]:
        """`markers` are the gateway's own, by position."""
        items = [self._item(entry, markers.get(at)) for at, entry in enumerate(entries)]
        if not self.wire.results_share_message or not any(type(entry) is Result for entry in entries):
            return [item for item in items if item is not None]
        written = []
        for are_results, run in groupby(zip(entries, items, strict=True), lambda pair: _holds_results(pair[0])):
            neighbours = [item for _, item in run if item is not None]
            written += [_merged(neighbours)] if are_results and len(neighbours) > 1 else neighbours
        return written

    def _source(self, message: Message) -> Raw:
        return self.sources.get(message) or Raw(message.source)

    def _item(self, entry: Entry, marker: Json | None) -> Raw | None:
        if type(entry) is Message and not marker and not self.profile.signs_calls and entry in self.sources:
            return self.sources[entry]  # As nearly every entry: the client's own, unchanged.
        if isinstance(entry, Result):
            return Raw(dumps(self.wire.write_result(entry, marker)))
        if isinstance(entry, Note):
            note = self.wire.write_note(entry, marker or {})
            return Raw(dumps(self._in_dialect(note) if entry.role is Role.ASSISTANT else note))
        if marker and isinstance(entry, Message):
            return Raw(dumps(with_marker(loads(self._source(entry)), marker, self.wire.user_text_type)))
        message = entry.message if isinstance(entry, Edited) else entry
        is_hidden = message.role is Role.ASSISTANT and message not in self.sources
        adapts = is_hidden and bool(self.profile.reasoning_field or self.profile.refused_fields)
        signs = self.profile.signs_calls and bool(message.calls)
        if entry is message and not adapts and not signs:
            return self._source(message)
        item: Json | None = loads(self._source(message))
        if item and isinstance(entry, Edited):
            item = self.wire.edit_item(item, entry)
        if item is None:
            return None
        if signs and item.get("tool_calls"):
            item["tool_calls"] = with_first_signed(item["tool_calls"])
        return Raw(dumps(self._in_dialect(item) if adapts else item))

    def _in_dialect(self, item: Json) -> Json:
        """An item of the assistant's that the client has not sent, as this provider takes it."""
        if self.profile.reasoning_field:
            item = self.wire.with_reasoning(item, self.profile.reasoning_field)
        return without_fields(item, self.profile.refused_fields)


def _holds_results(entry: Entry) -> bool:
    message = entry.message if isinstance(entry, Edited) else entry
    return isinstance(message, Result) or (isinstance(message, Message) and bool(message.results))


def _merged(items: list[Raw]) -> Raw:
    """One message that answers every call. Results stand before any text, and the client's marker stays last."""
    messages = sorted(map(loads, items), key=lambda message: any(markers_in(message)))
    blocks = [block for message in messages for block in message["content"]]
    results = [block for block in blocks if block.get("type") == "tool_result"]
    others = [block for block in blocks if block.get("type") != "tool_result"]
    return Raw(dumps(messages[-1] | {"content": results + others}))
