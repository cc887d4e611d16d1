"""The ids that an item gives and those that it names, whatever its type.

A provider refuses an item that refers to one which is missing. A new type may do so under any key, so every short
string outside an item's payload is taken as a possible id. It counts only if an earlier item gave it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from cortex.model.conversation import Links, Role
from gateway.wire.jsonio import Json

_OWN_WORDS = ("message", "text", "input_text", "output_text", "thinking", "redacted_thinking", "reasoning")
_CALLS_AND_RESULTS = {
    "tool_use": ("input",),
    "tool_result": ("tool_use_id", "content"),
    "function_call": ("call_id", "arguments"),
    "custom_tool_call": ("call_id", "input"),
    "function_call_output": ("call_id", "output"),
    "custom_tool_call_output": ("call_id", "output"),
}
"""With the keys that their parts already hold."""
_NO_IDS = ("id", "type", "role", "status", "name", "namespace", "toolset_name", "cache_control")
_LONGEST_ID = 200
_MOST_NAMED = 500


def links_of(blocks: Sequence[Json], role: Role) -> Links:
    """`blocks` are a message's, or the one item that a format has in its place."""
    gives: list[str] = []
    names: list[str] = []
    for block in blocks:
        kind = str(block.get("type") or "message")
        own_keys = ("id", "call_id") if role is Role.ASSISTANT and kind not in _CALLS_AND_RESULTS else ("id",)
        if kind != "tool_use":
            gives += [block[key] for key in own_keys if _is_id(block.get(key))]
        if kind not in _OWN_WORDS:
            skipped = _NO_IDS + _CALLS_AND_RESULTS.get(kind, ())
            if others := [block[key] for key in block if key not in skipped]:
                names += islice(_possible_ids(others), _MOST_NAMED)
    return Links.of(gives, names)


def _is_id(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_ID and " " not in value


def _possible_ids(values: list[Any]) -> Iterator[str]:
    while values:
        value = values.pop()
        if isinstance(value, dict):
            values += [inner for key, inner in value.items() if key != "type"]
        elif isinstance(value, list):
            values += value
        elif _is_id(value):
            yield value
