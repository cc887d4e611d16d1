"""OpenAI Responses."""

from collections.abc import Iterator, Sequence

from xxhash import xxh3_128_hexdigest

from archive.pointer import encode
from cortex.model.conversation import Call, Opaque, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, Usage
from cortex.model.view import Edited, Note
from gateway.errors import HttpError
from gateway.wire import sse
from gateway.wire.base import (
    Collector,
    Field,
    Kind,
    Splicer,
    Wire,
    amend_blocks,
    blocks_of,
    is_text,
    opaque,
    read_block,
    read_result,
    with_text,
)
from gateway.wire.chat import read_cache_lifetime, read_output_format, read_tool_choice
from gateway.wire.jsonio import Json

_ARGUMENT_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}
_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
_CLOSING_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_KNOWN_EVENTS = ("response.output_", "response.content_part", "response.reasoning", "response.refusal", "keepalive")


def _read_output(item: Json) -> Part:
    """An item of a reply as one part."""
    kind = item.get("type", "message")
    if kind in _ARGUMENT_KEYS:
        arguments = item.get(_ARGUMENT_KEYS[kind]) or ""
        return Call(item.get("call_id") or "", item.get("name") or "", arguments, kind == "custom_tool_call")
    if kind == "reasoning":
        text = "\n".join(block.get("text") or "" for block in item.get("content") or item.get("summary") or ())
        # A summary stands for reasoning that the provider keeps to itself.
        return Thinking(text, len(item.get("encrypted_content") or "") or int(not item.get("content")))
    blocks = blocks_of(item.get("content"))
    if kind == "message" and all(is_text(block) and isinstance(block.get("text"), str) for block in blocks):
        return Text("".join(block["text"] for block in blocks))
    return opaque(item)


def _write_output(item: Json, part: Text | Call) -> Json:
    if isinstance(part, Text):
        block = {"type": "output_text", "text": part.text, "annotations": []}
        new = {"type": "message", "id": f"msg_{xxh3_128_hexdigest(encode(part.text))}", "role": "assistant"}
        return (item or new | {"status": "completed"}) | {"content": [block]}
    kind = "custom_tool_call" if part.freeform else "function_call"
    new = {"type": kind, "id": f"fc_{part.id}", "status": "completed"}
    return (item or new) | {"call_id": part.id, "name": part.name, _ARGUMENT_KEYS[kind]: part.arguments}


class ResponsesCollector(Collector):
    def __init__(self) -> None:
        self._response: Json = {}
        self._done: list[Json] = []

    def read(self, event: Json) -> Kind:
        kind = event.get("type") or ""
        if kind == "response.output_text.delta":
            self.text = event["delta"]
            return Kind.TEXT
        if kind in ("response.output_item.added", "response.output_item.done"):
            item = event["item"]
            if kind.endswith("done"):
                self._done.append(item)
            opens_text = item.get("type") == "message" and kind.endswith("added")
            return Kind.CALL if item.get("type") in _ARGUMENT_KEYS else Kind.LEAD if opens_text else Kind.FLOW
        if kind.startswith(("response.function_call_arguments", "response.custom_tool_call_input")):
            return Kind.CALL
        if kind in _OPENING_EVENTS:
            self._response = event.get("response") or {}
            return Kind.FLOW
        if kind in _CLOSING_EVENTS:
            self._response, self.finished, self.closed = event["response"], True, True
            self.error = event if kind == "response.failed" else None
        elif kind == "error" or "error" in event:
            self.error, self.closed = event, True
        elif event is not sse.DONE:
            known = Kind.LEAD if kind == "response.content_part.added" else Kind.FLOW
            return known if kind.startswith(_KNOWN_EVENTS) else Kind.UNKNOWN
        return Kind.END

    def body(self) -> Json:
        # The streamed items hold the encrypted reasoning that is valid to send back, and some servers end with none.
        final = self._response.get("output") or []
        return self._response | {"output": self._done if len(self._done) >= len(final) else final}


