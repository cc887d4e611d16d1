"""Streams of Anthropic Messages: reading one into a body, and splicing several into one."""

from collections.abc import Collection, Iterator, Sequence

from gateway.wire import sse
from gateway.wire.base import Collector, Kind
from gateway.wire.extras import VERDICTS_FIELD, joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json, dumps, loads
from gateway.wire.pieces import OwedText, append_text, settled
from gateway.wire.shapes import as_list, as_object, as_text, depth_limited, required
from gateway.wire.splicing import BlockSplicer, BlockWriter

STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")
KNOWN_FIELDS = ("id", "type", "role", "model", "content", "usage", *STOP_FIELDS)
_DELTA_FIELDS = (*STOP_FIELDS, "container", VERDICTS_FIELD)
"""Fields of a body that a stream has inside the `delta` of `message_delta`. Others stand beside it."""
_STREAMED_KEYS = {
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "text_delta": "text",
    "input_json_delta": "partial_json",
}


def _with_input(block: Json) -> Json:
    """A call with its arguments parsed. Those of a stream that was cut short stay as `partial_json`."""
    if "partial_json" not in block:
        return block
    written = as_text(block["partial_json"])
    try:
        arguments = loads(written) if written else block.get("input", {})
    except (ValueError, RecursionError):
        return block
    return without(block, ("partial_json",)) | {"input": arguments}


class MessagesCollector(Collector):
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def read(self, event: Json) -> Kind:
        match event.get("type"):
            case "content_block_delta":
                return self._read_block_delta(required(event, "index", int), required(event, "delta", dict))
            case "content_block_start":
                return self._read_block_start(required(event, "index", int), required(event, "content_block", dict))
            case "message_start":
                self._message = dict(required(event, "message", dict))
                return Kind.FLOW
            case "content_block_stop" | "ping":
                return Kind.FLOW
            case "message_delta":
                self._read_message_delta(event)
            case "message_stop":
                self.finished = self.closed = True
            case "error":
                self.error, self.closed = event, True
            case _:
                return Kind.UNKNOWN
        return Kind.END

    def _read_block_start(self, index: int, block: Json) -> Kind:
        self._blocks[index] = dict(block)
        if block.get("type") == "text":
            self.text = as_text(block.get("text"))
            return Kind.TEXT if self.text else Kind.LEAD
        return Kind.CALL if block.get("type") == "tool_use" else Kind.FLOW

    def _read_block_delta(self, index: int, delta: Json) -> Kind:
        block, delta_type = self._blocks.setdefault(index, {}), as_text(delta.get("type"))
        if delta_type == "text_delta":
            self.text = required(delta, "text", str)
            append_text(block, "text", self.text)
            return Kind.TEXT
        if key := _STREAMED_KEYS.get(delta_type):
            append_text(block, key, as_text(delta.get(key)))
        elif delta_type == "citations_delta":
            block["citations"] = [*as_list(block.get("citations")), required(delta, "citation", dict)]
        elif block.get("type") not in ("text", "thinking", "tool_use"):
            # A block that is new to us, such as `compaction`, is built from deltas that are new to us.
            for key, value in without(delta, ("type",)).items():
                if isinstance(value, str):
                    append_text(block, key, value)
                elif value is not None:
                    block[key] = value
        return Kind.CALL if block.get("type") == "tool_use" else Kind.FLOW

    def _read_message_delta(self, event: Json) -> None:
        delta = required(event, "delta", dict)
        counts = {key: value for key, value in as_object(event.get("usage")).items() if value is not None}
        usage = as_object(self._message.get("usage")) | counts
        self._message |= without(event, ("type", "delta")) | delta | {"usage": usage}
        if delta.get("stop_reason"):
            self.finished = True

    @depth_limited
    def body(self) -> Json:
        return self._message | {"content": [_with_input(settled(block)) for block in self._blocks.values()]}


