"""The body of a Messages request that only keeps an earlier one's cache alive."""

from typing import Any

from gateway.wire.jsonio import dumps, parse, split

# A request needs a message, though the cache of the head does not depend on it.
_ANY_HISTORY = [{"role": "user", "content": "."}]


def _marked_blocks(system: Any) -> list[Any]:
    """Text after the last marker is not cached, and would be paid for in full."""
    blocks = system if isinstance(system, list) else []
    marked = [at for at, block in enumerate(blocks) if isinstance(block, dict) and block.get("cache_control")]
    return blocks[: marked[-1] + 1] if marked else []


def renewal_body(body: bytes, only_head: bool) -> bytes:
    fields = split(body) | {"max_tokens": 0}
    fields.pop("stream", None)
    if only_head:
        fields["messages"] = _ANY_HISTORY
        fields.pop("cache_control", None)
        if system := _marked_blocks(parse(dumps(fields.pop("system", None)))):
            fields["system"] = system
    return dumps(fields)
