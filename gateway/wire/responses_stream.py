"""Streams of OpenAI Responses: reading one into a body, and splicing several into one."""

from collections.abc import Collection, Iterator, Sequence

from gateway.wire import sse
from gateway.wire.base import Collector, Kind
from gateway.wire.content import blocks_of, is_text
from gateway.wire.extras import joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json
from gateway.wire.pieces import OwedText
from gateway.wire.shapes import as_count, as_object, as_objects, as_text, depth_limited, required
from gateway.wire.splicing import BlockSplicer, BlockWriter

ARGUMENT_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
"""Where each type of call that a client answers has its arguments."""
KNOWN_FIELDS = ("id", "object", "model", "status", "output", "usage", "error", "incomplete_details")

_ITEM_ADDED, _ITEM_DONE = "response.output_item.added", "response.output_item.done"
_PART_ADDED, _PART_DONE = "response.content_part.added", "response.content_part.done"
_TEXT_DELTA, _TEXT_DONE = "response.output_text.delta", "response.output_text.done"
_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
_CLOSING_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_ARGUMENT_EVENTS = ("response.function_call_arguments.", "response.custom_tool_call_input.")
_FLOWING_EVENTS = ("response.output_text.", "response.content_part.", "response.reasoning", "response.refusal")


class ResponsesCollector(Collector):
    def __init__(self) -> None:
        self._response: Json = {}
        self._done: list[tuple[int, Json]] = []
        self._open_items = 0

    def read(self, event: Json) -> Kind:
        kind = as_text(event.get("type"))
        if kind == _TEXT_DELTA:
            self.text = required(event, "delta", str)
            return Kind.TEXT
        if kind in (_ITEM_ADDED, _ITEM_DONE):
            return self._read_item_event(event)
        if kind.startswith(_ARGUMENT_EVENTS):
            return Kind.CALL
        if kind in _OPENING_EVENTS:
            self._response = self._response | as_object(event.get("response"))
            return Kind.FLOW
        if kind in _CLOSING_EVENTS:
            self._close(required(event, "response", dict))
            self.error = event if kind == "response.failed" else None
            return Kind.END
        if kind == "error" or (event.get("error") and not kind.startswith("response.")):
            self.error, self.closed = event, True
            return Kind.END
        if event is sse.DONE:
            # Some servers that imitate the format end as Chat does.
            if not self.closed and self._done and self._open_items <= 0:
                self._close({"id": self._response.get("id"), "status": "completed"})
            return Kind.END
        if kind == _PART_ADDED:
            return Kind.LEAD
        return Kind.FLOW if kind.startswith(_FLOWING_EVENTS) else Kind.UNKNOWN

    def _read_item_event(self, event: Json) -> Kind:
        item = required(event, "item", dict)
        item_type, is_added = as_text(item.get("type")), event["type"] == _ITEM_ADDED
        if is_added:
            self._open_items += 1
        else:
            self._done.append((as_count(event.get("output_index")), item))
            self._open_items -= 1
        if item_type in ARGUMENT_KEYS:
            return Kind.CALL
        return Kind.LEAD if is_added and item_type == "message" else Kind.FLOW

    def _close(self, response: Json) -> None:
        self._response = without(self._response, ("status", "output", "usage")) | response
        self.finished = self.closed = True

    def body(self) -> Json:
        streamed = [item for _, item in sorted(self._done, key=lambda done: done[0])]
        final = as_objects(self._response.get("output"))
        # The streamed items hold the encrypted reasoning that is valid to send back, and some servers end with none.
        return self._response | {"output": streamed if len(streamed) >= len(final) else final}


def close_open_items(events: Sequence[Json]) -> list[Json]:
    """The event that ends each item which was begun and not ended, with the text that it has got."""
    begun: list[tuple[Json, list[str]]] = []
    for event in events:
        if event.get("type") == _ITEM_ADDED:
            begun.append((event, []))
        elif event.get("type") == _ITEM_DONE:
            begun = [(added, text) for added, text in begun if added["item"].get("id") != event["item"].get("id")]
        elif event.get("type") == _TEXT_DELTA and begun:
            begun[-1][1].append(event["delta"])
    closing = []
    for added, pieces in begun:
        item = added["item"] | {"status": "completed"}
        if item.get("type") == "message":
            item["content"] = [{"type": "output_text", "text": "".join(pieces), "annotations": []}]
        closing.append(added | {"type": _ITEM_DONE, "item": item})
    return closing


