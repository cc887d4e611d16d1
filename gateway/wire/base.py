"""What a wire format provides. Everything else in the gateway is written once, against these classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, ClassVar

from xxhash import xxh3_64_hexdigest

from cortex.model.conversation import Call, Message, Opaque, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Reply, Stop, Tool, Usage
from cortex.model.view import Edited, Note
from cortex.text.tokens import IMAGE_TOKENS, estimate_tokens
from gateway.errors import HttpError
from gateway.wire.jsonio import Json, dumps

Field = Callable[[str], Any]
"""Gives a top-level field of a request, or None."""

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading JSON of the wrong shape raises."""

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_MOST_TOKENS = 1 << 32
_TEXT_TYPES = ("text", "input_text", "output_text")
_MEDIA_WORDS = ("image", "audio", "file", "document", "video")


class Kind(Enum):
    """What a stream event carries, which decides whether it may pass at once."""

    FLOW = auto()
    LEAD = auto()
    """Opens a text block, so it travels with that block's first words."""
    TEXT = auto()
    CALL = auto()
    END = auto()
    UNKNOWN = auto()


class Collector(ABC):
    """Builds from a stream the body that the same reply would have had unstreamed."""

    finished = False
    """The reply has its stop reason."""
    closed = False
    """The stream's last event has come."""
    error: Json | None = None
    text = ""
    """What the latest TEXT event added."""

    @abstractmethod
    def read(self, event: Json) -> Kind: ...

    @abstractmethod
    def body(self) -> Json: ...