class _Writer(BlockWriter):
    def __init__(self, block: Json, index: int) -> None:
        super().__init__(block, index)
        self._text = OwedText(as_text(block.get("text")) if block.get("type") == "text" else "")
        self._is_begun = self._is_closed = False

    def _event(self, kind: str, **fields: Json) -> Json:
        return {"type": f"content_block_{kind}", "index": self.index, **fields}

    def note_given(self, event: Json) -> None:
        self._is_begun = True
        self._is_closed = self._is_closed or event.get("type") == "content_block_stop"
        self._text.note_given(self._text_in(event))

    def _text_in(self, event: Json) -> str:
        if self.block.get("type") != "text":
            return ""
        if event.get("type") == "content_block_start":
            return as_text(event["content_block"].get("text"))
        if event.get("type") == "content_block_delta" and event["delta"].get("type") == "text_delta":
            return as_text(event["delta"]["text"])
        return ""

    def replay(self, event: Json) -> Iterator[Json]:
        placed = event if event["index"] == self.index else event | {"index": self.index}
        if event.get("type") == "content_block_stop":
            yield from self._rest_of_text()
            yield placed
        elif self._text.goes_on_with(self._text_in(event)):
            yield placed
        elif event.get("type") == "content_block_start":
            yield placed | {"content_block": event["content_block"] | {"text": ""}}

    def rest(self) -> Iterator[Json]:
        if not self._is_begun:
            yield from self._beginning()
        if not self._is_closed:
            yield from self._rest_of_text()
            yield self._event("stop")

    def _beginning(self) -> Iterator[Json]:
        """The block's start, and the deltas for all but a text block's text."""
        block = self.block
        start, deltas = without(block, ("partial_json",)), []
        if block.get("type") == "text":
            start["text"] = ""
        for key in ("thinking", "signature"):
            if block.get(key):
                start[key] = ""
                deltas.append({"type": f"{key}_delta", key: block[key]})
        if "input" in block or "partial_json" in block:
            start["input"] = {}
            arguments = block.get("partial_json") or dumps(block.get("input", {})).decode()
            deltas.append({"type": "input_json_delta", "partial_json": arguments})
        yield self._event("start", content_block=start)
        for delta in deltas:
            yield self._event("delta", delta=delta)

    def _rest_of_text(self) -> Iterator[Json]:
        if text := self._text.rest:
            yield self._event("delta", delta={"type": "text_delta", "text": text})


class MessagesSplicer(BlockSplicer):
    collector = MessagesCollector
    writer = _Writer
    blocks_field = "content"
    text_type = "text"
    call_types = ("tool_use",)
    framing_types = ("message_start", "message_delta", "message_stop", sse.DONE["type"])

    def __init__(self) -> None:
        super().__init__()
        self._announced: Json | None = None
        """The message as `message_start` gave it to the client."""
        self._in_delta: Json = {}
        self._beside_delta: Json = {}
        self._stop_event: Json = {"type": "message_stop"}

    def renumber(self, event: Json) -> Json | None:
        if event.get("type") == "message_start":
            return None
        if self.earlier_blocks and isinstance(event.get("index"), int):
            return event | {"index": event["index"] + self.earlier_blocks}
        return event

    def opening(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        if not any(event.get("type") == "message_start" for event in sent):
            self._announced = without(body, (VERDICTS_FIELD,)) | {"content": [], "stop_reason": None}
            yield {"type": "message_start", "message": self._announced}

    def owners(self, blocks: Sequence[Json], events: Sequence[Json]) -> Iterator[int | None]:
        positions: dict[int, int] = {}
        for event in events:
            if event.get("type") in ("content_block_start", "content_block_delta"):
                positions.setdefault(event["index"], len(positions))
        for event in events:
            index = event.get("index")
            yield positions.get(index) if isinstance(index, int) else None

    def keep_framing(self, events: Sequence[Json], stale_ids: Collection[str]) -> None:
        in_delta: Json = {}
        beside_delta: Json = {}
        for event in events:
            if event["type"] == "message_start" and self._announced is None:
                self._announced = event["message"]
            elif event["type"] == "message_start":
                beside_delta |= without(event, ("type", "message"))
            elif event["type"] == "message_delta":
                in_delta |= event["delta"]
                beside_delta |= without(event, ("type", "delta", "usage"))
            elif event["type"] == "message_stop":
                self._stop_event = joined_fields(self._stop_event, without_verdicts(event, stale_ids))
        self._in_delta = joined_fields(self._in_delta, without_verdicts(in_delta, stale_ids), STOP_FIELDS)
        self._beside_delta = joined_fields(self._beside_delta, without_verdicts(beside_delta, stale_ids))

    @depth_limited
    def end(self, body: Json) -> bytes:
        in_delta, beside_delta = dict(self._in_delta), dict(self._beside_delta)
        announced = self._announced or {}
        for key, value in body.items():
            if key in in_delta and key in beside_delta:
                continue  # A body has room for only one of the two.
            if key in in_delta or key in _DELTA_FIELDS:
                in_delta[key] = value
            elif key in beside_delta or (key not in KNOWN_FIELDS and value != announced.get(key)):
                beside_delta[key] = value  # Also what a later round's `message_start` held, as there is no second one.
        usage = {"output_tokens": 0} | as_object(body.get("usage"))
        closing = {"type": "message_delta", "delta": in_delta, "usage": usage} | beside_delta
        return sse.frame(closing) + sse.frame(self._stop_event)

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        return {"type": "ping"}
