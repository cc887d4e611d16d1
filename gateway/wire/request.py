"""Read a request body into a prompt, and write a view of it back. What is not edited keeps its bytes.

A request repeats the one before it, so items are recognised by a hash of their bytes and parsed only when new.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any

from cachetools import LRUCache
from msgspec import Raw
from xxhash import xxh3_128_hexdigest, xxh3_128_intdigest

from cortex.model.conversation import Conversation, Message, Opaque, Result, Role
from cortex.model.prompt import Options, Prompt, Tool
from cortex.model.recall_tool import RECALL_TOOL
from cortex.model.view import Edited, Entry, Note
from cortex.settings.profiles import Profile
from cortex.text.tokens import estimate_tokens
from gateway.wire.base import Wire
from gateway.wire.content import blocks_of, markers_in, without_markers
from gateway.wire.jsonio import Json, dumps, loads, parse, split
from gateway.wire.openai_options import read_output_schema
from gateway.wire.shapes import Malformed, as_object, as_text, depth_limited

_REMEMBERED_BYTES = 48 << 20
_IDENTIFYING_ITEMS = slice(1, 6)
_MARKER_SLOTS = 4


@dataclass(frozen=True, slots=True)
class _History:
    by_print: dict[int, Message]
    conversation: Conversation
    size: int


@dataclass(frozen=True, slots=True)
class _Preamble:
    """Tool definitions or instructions."""

    tools: tuple[Tool, ...]
    tokens: int
    markers: int
    instructions: str = ""
    digest: str = ""


_NO_PREAMBLE = _Preamble((), 0, 0)
_histories: LRUCache[object, _History] = LRUCache(_REMEMBERED_BYTES, getsizeof=lambda history: history.size)
_preambles: LRUCache[object, _Preamble] = LRUCache(64)
_lock = threading.Lock()


def _read_history(wire: Wire, history: Any, size: int) -> Conversation:
    items = history if isinstance(history, list) else [Raw(dumps({"role": "user", "content": history}))]
    if len(items) < 3:
        return Conversation.of([wire.read_message(parse(item), bytes(item)) for item in items])
    prints = list(map(xxh3_128_intdigest, items))
    key = wire.name, *prints[_IDENTIFYING_ITEMS]
    with _lock:
        earlier = _histories.get(key)
    known = earlier.by_print if earlier else {}
    messages = [
        known.get(print_) or wire.read_message(parse(item), bytes(item))
        for print_, item in zip(prints, items, strict=True)
    ]
    conversation = Conversation.of(messages, earlier.conversation if earlier else None)
    # Its bytes, their text and the steps made of that come to about three times a history's size.
    if (size := 3 * size) <= _REMEMBERED_BYTES:
        with _lock:
            _histories[key] = _History(dict(zip(prints, messages, strict=True)), conversation, size)
    return conversation


def _read_preamble(wire: Wire, field: Any, has_tools: bool) -> _Preamble:
    if field is None:
        return _NO_PREAMBLE
    raw = dumps(field)
    key = wire.name, has_tools, xxh3_128_intdigest(raw)
    with _lock:
        preamble = _preambles.get(key)
    if preamble is None:
        value = parse(raw)
        blocks = blocks_of(value.get("tools") if isinstance(value, dict) else value)
        tools = tuple(tool for block in blocks for tool in wire.read_tools(block)) if has_tools else ()
        text = dumps(blocks).decode() if has_tools else "".join(as_text(block.get("text")) for block in blocks)
        preamble = _Preamble(
            tools,
            tokens=estimate_tokens(text) if blocks else 0,
            markers=len(list(markers_in({"content": blocks}))),
            instructions="" if has_tools else "\n".join(as_text(block.get("text")) for block in blocks),
            digest=xxh3_128_hexdigest(dumps([without_markers(block) for block in blocks])),
        )
        with _lock:
            _preambles[key] = preamble
    return preamble


def _declares_tools(message: Message) -> bool:
    return message.role is Role.SYSTEM and any(
        isinstance(p, Opaque) and p.kind == "additional_tools" for p in message.parts
    )


def _with_updates(options: Options, conversation: Conversation) -> Options:
    """Each `configuration_update` item holds until a later one changes the same setting."""
    for message in conversation.messages:
        if message.role is not Role.SYSTEM:
            continue
        if any(isinstance(part, Opaque) and part.kind == "configuration_update" for part in message.parts):
            update = loads(message.source)
            if update.get("tools"):
                options = replace(options, tools_updated=True)
            if text := as_object(update.get("text")):
                options = replace(options, output_schema=read_output_schema(text.get("format")))
    return options


@lru_cache(maxsize=8)
def _recall_definition(wire: Wire) -> bytes:
    return dumps(wire.write_tool(RECALL_TOOL))


class Request:
    """Raises `Malformed` for a body that is not a request of this format."""

    @depth_limited
    def __init__(self, wire: Wire, body: bytes) -> None:
        self.wire, self.is_overridden = wire, False
        self._fields = fields = split(body)
        if wire.history_field not in fields:
            raise Malformed(f"`{wire.history_field}` is missing")
        conversation = _read_history(wire, fields[wire.history_field], len(body))
        tools = _read_preamble(wire, fields.get("tools"), has_tools=True)
        system = _read_preamble(wire, fields.get(wire.system_field or ""), has_tools=False)
        if tools.tools and not isinstance(fields["tools"], list):
            raise Malformed("the tools are not a list")
        self._markers = tools.markers + system.markers
        self._tools_item = None if tools.tools else next(filter(_declares_tools, conversation.opening), None)
        offered = _read_preamble(wire, Raw(self._tools_item.source), has_tools=True) if self._tools_item else tools
        self.stream = self.field("stream") is True
        model, options = str(self.field("model") or ""), wire.read_options(self.field)
        options = _with_updates(options, conversation)
        if self._only_warms_cache():
            options = replace(options, only_warms_cache=True)
        preamble_tokens = tools.tokens + system.tokens
        self.prompt = Prompt(
            model, conversation, offered.tools, options, preamble_tokens, system.instructions, offered.digest
        )

    def _only_warms_cache(self) -> bool:
        limits = map(self.field, ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        cache_options = self.field("prompt_cache_options")
        prewarms = isinstance(cache_options, dict) and cache_options.get("prewarm") is True
        return prewarms or 0 in limits or self.field("generate") is False

    def field(self, name: str) -> Any:
        value = self._fields.get(name)
        return parse(dumps(value)) if isinstance(value, list | dict | Raw) else value

    def override(self, name: str, value: str) -> None:
        self._fields[name] = value
        self.is_overridden = True

    def render(self, entries: Sequence[Entry] | None, offer_recall: bool, profile: Profile) -> bytes:
        fields: dict[str, Any] = dict(self._fields)
        if offer_recall and self._tools_item is None:
            fields["tools"] = [*fields["tools"], Raw(_recall_definition(self.wire))]
        elif offer_recall and entries is None:
            entries = self.prompt.conversation.messages
        if entries is not None:
            markers = self._own_markers(entries, profile.cache_breakpoints) if profile.accepts_markers else {}
            items = self._items(entries, markers, offer_recall, profile)
            fields[self.wire.history_field] = list(map(Raw, items))
        return dumps(fields)

    def _own_markers(self, entries: Sequence[Entry], breakpoints: bool) -> dict[int, Json]:
        """The gateway's cache markers by position, in the slots that the client leaves free."""
        wanted = [at for at, entry in enumerate(entries) if type(entry) is Note and entry.breakpoint]
        if type(entries[-1]) is Result and self.wire.results_share_message:
            wanted.append(len(entries) - 1)  # A hidden round is sent again with every later request.
        if not wanted:
            return {}
        messages = [(at, e.message if isinstance(e, Edited) else e) for at, e in enumerate(entries)]
        theirs = [
            (at, marker) for at, message in messages if isinstance(message, Message) for marker in message.markers
        ]
        if automatic := self.field("cache_control"):
            theirs.append((len(entries), {"cache_control": automatic}))
        free = _MARKER_SLOTS - self._markers - len(theirs)
        every = (marker for message in self.prompt.conversation.messages for marker in message.markers)
        if not self._markers and not automatic and not any("cache_control" in marker for marker in every):
            # OpenAI's implicit breakpoint at the end takes a slot too.
            implicit = {"prompt_cache_breakpoint": {"mode": "explicit"}}
            return (
                dict.fromkeys(wanted[::-1][: max(free - 1, 0)], implicit)
                if breakpoints and self.wire.breakpoints
                else {}
            )
        # A marker may not outlive one before it, so it takes the lifetime of the client's next.
        last = {"cache_control": {"type": "ephemeral"}}
        return {at: next((m for after, m in theirs if after > at), last) for at in wanted[::-1][: max(free, 0)]}

    def _item(self, entry: Entry, marker: Json | None, offer_recall: bool, profile: Profile) -> bytes | None:
        if isinstance(entry, Message):
            if entry is not self._tools_item or not offer_recall:
                return entry.source
            item = loads(entry.source)
            return dumps(item | {"tools": [*item["tools"], self.wire.write_tool(RECALL_TOOL)]})
        if isinstance(entry, Edited):
            edited = self.wire.edit_item(loads(entry.message.source), entry)
            return None if edited is None else dumps(edited)
        if isinstance(entry, Result):
            return dumps(self.wire.write_result(entry, marker))
        note = self.wire.write_note(entry, marker or {})
        if entry.role is Role.ASSISTANT and profile.reasoning_field:
            note = self.wire.with_reasoning(note, profile.reasoning_field)
        return dumps(note)

    def _items(
        self, entries: Sequence[Entry], markers: dict[int, Json], offer_recall: bool, profile: Profile
    ) -> Iterator[bytes]:
        written = [
            (entry, self._item(entry, markers.get(at), offer_recall, profile)) for at, entry in enumerate(entries)
        ]
        if not self.wire.results_share_message or not any(type(entry) is Result for entry in entries):
            yield from (item for _, item in written if item)
            return
        for are_results, run in groupby(written, lambda pair: _holds_results(pair[0])):
            items = [item for _, item in run if item]
            yield from [_merged(items)] if are_results and items[1:] else items


def _holds_results(entry: Entry) -> bool:
    message = entry.message if isinstance(entry, Edited) else entry
    return isinstance(message, Result) or (isinstance(message, Message) and bool(message.results))


def _merged(items: list[bytes]) -> bytes:
    """One message that answers every call. The gateway's results go first, so the client's marker stays last."""
    messages = sorted(map(loads, items), key=lambda message: any(markers_in(message)))
    blocks = [block for message in messages for block in message["content"]]
    return dumps(messages[-1] | {"content": sorted(blocks, key=lambda block: block.get("type") != "tool_result")})