class Splicer(ABC):
    """Joins the streams of several upstream rounds into one message for the client."""

    @abstractmethod
    def renumber(self, event: Json) -> Json | None:
        """An event of a later round as the client should get it, or None to drop it."""

    @abstractmethod
    def complete(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        """Events for what `body` holds beyond the events of this round that were `sent`."""

    @abstractmethod
    def end(self, body: Json) -> bytes:
        """The closing frames, given the joined body of all rounds."""

    @abstractmethod
    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        """An event that adds nothing but counts as activity, where one is valid at this point."""


class Wire(ABC):
    name: ClassVar[str]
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
    def read_item(self, item: Json) -> tuple[Role, list[Part]]: ...

    @abstractmethod
    def read_tools(self, definition: Json) -> Iterator[Tool]: ...

    @abstractmethod
    def read_options(self, field: Field) -> Options: ...

    @abstractmethod
    def write_tool(self, tool: Tool) -> Json: ...

    @abstractmethod
    def write_note(self, note: Note, marker: Json) -> Json: ...

    @abstractmethod
    def write_result(self, result: Result, marker: Json | None = None) -> Json: ...

    @abstractmethod
    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        """The edited item, or None if nothing is left of it."""

    @abstractmethod
    def history(self, body: Json) -> list[Json]:
        """A reply as the items that a client would send back."""

    @abstractmethod
    def read_stop(self, body: Json) -> Stop: ...

    @abstractmethod
    def read_usage(self, usage: Json) -> Usage: ...

    @abstractmethod
    def amend(self, body: Json, amendment: Amendment) -> Json: ...

    @abstractmethod
    def join(self, bodies: Sequence[Json]) -> Json:
        """Several rounds as one reply, with the last one's usage: that is the real size of the context."""

    def key_header(self, key: str) -> tuple[bytes, bytes]:
        return b"authorization", b"Bearer " + key.encode()

    def with_reasoning(self, item: Json, field: str) -> Json:
        """An assistant message of the gateway's own, for a provider that demands reasoning in every one."""
        return item

    def error_body(self, refusal: HttpError) -> Json:
        kind = "invalid_request_error" if refusal.status < 500 else "server_error"
        error = {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}
        return {"error": error | refusal.upstream_fields}

    def error_event(self, refusal: HttpError) -> Json:
        return self.error_body(refusal)

    def without_calls(self, error_event: Json) -> Json:
        """An upstream's error event, less any calls in it that the client has not been given."""
        return {key: value for key, value in error_event.items() if key != "choices"}

    def declines(self, options: Options) -> HttpError | None:
        """Where refusing makes the client send a request that can be folded."""
        return None

    def question(self, model: str, text: str) -> Json:
        """The smallest request that asks a model one thing."""
        return {"model": model, self.history_field: [{"role": "user", "content": text}]}

    def read_message(self, item: Json, source: bytes = b"", time: float | None = None) -> Message:
        role, parts = self.read_item(item)
        return Message(role, well_typed(parts), source, tuple(markers_in(item)), time)

    def read_reply(self, body: Json) -> Reply:
        parts = well_typed([part for item in self.history(body) for part in self.read_item(item)[1]])
        return Reply(parts, self.read_stop(body), self.usage_in(body), str(body.get("model") or ""))

    def usage_in(self, body: Any) -> Usage | None:
        """None unless the provider gave counts that can be true."""
        try:
            usage = self.read_usage(body["usage"])
            counts = usage.input, usage.cache_read or 0, usage.cache_write, usage.output, usage.long_cache_write
            return usage if usage.input and min(counts) >= 0 and sum(counts) < _MOST_TOKENS else None
        except (*MALFORMED, OverflowError):
            return None


def require_text(*values: object) -> None:
    """JSON may hold anything where a string belongs, and what is read here is trusted everywhere else."""
    for value in values:
        if type(value) is not str:
            raise TypeError("a string was expected")


def well_typed(parts: list[Part]) -> tuple[Part, ...]:
    for part in parts:
        if type(part) is Call:
            require_text(part.id, part.name, part.arguments)
        elif type(part) is Text or type(part) is Thinking:
            require_text(part.text)
    return tuple(parts)


def markers_in(item: Json) -> Iterator[Json]:
    yield from ({key: item[key]} for key in MARKER_KEYS if item.get(key))
    for key in ("content", "output"):
        if isinstance(blocks := item.get(key), list):
            for block in blocks:
                if isinstance(block, dict):
                    yield from markers_in(block)


def without_markers(item: Json) -> Json:
    bare = {key: value for key, value in item.items() if key not in MARKER_KEYS}
    for key in ("content", "output"):
        if isinstance(blocks := item.get(key), list):
            bare[key] = [without_markers(block) if isinstance(block, dict) else block for block in blocks]
    return bare


def blocks_of(content: Any) -> list[Json]:
    """Content as a list, whether it was written as one or as a plain string."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def is_text(block: Json) -> bool:
    return block.get("type") in _TEXT_TYPES


def opaque(block: Json) -> Opaque:
    kind = str(block.get("type"))
    # Clients move markers and drop the ids of items from one request to the next.
    data = dumps({key: value for key, value in block.items() if key not in (*MARKER_KEYS, "id", "status")})
    is_media = any(word in kind for word in _MEDIA_WORDS)
    return Opaque(kind, IMAGE_TOKENS if is_media else estimate_tokens(data.decode()), xxh3_64_hexdigest(data))


def read_block(block: Json) -> Text | Opaque:
    return Text(block["text"]) if is_text(block) and isinstance(block.get("text"), str) else opaque(block)


def read_result(call_id: Any, content: Any, is_error: bool = False) -> Result:
    parts = [read_block(block) for block in blocks_of(content)]
    text = "\n".join([part.text for part in parts if isinstance(part, Text)])
    return Result(str(call_id or ""), text, is_error, tuple(part for part in parts if isinstance(part, Opaque)))


def with_text(content: Any, text: str) -> Any:
    """Content whose text is replaced. Other blocks stay, and so do the last text block's other fields."""
    if not isinstance(content, list) or not any(map(is_text, content)):
        return text
    last = max(at for at, block in enumerate(content) if is_text(block))
    kept = [(at, block) for at, block in enumerate(content) if at == last or not is_text(block)]
    return [block | {"text": text} if at == last else block for at, block in kept]


def spread(text: str, blocks: Sequence[str]) -> list[str]:
    """Share a reply's new text among its text blocks, leaving the leading ones as they were where it can."""
    shares = []
    for at, old in enumerate(blocks, 1):
        share = old if at < len(blocks) and text.startswith(old) else text
        shares.append(share)
        text = text[len(share) :]
    return shares


def amend_blocks(
    blocks: Sequence[Json],
    amendment: Amendment,
    read: Callable[[Json], Part],
    write: Callable[[Json, Text | Call], Json],
) -> list[Json]:
    """Amend a reply that is a list of blocks. `write` puts a part into the old block, which is empty for a new one."""
    parts = [read(block) for block in blocks]
    texts = [part.text for part in parts if isinstance(part, Text)]
    shares, calls = iter(spread(amendment.text, texts)), iter(amendment.calls)
    amended = []
    for block, part in zip(blocks, parts, strict=True):
        new = Text(next(shares)) if isinstance(part, Text) else next(calls) if isinstance(part, Call) else part
        if new == part:
            amended.append(block)
        elif isinstance(new, Call) or (isinstance(new, Text) and new.text):
            amended.append(write(block, new))
    if amendment.text and not texts:
        amended.append(write({}, Text(amendment.text)))
    return amended + [write({}, call) for call in calls if call]


class Pieces(list[str]):
    """A string that is still arriving. Joining once keeps a long reply linear."""


def append_text(target: Json, key: str, piece: str) -> None:
    held = target.get(key)
    if type(held) is Pieces:
        held.append(piece)
    else:
        target[key] = Pieces((held, piece) if isinstance(held, str) else (piece,))


def settled(value: Any) -> Any:
    """A copy in which every `Pieces` is a string."""
    if type(value) is Pieces:
        return "".join(value)
    if isinstance(value, dict):
        return {key: settled(inner) for key, inner in value.items()}
    return [settled(inner) for inner in value] if isinstance(value, list) else value
