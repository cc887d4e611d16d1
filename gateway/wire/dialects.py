"""Make an assistant's item fit a provider that refuses some of its fields, or demands one that it lacks."""

from collections.abc import Container, Iterator

from gateway.wire.extras import without
from gateway.wire.jsonio import Json

# What a reply says and calls, and the seals of its thinking, in any format.
_ESSENTIAL = frozenset(
    {"role", "type", "id", "content", "text"}
    | {"tool_calls", "function", "custom", "call_id", "name", "arguments", "input"}
    | {"thinking", "signature", "data", "summary", "encrypted_content"}
)
_INNER_LISTS = ("content", "tool_calls")
# Google documents this for a call that its model did not make.
_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def _inner_objects(item: Json) -> Iterator[Json]:
    for key in _INNER_LISTS:
        if isinstance(item.get(key), list):
            yield from (inner for inner in item[key] if isinstance(inner, dict))


def optional_fields(item: Json) -> set[str]:
    """Of the item, its blocks and its calls."""
    return {key for holder in (item, *_inner_objects(item)) for key in holder} - _ESSENTIAL


def without_fields(item: Json, names: Container[str]) -> Json:
    kept = without(item, names)
    for key in _INNER_LISTS:
        if isinstance(kept.get(key), list):
            kept[key] = [without(inner, names) if isinstance(inner, dict) else inner for inner in kept[key]]
    return kept


def is_signed(call: Json) -> bool:
    """Whether an entry of Chat's `tool_calls` has Gemini's signature."""
    extra = call.get("extra_content")
    holders = extra.values() if isinstance(extra, dict) else ()
    return any(isinstance(holder, dict) and holder.get("thought_signature") for holder in holders)


def with_first_signed(calls: list[Json]) -> list[Json]:
    """Gemini refuses a reply of the open turn whose first call has no signature."""
    if not calls or is_signed(calls[0]):
        return calls
    return [calls[0] | _NO_SIGNATURE, *calls[1:]]
