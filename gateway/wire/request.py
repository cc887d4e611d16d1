"""A client's request: read into a prompt, and written again with another view of its history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from msgspec import Raw

from cortex.model.conversation import Conversation, Message, Opaque, Role
from cortex.model.image_tokens import image_rule
from cortex.model.prompt import Options, Prompt
from cortex.model.recall_tool import RECALL_TOOL
from cortex.model.view import Entry
from cortex.settings.profiles import Profile
from gateway.wire.base import Wire
from gateway.wire.history import read_history
from gateway.wire.items import ItemWriter
from gateway.wire.jsonio import Json, dumps, loads, parse, split
from gateway.wire.markers import ClientMarkers, for_an_hour, opening_to_mark, own_markers, worth_marking
from gateway.wire.openai_options import read_output_schema
from gateway.wire.preamble import read_instructions, read_tools
from gateway.wire.shapes import Malformed, as_object, depth_limited

_UNPARSED = (list, dict, Raw)


class Request:
    """Raises `Malformed` for a body that is not a request of this format."""

    @depth_limited
    def __init__(self, wire: Wire, body: bytes) -> None:
        self.wire = wire
        self.is_overridden = False
        """A field was changed, so the client's own bytes will no longer do."""
        self._fields = split(body)
        self._items = self._history_items()
        self.stream = self.field("stream") is True
        model = str(self.field("model") or "")
        conversation = read_history(wire, self._items, image_rule(model))
        system = read_instructions(wire, self._fields.get(wire.system_field or ""))
        tools = read_tools(wire, self._fields.get("tools"))
        if tools.tools and not isinstance(self._fields["tools"], list):
            raise Malformed("the tools are not a list")
        self._markers = ClientMarkers(tools.markers + system.markers, self.field("cache_control"), conversation.markers)
        # Codex may put its tools in a leading item, whose tokens then count with the history.
        declaring = _system_items(conversation.opening, "additional_tools")
        self._tools_item = declaring[0] if declaring and not tools.tools else None
        offered = read_tools(wire, Raw(self._tools_item.source)) if self._tools_item else tools
        self.prompt = Prompt(
            model=model,
            conversation=conversation,
            tools=offered.tools,
            options=self._options(conversation, head_lives_an_hour=tools.lives_an_hour or system.lives_an_hour),
            preamble_tokens=tools.tokens + system.tokens,
            instructions=system.instructions,
            tools_digest=offered.digest,
        )

    def field(self, name: str) -> Any:
        """A top-level field, or None."""
        value = self._fields.get(name)
        return parse(dumps(value)) if isinstance(value, _UNPARSED) else value

    def override(self, name: str, value: Any) -> None:
        """Set a top-level field, or remove it for None."""
        if value is None:
            self._fields.pop(name, None)
        else:
            self._fields[name] = value
        self.is_overridden = True

    def render(
        self, entries: Sequence[Entry] | None, offer_recall: bool, profile: Profile, keeps_head: bool = False
    ) -> bytes:
        """The body with these entries as its history, or with its own for None. All else keeps its bytes."""
        fields, conversation = dict(self._fields), self.prompt.conversation
        if keeps_head:
            for name in fields.keys() & {"tools", self.wire.system_field}:
                fields[name] = for_an_hour(self.field(name))
        if offer_recall and self._tools_item is None:
            fields["tools"] = [*fields["tools"], _recall_definition(self.wire)]
        # Only a conversation that may be folded has a use for a marker on its opening.
        opening = opening_to_mark(conversation) if offer_recall else None
        lists_tools_in_history = self._tools_item is not None or self.prompt.options.tools_updated
        if entries is None and (opening or (offer_recall and lists_tools_in_history) or profile.signs_calls):
            entries = conversation.messages
        if entries is not None:
            writer = ItemWriter(self.wire, self._sources(offer_recall), profile)
            fields[self.wire.history_field] = writer.write(entries, self._own_markers(entries, opening, profile))
        return dumps(fields)

    def _history_items(self) -> list[Raw]:
        name = self.wire.history_field
        if name not in self._fields:
            raise Malformed(f"`{name}` is missing")
        history = self._fields[name]
        if isinstance(history, list):
            return history
        return [Raw(dumps({"role": "user", "content": history}))]  # Responses takes a plain string too.

    def _options(self, conversation: Conversation, head_lives_an_hour: bool) -> Options:
        options = self.wire.read_options(self.field)
        options = replace(
            options,
            free_markers=self._markers.free_slots,
            head_is_marked=self._markers.in_preamble > 0,
            head_lives_an_hour=head_lives_an_hour,
        )
        if self._only_warms_cache():
            options = replace(options, only_warms_cache=True)
        # Each update holds until a later one changes the same setting.
        for message in _system_items(conversation.messages, "configuration_update"):
            update = loads(message.source)
            if update.get("tools"):
                options = replace(options, tools_updated=True)
            if text := as_object(update.get("text")):
                options = replace(options, output_schema=read_output_schema(text.get("format")))
        return options

    def _only_warms_cache(self) -> bool:
        limits = map(self.field, ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        cache_options = self.field("prompt_cache_options")
        prewarms = isinstance(cache_options, dict) and cache_options.get("prewarm") is True
        return prewarms or 0 in limits or self.field("generate") is False

    def _sources(self, offer_recall: bool) -> dict[Message, Raw]:
        sources = dict(zip(self.prompt.conversation.messages, self._items, strict=True))
        if offer_recall and self._tools_item:
            item = loads(self._tools_item.source)
            item["tools"] = [*item["tools"], _recall_definition(self.wire)]
            sources[self._tools_item] = Raw(dumps(item))
        if offer_recall and self.prompt.options.tools_updated:
            for message in _system_items(self.prompt.conversation.messages, "configuration_update"):
                item = loads(message.source)
                update = item.get("tools")
                if isinstance(update, dict) and isinstance(update.get("replace"), list):
                    update["replace"].append(_recall_definition(self.wire))
                    sources[message] = Raw(dumps(item))
        return sources

    def _own_markers(self, entries: Sequence[Entry], opening: Message | None, profile: Profile) -> dict[int, Json]:
        if not profile.accepts_markers:
            return {}
        wanted = worth_marking(entries, opening, results_take_markers=self.wire.results_share_message)
        takes_openais = profile.cache_breakpoints and self.wire.breakpoints
        return own_markers(entries, wanted, self._markers, takes_openais)


def _system_items(messages: Sequence[Message], kind: str) -> list[Message]:
    """The items of a type that configures the model."""
    system_role = Role.SYSTEM  # Looking up a member takes longer than the rest of the loop.
    system = [message for message in messages if message.role is system_role]
    return [it for it in system if any(isinstance(part, Opaque) and part.kind == kind for part in it.parts)]


@lru_cache(maxsize=8)
def _recall_definition(wire: Wire) -> Raw:
    return Raw(dumps(wire.write_tool(RECALL_TOOL)))
