"""Anthropic Messages."""

from collections.abc import Iterator, Sequence

from cortex.model.conversation import Call, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, ToolChoice, Usage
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
    append_text,
    blocks_of,
    read_block,
    read_result,
    settled,
    with_text,
)
from gateway.wire.extras import VERDICTS_FIELD, changed_ids, without_verdicts
from gateway.wire.jsonio import Json, dumps, loads

_ANSWER_TOKENS = 8_192
_THINKING_TYPES = ("thinking", "redacted_thinking")
_CHOICES = {"none": ToolChoice.NONE, "any": ToolChoice.REQUIRED, "tool": ToolChoice.NAMED}
_STOPS = {"max_tokens": Stop.LENGTH, "model_context_window_exceeded": Stop.LENGTH}
_NORMAL_STOPS = ("end_turn", "tool_use", "stop_sequence", None)
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


def _read_part(block: Json) -> Part:
    kind = block.get("type")
    if kind == "tool_use":
        # A stream that was cut short leaves arguments that are not JSON.
        arguments = block["partial_json"] if "partial_json" in block else dumps(block.get("input", {})).decode()
        return Call(block.get("id") or "", block.get("name") or "", arguments)
    if kind == "tool_result":
        return read_result(block.get("tool_use_id"), block.get("content"), bool(block.get("is_error")))
    if kind in _THINKING_TYPES:
        return Thinking(block.get("thinking") or "", len(block.get("signature") or block.get("data") or ""))
    return read_block(block)


def _write_part(block: Json, part: Text | Call) -> Json:
    if isinstance(part, Text):
        return block | {"type": "text", "text": part.text}
    kept = {key: value for key, value in block.items() if key != "partial_json"}
    return kept | {"type": "tool_use", "id": part.id, "name": part.name, "input": part.value}


def _with_input(block: Json) -> Json:
    if "partial_json" not in block:
        return block
    try:
        arguments = loads(block["partial_json"]) if block["partial_json"] else block.get("input", {})
    except (ValueError, RecursionError):
        return block
    return {key: value for key, value in block.items() if key != "partial_json"} | {"input": arguments}


class MessagesCollector(Collector):
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def read(self, event: Json) -> Kind:
        match event.get("type"):
            case "content_block_delta":
                return self._read_delta(self._blocks.setdefault(event["index"], {}), event["delta"])
            case "content_block_start":
                block = self._blocks[event["index"]] = dict(event["content_block"])
                if block.get("type") == "text":
                    self.text = block.get("text") or ""
                    return Kind.TEXT if self.text else Kind.LEAD
                return Kind.CALL if block.get("type") == "tool_use" else Kind.FLOW
            case "message_start":
                self._message = dict(event["message"])
                return Kind.FLOW
            case "content_block_stop" | "ping":
                return Kind.FLOW
            case "message_delta":
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                extra = {key: value for key, value in event.items() if key not in ("type", "delta")}
                self._message |= extra | event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
            case "message_stop":
                self.finished = self.closed = True
            case "error":
                self.error, self.closed = event, True
            case _:
                return Kind.UNKNOWN
        return Kind.END

    def _read_delta(self, block: Json, delta: Json) -> Kind:
        if delta.get("type") == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            return Kind.FLOW
        for key, value in delta.items():
            if key != "type" and isinstance(value, str):
                append_text(block, key, value)
        if delta.get("type") == "text_delta":
            self.text = delta["text"]
            return Kind.TEXT
        return Kind.CALL if block.get("type") == "tool_use" else Kind.FLOW

    def body(self) -> Json:
        return self._message | {"content": [_with_input(settled(block)) for block in self._blocks.values()]}


def _deltas(block: Json, had: Json) -> Iterator[Json]:
    for key in ("thinking", "signature", "text"):
        if rest := (block.get(key) or "")[len(had.get(key) or "") :]:
            yield {"type": f"{key}_delta", key: rest}
    if "input" in block or "partial_json" in block:
        arguments = block.get("partial_json") or dumps(block["input"]).decode()
        yield {"type": "input_json_delta", "partial_json": arguments}


class MessagesSplicer(Splicer):
    def __init__(self) -> None:
        self._offset = 0
        self._started = False

    def renumber(self, event: Json) -> Json | None:
        if event.get("type") == "message_start":
            return None
        return event | {"index": event["index"] + self._offset} if "index" in event else event

    def complete(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        so_far = MessagesCollector()
        for event in sent:
            so_far.read(event)
        had = so_far.body()["content"]
        stopped = sum(event.get("type") == "content_block_stop" for event in sent)
        if not self._started and not any(event.get("type") == "message_start" for event in sent):
            yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        self._started = True
        for position, block in enumerate(body["content"][stopped:], stopped):
            at = {"index": self._offset + position}
            if position >= len(had):
                empty: Json = {key: "" for key in ("thinking", "signature", "text") if key in block}
                start: Json = {
                    key: {} if key == "input" else value for key, value in block.items() if key != "partial_json"
                }
                yield {"type": "content_block_start", **at, "content_block": start | empty}
            for delta in _deltas(block, had[position] if position < len(had) else {}):
                yield {"type": "content_block_delta", **at, "delta": delta}
            yield {"type": "content_block_stop", **at}
        self._offset += len(body["content"])

    def end(self, body: Json) -> bytes:
        keys = ("stop_reason", "stop_sequence", "stop_details", "container", VERDICTS_FIELD)
        delta = {key: body[key] for key in keys if key in body}
        closing = {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 0} | (body.get("usage") or {})}
        if "context_management" in body:
            closing["context_management"] = body["context_management"]
        return sse.frame(closing) + sse.frame({"type": "message_stop"})

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        return {"type": "ping"}


