"""OpenAI Chat Completions, with the dialects of the servers that imitate it: requests and whole replies."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from cortex.model.conversation import Call, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, Usage
from cortex.model.view import Edited, Note
from gateway.wire.base import Field, Wire
from gateway.wire.chat_message import (
    KNOWN_CHOICE_FIELDS,
    KNOWN_FIELDS,
    KNOWN_MESSAGE_FIELDS,
    REASONING_FIELDS,
    STREAMED_TEXT,
    first_choice,
    read_call,
    separator,
    write_call,
)
from gateway.wire.chat_stream import ChatCollector, ChatSplicer
from gateway.wire.content import blocks_of, read_block, read_result, result_content, with_text
from gateway.wire.dialects import is_signed, with_first_signed
from gateway.wire.extras import changed_ids, joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json
from gateway.wire.media import opaque
from gateway.wire.openai_options import read_cache_lifetime, read_output_schema, read_tool_choice
from gateway.wire.shapes import (
    as_list,
    as_object,
    as_objects,
    as_text,
    depth_limited,
    optional_number,
    required,
)
from gateway.wire.usage import openai_usage

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}
_STOPS = {"length": Stop.LENGTH, "content_filter": Stop.OTHER, "error": Stop.OTHER}


def _read_thinking(message: Json) -> Thinking | None:
    texts = [message[key] for key in REASONING_FIELDS if message.get(key) and isinstance(message[key], str)]
    details = [detail for detail in as_list(message.get("reasoning_details")) if isinstance(detail, dict)]
    if not texts and not details:
        return None
    text = texts[0] if texts else "".join(as_text(detail.get("text")) for detail in details)
    sealed_size = sum(len(as_text(detail.get("data") or detail.get("signature"))) for detail in details)
    return Thinking(text, sealed_size)


def _amend_calls(entries: list[Json], calls: tuple[Call | None, ...]) -> list[Json]:
    amended = []
    for entry, call in zip_longest(entries, calls):
        if entry and call == read_call(entry):
            amended.append(entry)
        elif call:
            amended.append(write_call(entry or {}, call))
    if entries and is_signed(entries[0]):
        return with_first_signed(amended)
    return amended


def _joined_content(before: Any, after: Any) -> Any:
    if not before or not after:
        return before or after
    if isinstance(before, str) and isinstance(after, str):
        return before + separator(before, after) + after
    return blocks_of(before) + blocks_of(after)


def _joined_message(earlier: Json, later: Json) -> Json:
    joined = joined_fields(earlier, later, only_later=("tool_calls",))
    for key in STREAMED_TEXT & earlier.keys() & later.keys():
        before, after = earlier[key], later[key]
        if key == "content":
            joined[key] = _joined_content(before, after)
        elif isinstance(before, str) and isinstance(after, str):
            joined[key] = before + after
    return joined


class Chat(Wire):
    name = "chat"
    path = "/chat/completions"
    collector = ChatCollector
    splicer = ChatSplicer

    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        written_role = required(item, "role", str)
        if written_role == "tool":
            return Role.TOOL, [read_result(item.get("tool_call_id"), item.get("content"), bool(item.get("is_error")))]
        if written_role == "function":
            return Role.TOOL, [opaque(item)]
        role = _ROLES.get(written_role, Role.USER)
        parts: list[Part] = [read_block(block) for block in blocks_of(item.get("content") or None)]
        if role is not Role.ASSISTANT:
            return role, parts
        if thinking := _read_thinking(item):
            parts.insert(0, thinking)
        for key in ("function_call", "audio", "refusal"):
            if item.get(key):
                parts.append(opaque({"type": key, key: item[key]}))
        return role, [*parts, *map(read_call, as_objects(item.get("tool_calls")))]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        inner = as_object(definition.get("function") or definition.get("custom"))
        yield Tool(as_text(inner.get("name")) or str(definition.get("type")), inner.get("parameters"))

    def read_options(self, field: Field) -> Options:
        choice, chosen = read_tool_choice(field("tool_choice"))
        return Options(
            tool_choice=choice,
            chosen_tools=chosen,
            max_output_tokens=optional_number(field("max_completion_tokens") or field("max_tokens")),
            output_schema=read_output_schema(field("response_format")),
            cache_lifetime=read_cache_lifetime(field),
            several_replies=(optional_number(field("n")) or 1) > 1,
        )

    def write_tool(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", "function": function}

    def write_note(self, note: Note, marker: Json) -> Json:
        if marker:
            return {"role": note.role, "content": [{"type": "text", "text": note.text} | marker]}
        return {"role": note.role, "content": note.text}

    def with_reasoning(self, item: Json, field: str) -> Json:
        if field not in REASONING_FIELDS or _read_thinking(item):
            return item
        return item | {field: " "}  # Kimi refuses an empty one.

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        return {"role": "tool", "tool_call_id": result.call_id, "content": result_content(result, "text")}

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        parts = edit.message.parts
        first_call = len(parts) - len(edit.message.calls)
        first_block = 1 if parts and isinstance(parts[0], Thinking) else 0
        for position, text in edit.texts.items():
            part = parts[position]
            if isinstance(part, Call):
                entry = item["tool_calls"][position - first_call]
                entry.update(write_call(entry, replace(part, arguments=text)))
            elif isinstance(part, Text) and isinstance(item["content"], list):
                item["content"][position - first_block]["text"] = text
            else:
                item["content"] = with_text(item.get("content"), text)
        if edit.drop_thinking:
            item.pop("reasoning_details", None)
            # Some providers refuse a call whose reasoning field is missing, and accept an empty one.
            item.update({key: "" for key in REASONING_FIELDS if item.get(key)})
        return item

    def history(self, body: Json) -> list[Json]:
        message = without(required(first_choice(body), "message", dict), ("role", "annotations"))
        kept = {key: value for key, value in message.items() if value not in (None, [])}
        no_content = None if message.get("tool_calls") else ""
        return [{"role": "assistant", "content": no_content} | kept]

    def read_stop(self, body: Json) -> Stop:
        return _STOPS.get(as_text(first_choice(body).get("finish_reason")), Stop.FINISHED)

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "prompt_tokens", "completion_tokens")

    @depth_limited
    def amend(self, body: Json, amendment: Amendment) -> Json:
        choice = first_choice(body)
        old_calls = as_objects(choice["message"].get("tool_calls"))
        new_calls = _amend_calls(old_calls, amendment.calls)
        stale_ids = changed_ids(old_calls, new_calls)
        message = without_verdicts(without(choice["message"], ("tool_calls",)), stale_ids, KNOWN_MESSAGE_FIELDS)
        if amendment.text != self.read_reply(body).text:
            message["content"] = with_text(message.get("content"), amendment.text) or None
        if new_calls:
            message["tool_calls"] = new_calls
        reason = choice.get("finish_reason")
        if reason in ("stop", "tool_calls"):
            reason = "tool_calls" if new_calls else "stop"
        choice = without_verdicts(choice, stale_ids, KNOWN_CHOICE_FIELDS) | {
            "message": message,
            "finish_reason": reason,
        }
        return without_verdicts(body, stale_ids, KNOWN_FIELDS) | {"choices": [choice]}

    def join_two(self, earlier: Json, later: Json) -> Json:
        before, after = first_choice(earlier), first_choice(later)
        choice = joined_fields(before, after, only_later=("message", "finish_reason"))
        choice["message"] = _joined_message(before["message"], after["message"])
        return joined_fields(earlier, later, only_later=KNOWN_FIELDS) | {"choices": [choice]}
