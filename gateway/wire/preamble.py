"""Read what stands outside a request's history: its tools and its instructions. They rarely change, so once."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache
from xxhash import xxh3_128_hexdigest, xxh3_128_intdigest

from cortex.model.prompt import Tool
from cortex.text.tokens import estimate_tokens
from gateway.wire.base import Wire
from gateway.wire.content import blocks_of, markers_in, without_markers
from gateway.wire.jsonio import Json, dumps, parse
from gateway.wire.shapes import as_text


@dataclass(frozen=True, slots=True)
class Preamble:
    tokens: int = 0
    markers: int = 0
    """How many of the client's cache markers it holds."""
    tools: tuple[Tool, ...] = ()
    digest: str = ""
    """Of the tools, less their markers."""
    instructions: str = ""
    lives_an_hour: bool = False
    """One of its markers asks for the long lifetime."""


_ABSENT = Preamble()
_remembered: LRUCache[object, Preamble] = LRUCache(64)
_lock = threading.Lock()


def read_tools(wire: Wire, field: Any) -> Preamble:
    """`field` is a list of definitions, or an item that has one as its `tools`."""
    return _read_once(_tools_in, wire, field)


def read_instructions(wire: Wire, field: Any) -> Preamble:
    return _read_once(_instructions_in, wire, field)


def _read_once(read: Callable[[Wire, Any], Preamble], wire: Wire, field: Any) -> Preamble:
    if field is None:
        return _ABSENT
    written = dumps(field)
    key = read, wire.name, xxh3_128_intdigest(written)
    with _lock:
        preamble = _remembered.get(key)
    if preamble is None:
        preamble = read(wire, parse(written))
        with _lock:
            _remembered[key] = preamble
    return preamble


def _tools_of(wire: Wire, definition: Json) -> list[Tool]:
    is_deferred = definition.get("defer_loading") is True
    return [replace(tool, is_deferred=is_deferred) for tool in wire.read_tools(definition)]


def _tools_in(wire: Wire, value: Any) -> Preamble:
    definitions = blocks_of(value.get("tools") if isinstance(value, dict) else value)
    return Preamble(
        tokens=estimate_tokens(dumps(definitions).decode()) if definitions else 0,
        markers=_count_markers(definitions),
        tools=tuple(tool for definition in definitions for tool in _tools_of(wire, definition)),
        digest=xxh3_128_hexdigest(dumps([without_markers(definition) for definition in definitions])),
        lives_an_hour=_asks_for_an_hour(definitions),
    )


def _instructions_in(_: Wire, value: Any) -> Preamble:
    blocks = blocks_of(value)
    texts = [as_text(block.get("text")) for block in blocks]
    return Preamble(
        tokens=estimate_tokens("".join(texts)),
        markers=_count_markers(blocks),
        instructions="\n".join(texts),
        lives_an_hour=_asks_for_an_hour(blocks),
    )


def _asks_for_an_hour(blocks: list[Json]) -> bool:
    markers = [marker.get("cache_control") for marker in markers_in({"content": blocks})]
    return any(isinstance(marker, dict) and marker.get("ttl") == "1h" for marker in markers)


def _count_markers(blocks: list[Json]) -> int:
    return len(list(markers_in({"content": blocks})))