def _item_events(item: Json, sent: Sequence[Json]) -> Iterator[tuple[str, Json]]:
    """The events that finish one item, given those of it that were sent."""
    kinds, kind = [event.get("type") for event in sent], item.get("type", "")
    if "response.output_item.done" in kinds:
        return
    if not sent:
        empty: Json = (
            {"content": []} if kind == "message" else {_ARGUMENT_KEYS[kind]: ""} if kind in _ARGUMENT_KEYS else {}
        )
        yield "output_item.added", {"item": item | empty | {"status": "in_progress"}}
    at = {"item_id": item.get("id") or item.get("call_id")}
    if kind in _ARGUMENT_KEYS:
        key = _ARGUMENT_KEYS[kind]
        yield f"{kind}_{key}.delta", at | {"delta": item[key]}
        yield f"{kind}_{key}.done", at | {"name": item["name"], key: item[key]}
    for index, block in enumerate(item["content"] if kind == "message" else ()):
        own = [event for event in sent if event.get("content_index", 0) == index]
        own_kinds, where = [event.get("type") for event in own], at | {"content_index": index}
        if "response.content_part.added" not in own_kinds:
            yield "content_part.added", where | {"part": block | {"text": ""} if is_text(block) else block}
        if is_text(block) and "response.output_text.done" not in own_kinds:
            had = sum(len(event["delta"]) for event in own if event.get("type") == "response.output_text.delta")
            if rest := block["text"][had:]:
                yield "output_text.delta", where | {"delta": rest, "logprobs": []}
            yield "output_text.done", where | {"text": block["text"], "logprobs": []}
        if "response.content_part.done" not in own_kinds:
            yield "content_part.done", where | {"part": block}
    yield "output_item.done", {"item": item}


