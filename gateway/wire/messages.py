"""Anthropic Messages: requests and whole replies."""

from collections.abc import Iterator
from dataclasses import replace

from cortex.model.conversation import Call, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, ToolChoice, Usage
from cortex.model.view import Edited, Note
from gateway.errors import HttpError
from gateway.wire.base import Field, Wire
from gateway.wire.content import amend_blocks, blocks_of, read_block, read_result, result_content, with_text
from gateway.wire.extras import changed_ids, joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json, dumps
from gateway.wire.media import opaque
from gateway.wire.messages_stream import KNOWN_FIELDS, MessagesCollector, MessagesSplicer
from gateway.wire.shapes import (
    Malformed,
    as_object,
    as_objects,
    as_text,
    depth_limited,
    optional_number,
    required,
)
from gateway.wire.usage import messages_usage

_ANSWER_TOKENS = 8_192
_THINKING_TYPES = ("thinking", "redacted_thinking")
_CHOICES = {"none": ToolChoice.NONE, "any": ToolChoice.REQUIRED, "tool": ToolChoice.NAMED}
_STOPS = {"max_tokens": Stop.LENGTH, "model_context_window_exceeded": Stop.LENGTH}
_NORMAL_STOPS = ("end_turn", "tool_use", "stop_sequence", None)
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_ROLES = {role.value: role for role in Role}


def _read_part(block: Json) -> Part:
    kind = block.get("type")
    if kind == "tool_use":
        if "partial_json" in block:  # A stream that was cut short leaves arguments that are not JSON.
            arguments = as_text(block["partial_json"])
        else:
            arguments = dumps(block.get("input", {})).decode()
        return Call(as_text(block.get("id")), as_text(block.get("name")), arguments)
    if kind == "tool_result":
        is_error = bool(block.get("is_error")) or block.get("status") == "failed"
        result = read_result(block.get("tool_use_id"), block.get("content"), is_error)
        return replace(result, is_running=True) if block.get("status") == "running" else result
    if kind == "compaction":  # One without content has failed, and the server ignores it.
        return replace(opaque(block), hides_earlier=bool(block.get("content")))
    if kind in _THINKING_TYPES:
        seal = as_text(block.get("signature") or block.get("data"))
        return Thinking(as_text(block.get("thinking")), len(seal))
    return read_block(block)


def _write_part(block: Json, part: Text | Call) -> Json:
    if isinstance(part, Text):
        return block | {"type": "text", "text": part.text}
    call = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.value}
    return without(block, ("partial_json",)) | call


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
        role = _ROLES.get(required(item, "role", str))
        if role is None:
            raise Malformed("a message has an unknown role")
        return role, [_read_part(block) for block in blocks_of(item.get("content"))]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        yield Tool(as_text(definition.get("name")) or str(definition.get("type")), definition.get("input_schema"))

    def read_options(self, field: Field) -> Options:
        choice = as_object(field("tool_choice"))
        output_format = as_object(as_object(field("output_config")).get("format") or field("output_format"))
        return Options(
            tool_choice=_CHOICES.get(as_text(choice.get("type")), ToolChoice.AUTO),
            chosen_tools=(as_text(choice["name"]),) if "name" in choice else (),
            max_output_tokens=optional_number(field("max_tokens")),
            output_schema=output_format.get("schema"),
            manual_thinking=as_object(field("thinking")).get("type") == "enabled",
            cache_lifetime=as_text(as_object(field("cache_control")).get("ttl")),
            held_on_server=bool(field("thread")),
            resumes=bool(as_object(field("resumption")).get("token") or field("fallback_credit_token")),
        )

    def write_tool(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}

    def write_note(self, note: Note, marker: Json) -> Json:
        return {"role": note.role, "content": [{"type": "text", "text": note.text} | marker]}

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        content = result_content(result, "text")
        block: Json = {"type": "tool_result", "tool_use_id": result.call_id, "content": content} | (marker or {})
        if result.is_error:
            block["is_error"] = True
        return {"role": "user", "content": [block]}

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        blocks = blocks_of(item.get("content"))
        for position, text in edit.texts.items():
            block, part = blocks[position], edit.message.parts[position]
            if isinstance(part, Result):
                block["content"] = with_text(block.get("content"), text)
            elif isinstance(part, Call):
                blocks[position] = _write_part(block, replace(part, arguments=text))
            else:
                blocks[position] = _write_part(block, Text(text))
        if edit.drop_thinking:
            blocks = [block for block in blocks if block.get("type") not in _THINKING_TYPES]
        return item | {"content": blocks} if blocks else None

    def history(self, body: Json) -> list[Json]:
        content = as_objects(required(body, "content", list))
        # The provider writes empty text blocks and refuses them back.
        blocks = [block for block in content if block.get("type") != "text" or block.get("text")]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def read_stop(self, body: Json) -> Stop:
        reason = body.get("stop_reason")
        return Stop.FINISHED if reason in _NORMAL_STOPS else _STOPS.get(str(reason), Stop.OTHER)

    def read_usage(self, usage: Json) -> Usage:
        return messages_usage(usage)

    @depth_limited
    def amend(self, body: Json, amendment: Amendment) -> Json:
        content = amend_blocks(body["content"], amendment, _read_part, _write_part)
        stale_ids = changed_ids(MessagesSplicer.calls_in(body["content"]), MessagesSplicer.calls_in(content))
        reason = body.get("stop_reason")
        if reason in _NORMAL_STOPS and any(amendment.calls):
            reason = "tool_use"
        elif reason == "tool_use":
            reason = "end_turn"
        return without_verdicts(body, stale_ids, KNOWN_FIELDS) | {"content": content, "stop_reason": reason}

    def join_two(self, earlier: Json, later: Json) -> Json:
        content = earlier["content"] + later["content"]
        return joined_fields(earlier, later, only_later=KNOWN_FIELDS) | {"content": content}

    def next_round_fields(self, field: Field, reply: Json) -> Json:
        changed: Json = {}
        if container_id := as_object(reply.get("container")).get("id"):
            asked = field("container")
            changed["container"] = asked | {"id": container_id} if isinstance(asked, dict) else container_id
        # A token holds for the request that it came with, and for no longer one.
        if "token" in (resumption := as_object(field("resumption"))):
            changed["resumption"] = without(resumption, ("token",))
        if field("fallback_credit_token"):
            changed["fallback_credit_token"] = None
        return changed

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