class Messages(Wire):
    name = "messages"
    path = "/messages"
    side_paths = ("/messages/count_tokens",)
    system_field = "system"
    results_share_message = True
    breakpoints = False
    headers = ((b"anthropic-version", b"2023-06-01"),)
    collector = MessagesCollector
    splicer = MessagesSplicer

    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        return Role(item["role"]), [_read_part(block) for block in blocks_of(item.get("content"))]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        yield Tool(definition.get("name") or str(definition.get("type")), definition.get("input_schema"))

    def read_options(self, field: Field) -> Options:
        choice = field("tool_choice") or {}
        output_format = (field("output_config") or {}).get("format") or field("output_format") or {}
        return Options(
            tool_choice=_CHOICES.get(choice.get("type", ""), ToolChoice.AUTO),
            chosen_tools=(choice["name"],) if "name" in choice else (),
            max_output_tokens=field("max_tokens"),
            output_schema=output_format.get("schema"),
            manual_thinking=(field("thinking") or {}).get("type") == "enabled",
            cache_lifetime=(field("cache_control") or {}).get("ttl", ""),
            held_on_server=bool(field("thread")),
        )

    def write_tool(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}

    def write_note(self, note: Note, marker: Json) -> Json:
        return {"role": note.role, "content": [{"type": "text", "text": note.text} | marker]}

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text} | (marker or {})
        return {"role": "user", "content": [block | {"is_error": True} if result.is_error else block]}

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        blocks = blocks_of(item["content"])
        for position, text in edit.texts.items():
            block, part = blocks[position], edit.message.parts[position]
            if isinstance(part, Result):
                block["content"] = with_text(block.get("content"), text)
            else:
                new = Call(part.id, part.name, text) if isinstance(part, Call) else Text(text)
                blocks[position] = _write_part(block, new)
        if edit.drop_thinking:
            blocks = [block for block in blocks if block.get("type") not in _THINKING_TYPES]
        return item | {"content": blocks} if blocks else None

    def history(self, body: Json) -> list[Json]:
        # The provider writes empty text blocks and refuses them back.
        blocks = [block for block in body["content"] if block.get("type") != "text" or block.get("text")]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def read_stop(self, body: Json) -> Stop:
        reason = body.get("stop_reason")
        return Stop.FINISHED if reason in _NORMAL_STOPS else _STOPS.get(str(reason), Stop.OTHER)

    def read_usage(self, usage: Json) -> Usage:
        read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens") or 0
        return Usage(
            input=(usage.get("input_tokens") or 0) + (read or 0) + written,
            cache_read=read,
            cache_write=written,
            output=usage.get("output_tokens") or 0,
            long_cache_write=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        )

    def amend(self, body: Json, amendment: Amendment) -> Json:
        reason = body.get("stop_reason")
        if reason in _NORMAL_STOPS:
            reason = "tool_use" if any(amendment.calls) else "end_turn" if reason == "tool_use" else reason
        stale = changed_ids(self.read_reply(body).calls, amendment.calls)
        return without_verdicts(body, stale, known=("id", "type", "role", "model", "content", "usage")) | {
            "content": amend_blocks(body["content"], amendment, _read_part, _write_part),
            "stop_reason": reason,
        }

    def join(self, bodies: Sequence[Json]) -> Json:
        return bodies[-1] | {"content": [block for body in bodies for block in body["content"]]}

    def key_header(self, key: str) -> tuple[bytes, bytes]:
        return b"x-api-key", key.encode()

    def error_body(self, refusal: HttpError) -> Json:
        kind = _ERROR_TYPES.get(refusal.status, "invalid_request_error" if refusal.status < 500 else "api_error")
        error = {"type": kind, "message": str(refusal), "details": {"error_code": refusal.code}}
        return {"type": "error", "error": error | refusal.upstream_fields}

    def declines(self, options: Options) -> HttpError | None:
        # On this code, Claude Code sends whole histories for the rest of its session.
        message = "Message threads are not supported here; send the whole history."
        return HttpError(400, "thread_unsupported_request", message) if options.held_on_server else None

    def question(self, model: str, text: str) -> Json:
        return super().question(model, text) | {"max_tokens": _ANSWER_TOKENS}
