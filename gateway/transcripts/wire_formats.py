"""Chat Completions, Messages and Responses: a request body, a list of messages, or either of them a line."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cortex.model.conversation import Message, Result, Role, Text
from gateway.transcripts.base import Transcript
from gateway.transcripts.records import Document, count_in, epoch, reading, text_in
from gateway.wire import WIRES
from gateway.wire.content import blocks_of
from gateway.wire.jsonio import Json

_RESPONSES_ITEMS = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output", "reasoning")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_ITEM_KEYS = frozenset(["role", "type", "content"])
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SPEAKERS = {role.value: role for role in (Role.USER, Role.ASSISTANT)}


def read(document: Document) -> list[Transcript] | None:
    if _is_history(document.values):
        # Early Codex logs put a header and state records among the items.
        items = [(place, item) for place, item in document.entries() if not _ITEM_KEYS.isdisjoint(item)]
        return [Transcript(document.name, *read_items(items))]
    if not document.has(lambda body: _is_history(body.get("messages") or body.get("input")) or _is_question(body)):
        return None
    if len(document.values) == 1:
        return [_body(document.name, document.values[0])]
    return [_body(f"{document.name}#{at}", body) for at, (_, body) in enumerate(document.entries(), 1)]


def _is_question(body: Json) -> bool:
    return "model" in body and isinstance(body.get("input"), str)


def _is_history(items: Any) -> bool:
    return isinstance(items, list) and any(
        isinstance(item, dict) and str(item.get("role")).lower() in _ROLES and item.keys() & {"content", "tool_calls"}
        for item in items
    )


def _body(name: str, body: Json) -> Transcript:
    with reading(name):
        history = body["messages"] if "input" not in body else body.get("messages") or body["input"]
        items = [{"role": "user", "content": history}] if isinstance(history, str) else history
        places = [(f"{name}, message {at}", item) for at, item in enumerate(items, 1)]
        if system := body.get("system") or body.get("instructions"):
            places.insert(0, (f"{name}, system text", {"role": "system", "content": system}))
        wire, messages = read_items(places, _format_of_body(body))
        if body.get("text_observations"):
            messages = as_output(messages)
        return Transcript(
            name,
            wire,
            messages,
            tools=tuple(body.get("tools") or ()),
            model=text_in(body, "model") or None,
            unlogged_tokens=count_in(body, "unlogged_tokens") if "unlogged_tokens" in body else None,
        )


def _format_of_body(body: Json) -> str:
    """Empty where only the messages can tell."""
    if "input" in body:
        return "responses"
    return "messages" if "system" in body else ""


def read_items(items: Sequence[tuple[str, Json]], wire: str = "") -> tuple[str, tuple[Message, ...]]:
    """The wire format that the items are in, and their messages."""
    for place, item in items:
        if not wire and not _is_plain(item):
            with reading(place):
                wire = _format_shown_by(item)
    wire = wire or "chat"
    return wire, tuple([_bare_turn(item) or _message(place, item, wire) for place, item in items])


def _bare_turn(item: Json) -> Message | None:
    """Nothing but a speaker and words. A long chat has many, and they need no wire format."""
    if len(item) == 2 and isinstance(text := item.get("content"), str) and text:
        role = _SPEAKERS.get(str(item.get("role")))
        return Message(role, (Text(text),)) if role else None
    return None


def _message(place: str, item: Json, wire: str) -> Message:
    with reading(place):
        time = epoch(item.get("ts") or item.get("timestamp"))
        item = item | {"role": item["role"].lower()} if "role" in item else item
        if item.get("role", "user") not in _ROLES:
            raise ValueError(f"the role {item['role']!r} is none of {', '.join(_ROLES)}")
        return WIRES[wire].read_message(item, time=time)


def _is_plain(item: object) -> bool:
    """A role and a string read the same in every format."""
    return isinstance(item, dict) and isinstance(item.get("content"), str) and "tool_calls" not in item


def _format_shown_by(item: Json) -> str:
    blocks = [block.get("type") for block in blocks_of(item.get("content"))]
    if item.get("type") in _RESPONSES_ITEMS or "input_text" in blocks or "output_text" in blocks:
        return "responses"
    if item.get("tool_calls"):
        return "chat"
    return "messages" if any(block in _MESSAGES_BLOCKS for block in blocks) else ""


def as_output(messages: Sequence[Message], except_openings: tuple[str, ...] = ()) -> tuple[Message, ...]:
    """For an agent without function calling: the user message that follows a reply is its command's output."""
    converted = list(messages)
    for at, message in enumerate(messages[1:], 1):
        follows_command = messages[at - 1].role is Role.ASSISTANT and not messages[at - 1].calls
        is_text = message.role is Role.USER and all(isinstance(part, Text) for part in message.parts)
        if follows_command and is_text and not message.text.startswith(except_openings):
            converted[at] = replace(message, role=Role.TOOL, parts=(Result("", message.text),))
    return tuple(converted)
