"""What a wire format provides. Everything else in the gateway is written once, against these classes.

What reads a client's or an upstream's JSON raises `Malformed` if it has the wrong shape, and nothing else.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from typing import Any, ClassVar

from cortex.model.conversation import Message, Part, Result, Role
from cortex.model.prompt import Amendment, Options, Reply, Stop, Tool, Usage
from cortex.model.view import Edited, Note
from gateway.errors import HttpError
from gateway.wire.content import blocks_of, markers_in
from gateway.wire.extras import without
from gateway.wire.jsonio import Json
from gateway.wire.links import links_of
from gateway.wire.shapes import MOST_TOKENS, Malformed, as_object, depth_limited, required
from gateway.wire.usage import with_terms

Field = Callable[[str], Any]
"""Gives a top-level field of a request, or None."""


class Kind(Enum):
    """What a stream event carries, which decides whether it may pass at once."""

    FLOW = auto()
    """Anything known that the gateway never changes, such as thinking."""
    LEAD = auto()
    """Opens a text block, so it travels with that block's first words."""
    TEXT = auto()
    CALL = auto()
    END = auto()
    UNKNOWN = auto()


class Collector(ABC):
    """Builds from a stream the body that the same reply would have had unstreamed."""

    finished = False
    """The reply has its stop reason, so it is whole even if the stream's last event never comes."""
    closed = False
    """The stream's last event has come."""
    error: Json | None = None
    """The event by which the upstream said that it failed."""
    text = ""
    """What the latest TEXT event added."""

    @abstractmethod
    def read(self, event: Json) -> Kind:
        """Take in the next event, which is left unchanged."""

    @abstractmethod
    def body(self) -> Json:
        """The reply so far."""


class Splicer(ABC):
    """Joins the streams of several upstream rounds into one message for the client.

    Fields and events that the gateway does not know stay in their places, except what they say about a call that the
    client gets changed or not at all. An event that needs no change is returned as the same object.
    """

    @abstractmethod
    def renumber(self, event: Json) -> Json | None:
        """An event of a later round as the client should get it, or None to drop it."""

    @abstractmethod
    def complete(self, body: Json, sent: Sequence[Json], held: Sequence[Json]) -> list[Json]:
        """The events that finish a round, so that the client has `body`, the round as it was amended.

        `sent` and `held` are the upstream's events that have and have not been passed on. Both are empty for a round
        that came unstreamed.
        """

    @abstractmethod
    def end(self, body: Json) -> bytes:
        """The closing frames, given the joined body of all rounds."""

    @abstractmethod
    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        """An event that adds nothing but counts as activity, where one is valid at this point."""


class Wire(ABC):
    name: ClassVar[str]
    user_text_type: ClassVar[str] = "text"
    path: ClassVar[str]
    """Below the upstream's base URL."""
    side_paths: ClassVar[tuple[str, ...]] = ()
    """Routes that take the same history but give no reply: they get the folded view and change no state."""
    history_field: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None
    output_limit_field: ClassVar[str] = "max_tokens"
    results_share_message: ClassVar[bool] = False
    breakpoints: ClassVar[bool] = True
    """The format has `prompt_cache_breakpoint`."""
    headers: ClassVar[tuple[tuple[bytes, bytes], ...]] = ()
    """What a request of the gateway's own must carry."""
    collector: ClassVar[type[Collector]]
    splicer: ClassVar[type[Splicer]]

    @abstractmethod
    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        """One item of a history. `edit_item` finds its parts by their positions in this list."""

    @abstractmethod
    def read_tools(self, definition: Json) -> Iterator[Tool]:
        """The tools that one entry of `tools` defines."""

    @abstractmethod
    def read_options(self, field: Field) -> Options:
        """What a request asks for beside its history and tools."""

    @abstractmethod
    def write_tool(self, tool: Tool) -> Json:
        """An entry for `tools`."""

    @abstractmethod
    def write_note(self, note: Note, marker: Json) -> Json:
        """An item in the gateway's own words, with this cache marker unless it is empty."""

    @abstractmethod
    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        """The gateway's answer to a call, as an item."""

    @abstractmethod
    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        """The edited item, or None if nothing is left of it."""

    @abstractmethod
    def history(self, body: Json) -> list[Json]:
        """A reply as the items that a client would send back."""

    @abstractmethod
    def read_stop(self, body: Json) -> Stop:
        """Why a reply ended."""

    @abstractmethod
    def read_usage(self, usage: Json) -> Usage:
        """A reply's `usage` object."""

    @abstractmethod
    def amend(self, body: Json, amendment: Amendment) -> Json:
        """The reply with this text and these calls. All else stays, but for verdicts on the calls that changed."""

    @abstractmethod
    def join_two(self, earlier: Json, later: Json) -> Json:
        """See `join`."""

    @depth_limited
    def join(self, bodies: Sequence[Json]) -> Json:
        """Several rounds as one reply, with the last one's usage: that is the real size of the context."""
        return reduce(self.join_two, bodies)

    def blocks_in(self, item: Json) -> list[Json]:
        """The pieces of an item that may each have a type and an id of their own."""
        return blocks_of(item.get("content"))

    def key_header(self, key: str) -> tuple[bytes, bytes]:
        return b"authorization", b"Bearer " + key.encode()

    def with_reasoning(self, item: Json, field: str) -> Json:
        """An assistant message of the gateway's own, for a provider that demands reasoning in every one."""
        return item

    def next_round_fields(self, field: Field, reply: Json) -> Json:
        """The top-level fields that change in a request which follows this reply to it. None removes one."""
        return {}

    def closing_events(self, sent: Sequence[Json]) -> list[Json]:
        """What a stream that has failed lacks before its collector gives all that it has said."""
        return []

    def error_body(self, refusal: HttpError) -> Json:
        kind = "invalid_request_error" if refusal.status < 500 else "server_error"
        error = {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}
        return {"error": error | refusal.upstream_fields}

    def error_event(self, refusal: HttpError) -> Json:
        return self.error_body(refusal)

    def without_calls(self, error_event: Json) -> Json:
        """An upstream's error event, less any calls in it that the client has not been given."""
        return without(error_event, ("choices",))

    def declines(self, options: Options) -> HttpError | None:
        """Where refusing makes the client send a request that can be folded."""
        return None

    def question(self, model: str, text: str) -> Json:
        """The smallest request that asks a model one thing."""
        return {"model": model, self.history_field: [{"role": "user", "content": text}]}

    @depth_limited
    def read_message(self, item: Json, source: bytes = b"", time: float | None = None) -> Message:
        role, parts = self.read_item(as_object(item))
        links = links_of(self.blocks_in(item), role)
        return Message(role, tuple(parts), source, tuple(markers_in(item)), time, links)

    @depth_limited
    def read_reply(self, body: Any, usage: Usage | None = None) -> Reply:
        """A body that this accepts can also be amended, joined and made history. `usage` is its own, if read before."""
        items = self.history(as_object(body))
        parts = tuple(part for item in items for part in self.read_item(item)[1])
        return Reply(parts, self.read_stop(body), usage or self.usage_in(body), str(body.get("model") or ""))

    def usage_in(self, body: Any) -> Usage | None:
        """None unless the provider gave counts that can be true."""
        try:
            usage = with_terms(self.read_usage(required(body, "usage", dict)), body)
        except Malformed:
            return None
        return usage if 0 < usage.input < MOST_TOKENS else None
