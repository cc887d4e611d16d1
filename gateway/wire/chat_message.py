"""The assistant's message in Chat Completions, as requests, replies and streams all have it."""

from cortex.model.conversation import Call
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import Malformed, as_object, as_objects, as_text

REASONING_FIELDS = ("reasoning_content", "reasoning")
STREAMED_TEXT = frozenset({"content", "refusal", "arguments", "input", "text", "summary", *REASONING_FIELDS})
"""Fields whose strings come in pieces."""

KNOWN_FIELDS = ("id", "object", "created", "model", "choices", "usage")
KNOWN_CHOICE_FIELDS = ("index", "message", "delta", "finish_reason", "logprobs")
KNOWN_MESSAGE_FIELDS = ("role", "content", "refusal", "tool_calls", "reasoning_details", *REASONING_FIELDS)
"""Reasoning must go back unmodified, though Gemini's names the call that it led to."""


def first_choice(body: Json) -> Json:
    choices = as_objects(body.get("choices"))
    if not choices:
        raise Malformed("there is no choice")
    return choices[0]


def read_call(entry: Json) -> Call:
    call_id = as_text(entry.get("id"))
    if custom := as_object(entry.get("custom")):
        return Call(call_id, as_text(custom.get("name")), as_text(custom.get("input")), freeform=True)
    function = as_object(entry.get("function"))
    arguments = function.get("arguments") or ""
    if not isinstance(arguments, str):  # Some servers give the object itself.
        arguments = dumps(arguments).decode()
    return Call(call_id, as_text(function.get("name")), arguments)


def write_call(entry: Json, call: Call) -> Json:
    """A call in the place of an entry of `tool_calls`, whose other fields stay."""
    kind, key = ("custom", "input") if call.freeform else ("function", "arguments")
    inner = as_object(entry.get(kind)) | {"name": call.name, key: call.arguments}
    return entry | {"id": call.id, "type": kind, kind: inner}


def separator(before: str, after: str) -> str:
    """What keeps the texts of two rounds apart, which the client gets as one."""
    would_touch = before and after and not before[-1].isspace() and not after[0].isspace()
    return "\n\n" if would_touch else ""