class _Writer(BlockWriter):
    def __init__(self, block: Json, index: int) -> None:
        super().__init__(block, index)
        self._parts = blocks_of(block.get("content")) if block.get("type") == "message" else []
        self._texts = {at: OwedText(part["text"]) for at, part in enumerate(self._parts) if is_text(part)}
        self._given_types: set[str] = set()
        self._given_by_part: dict[int, set[str]] = {}

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": kind, "output_index": self.index, **fields}

    def _inner_event(self, kind: str, **fields: object) -> Json:
        return self._event(kind, item_id=self.block.get("id") or self.block.get("call_id"), **fields)

    def note_given(self, event: Json) -> None:
        kind = as_text(event.get("type"))
        self._given_types.add(kind)
        if kind in (_PART_ADDED, _TEXT_DELTA, _TEXT_DONE, _PART_DONE):
            at = as_count(event.get("content_index"))
            self._given_by_part.setdefault(at, set()).add(kind)
            if kind == _TEXT_DELTA and at in self._texts:
                self._texts[at].note_given(event["delta"])

    def replay(self, event: Json) -> Iterator[Json]:
        kind = event.get("type")
        placed = event | {"output_index": self.index} if "output_index" in event else event
        at = as_count(event.get("content_index"))
        if kind == _ITEM_DONE:
            yield from self._rest_of_parts()
            yield placed | {"item": self.block}
        elif at not in self._texts:
            yield placed
        elif kind == _TEXT_DONE:
            yield from self._rest_of_text(at)
            yield placed | {"text": self._parts[at]["text"]}
        elif kind == _PART_DONE:
            yield from self._rest_of_text(at)
            yield placed | {"part": self._parts[at]}
        elif kind != _TEXT_DELTA or self._texts[at].goes_on_with(event["delta"]):
            yield placed

    def rest(self) -> Iterator[Json]:
        if _ITEM_DONE in self._given_types:
            return
        if not self._given_types:
            yield from self._beginning()
        yield from self._rest_of_parts()
        yield self._event(_ITEM_DONE, item=self.block)

    def _beginning(self) -> Iterator[Json]:
        """The item's opening, and the arguments of a call."""
        item = self.block
        opened = item | {"status": "in_progress"}
        if key := ARGUMENT_KEYS.get(as_text(item.get("type"))):
            prefix, arguments = f"response.{item['type']}_{key}", as_text(item.get(key))
            yield self._event(_ITEM_ADDED, item=opened | {key: ""})
            yield self._inner_event(f"{prefix}.delta", delta=arguments)
            yield self._inner_event(f"{prefix}.done", name=item.get("name"), **{key: arguments})
        elif item.get("type") == "message":
            yield self._event(_ITEM_ADDED, item=opened | {"content": []})
        else:
            yield self._event(_ITEM_ADDED, item=opened)

    def _rest_of_parts(self) -> Iterator[Json]:
        for at, part in enumerate(self._parts):
            given = set(self._given_by_part.get(at, ()))
            if not given:
                empty = part | {"text": ""} if at in self._texts else part
                yield self._inner_event(_PART_ADDED, content_index=at, part=empty)
            if _PART_DONE in given:
                continue
            if at in self._texts and _TEXT_DONE not in given:
                yield from self._rest_of_text(at)
                yield self._inner_event(_TEXT_DONE, content_index=at, text=part["text"], logprobs=[])
            yield self._inner_event(_PART_DONE, content_index=at, part=part)

    def _rest_of_text(self, at: int) -> Iterator[Json]:
        if text := self._texts[at].rest:
            yield self._inner_event(_TEXT_DELTA, content_index=at, delta=text, logprobs=[])


def _names_of(item: Json) -> list[str]:
    return [name for name in (item.get("id"), item.get("call_id")) if name and isinstance(name, str)]


class ResponsesSplicer(BlockSplicer):
    collector = ResponsesCollector
    writer = _Writer
    blocks_field = "output"
    text_type = "message"
    call_types = tuple(ARGUMENT_KEYS)
    framing_types = (*_OPENING_EVENTS, *_CLOSING_EVENTS, sse.DONE["type"])

    def __init__(self) -> None:
        super().__init__()
        self._next_number: int | None = None
        self._first_id: object = None
        self._beside_response: Json = {}

    def outgoing(self, event: Json) -> Json:
        if "type" not in event:
            return event
        number = self._next_number or 0
        self._next_number = number + 1
        numbered = event | {"sequence_number": number}
        if isinstance(event.get("response"), dict):  # SDKs refuse a response whose id changes on the way.
            numbered["response"] = event["response"] | {"id": self._first_id}
        return numbered

    def renumber(self, event: Json) -> Json | None:
        if event.get("type") in _OPENING_EVENTS:
            return None
        if isinstance(event.get("output_index"), int):
            return self.outgoing(event | {"output_index": event["output_index"] + self.earlier_blocks})
        return self.outgoing(event)

    def opening(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        self._first_id = body.get("id")
        self._next_number = max((as_count(event.get("sequence_number")) + 1 for event in sent), default=0)
        if not any(event.get("type") == "response.created" for event in sent):
            response: Json = body | {"status": "in_progress", "output": [], "usage": None}
            yield self.outgoing({"type": "response.created", "response": response})

    def owners(self, blocks: Sequence[Json], events: Sequence[Json]) -> Iterator[int | None]:
        by_name: dict[str, list[int]] = {}
        for position, item in enumerate(blocks):
            for name in _names_of(item):
                by_name.setdefault(name, []).append(position)
        latest = None
        for event in events:
            kind, index = as_text(event.get("type")), event.get("output_index")
            # llama.cpp gives no output index, and some of its calls have no id of their own.
            names = _names_of(event["item"] if kind in (_ITEM_ADDED, _ITEM_DONE) else {"id": event.get("item_id")})
            named = [position for name in names for position in by_name.get(name, ())]
            if isinstance(index, int) and (index in named or not named):
                owner: int | None = index
            elif named:
                owner = named[0]
            elif kind.startswith(_ARGUMENT_EVENTS):
                owner = latest
            elif kind in (_ITEM_ADDED, _ITEM_DONE):
                owner = len(blocks)  # Of no block, so it is left out and its item is written anew.
            else:
                owner = None
            if kind == _ITEM_ADDED:
                latest = owner
            yield owner

    def keep_framing(self, events: Sequence[Json], stale_ids: Collection[str]) -> None:
        beside_response: Json = {}
        for event in events:
            beside_response |= without(event, ("type", "response", "sequence_number"))
        self._beside_response = joined_fields(self._beside_response, without_verdicts(beside_response, stale_ids))

    @depth_limited
    def end(self, body: Json) -> bytes:
        kind = f"response.{body.get('status') or 'completed'}"
        return sse.frame(self.outgoing({"type": kind, "response": body} | self._beside_response))

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        # SDKs insist that `response.created` comes first.
        return {"type": "keepalive"} if sent or self._next_number is not None else None