class ResponsesSplicer(Splicer):
    def __init__(self) -> None:
        self._offset = 0
        self._sequence: int | None = None
        self._first_id = None

    def _numbered(self, event: Json) -> Json:
        self._sequence = 0 if self._sequence is None else self._sequence + 1
        # SDKs refuse a response whose id changes on the way.
        same_id = {"response": event["response"] | {"id": self._first_id}} if event.get("response") else {}
        return event | same_id | {"sequence_number": self._sequence}

    def renumber(self, event: Json) -> Json | None:
        if event.get("type") in _OPENING_EVENTS:
            return None
        shifted = {"output_index": event["output_index"] + self._offset} if "output_index" in event else {}
        return self._numbered(event | shifted)

    def complete(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        if self._sequence is None:
            self._first_id = body.get("id")
            self._sequence = max((event.get("sequence_number", 0) for event in sent), default=None)
            if not any(event.get("type") == "response.created" for event in sent):
                opening: Json = body | {"status": "in_progress", "output": [], "usage": None}
                yield self._numbered({"type": "response.created", "response": opening})
        # llama.cpp gives no output index, and the id is all that ties its events to an item.
        by_item: dict[object, list[Json]] = {}
        for event in sent:
            item_id = event.get("item_id") or event.get("item", {}).get("id")
            by_item.setdefault(event.get("output_index", item_id or ""), []).append(event)
        for position, item in enumerate(body["output"]):
            for kind, fields in _item_events(item, by_item.get(position) or by_item.get(item.get("id"), [])):
                yield self._numbered({"type": f"response.{kind}", "output_index": self._offset + position, **fields})
        self._offset += len(body["output"])

    def end(self, body: Json) -> bytes:
        return sse.frame(self._numbered({"type": f"response.{body.get('status') or 'completed'}", "response": body}))

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        # SDKs insist that `response.created` comes first.
        return {"type": "keepalive"} if sent or self._sequence is not None else None


class Responses(Wire):
    name = "responses"
    path = "/responses"
    side_paths = ("/responses/input_tokens", "/responses/compact")
    history_field = "input"
    system_field = "instructions"
    output_limit_field = "max_output_tokens"
    collector = ResponsesCollector
    splicer = ResponsesSplicer

    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        kind = item.get("type") or "message"
        if kind == "message":
            role = _ROLES.get(item["role"], Role.USER)
            return role, [read_block(block) for block in blocks_of(item.get("content"))]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return Role.TOOL, [read_result(item.get("call_id"), item.get("output"))]
        if kind in ("additional_tools", "configuration_update"):
            return Role.SYSTEM, [opaque(item)]
        part = _read_output(item)
        if not isinstance(part, Opaque) or kind.endswith(("_call", "_request", "_tools", "item_reference")):
            return Role.ASSISTANT, [part]
        return Role.TOOL if kind.endswith(("_output", "_response")) else Role.USER, [part]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        if definition.get("type") == "namespace":
            for inner in definition.get("tools") or ():
                yield from self.read_tools(inner)
        else:
            yield Tool(definition.get("name") or str(definition.get("type")), definition.get("parameters"))

    def read_options(self, field: Field) -> Options:
        choice, chosen = read_tool_choice(field("tool_choice"))
        return Options(
            tool_choice=choice,
            chosen_tools=chosen,
            max_output_tokens=field("max_output_tokens"),
            output_schema=read_output_format((field("text") or {}).get("format")),
            held_on_server=any(map(field, ("previous_response_id", "conversation", "background"))),
            cache_lifetime=read_cache_lifetime(field),
            background=bool(field("background")),
            continues=field("previous_response_id") or "",
            reply_is_stored=field("store") is not False,
        )

    def write_tool(self, tool: Tool) -> Json:
        definition = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", **definition, "strict": False}

    def write_note(self, note: Note, marker: Json) -> Json:
        kind = "output_text" if note.role is Role.ASSISTANT else "input_text"
        return {"type": "message", "role": note.role, "content": [{"type": kind, "text": note.text} | marker]}

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        return {"type": "function_call_output", "call_id": result.call_id, "output": result.text}

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        for position, text in edit.texts.items():
            part = edit.message.parts[position]
            if isinstance(part, Result):
                item["output"] = with_text(item.get("output"), text)
            elif isinstance(part, Call):
                item[_ARGUMENT_KEYS[item["type"]]] = text
            elif isinstance(item["content"], str):
                item["content"] = text
            else:
                item["content"][position]["text"] = text
        if not edit.drop_thinking:
            return item
        # An item that is sent with its id is refused without the reasoning that came before it.
        kept = {key: value for key, value in item.items() if key != "id"}
        return None if item.get("type") == "reasoning" else kept

    def history(self, body: Json) -> list[Json]:
        return list(body["output"])

    def read_stop(self, body: Json) -> Stop:
        if body.get("status") in ("completed", None):
            return Stop.FINISHED
        return (
            Stop.LENGTH if (body.get("incomplete_details") or {}).get("reason") == "max_output_tokens" else Stop.OTHER
        )

    def read_usage(self, usage: Json) -> Usage:
        details = usage.get("input_tokens_details") or {}
        return Usage(
            input=usage.get("input_tokens") or 0,
            cache_read=details.get("cached_tokens"),
            cache_write=details.get("cache_write_tokens") or 0,
            output=usage.get("output_tokens") or 0,
        )

    def amend(self, body: Json, amendment: Amendment) -> Json:
        return body | {"output": amend_blocks(body["output"], amendment, _read_output, _write_output)}

    def join(self, bodies: Sequence[Json]) -> Json:
        return bodies[-1] | {"id": bodies[0].get("id"), "output": [item for body in bodies for item in body["output"]]}

    def error_event(self, refusal: HttpError) -> Json:
        # The flat fields are the documented event; the nested error is what makes the SDKs raise.
        error = self.error_body(refusal)["error"]
        return {"type": "error", "code": error["code"], "message": error["message"], "param": None, "error": error}

    def without_calls(self, error_event: Json) -> Json:
        failed = error_event.get("response")
        return error_event | {"response": failed | {"output": []}} if failed else error_event

    def question(self, model: str, text: str) -> Json:
        return super().question(model, text) | {"store": False}
