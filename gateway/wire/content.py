"""Content blocks, which the three formats write much alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cortex.model.conversation import Call, Opaque, Part, Result, Text, Thinking
from cortex.model.prompt import Amendment
from gateway.wire.extras import without
from gateway.wire.jsonio import Json, loads
from gateway.wire.media import MARKER_KEYS, attachment, opaque
from gateway.wire.shapes import Malformed, as_objects

_TEXT_TYPES = ("text", "input_text", "output_text")


def well_typed(parts: list[Part]) -> tuple[Part, ...]:
    """For parts that were made from JSON without a look at its types."""
    for part in parts:
        values: tuple[object, ...] = ()
        if isinstance(part, Call):
            values = part.id, part.name, part.arguments
        elif isinstance(part, Text | Thinking):
            values = (part.text,)
        if not all(isinstance(value, str) for value in values):
            raise Malformed("a string was expected")
    return tuple(parts)


def markers_in(item: Json) -> Iterator[Json]:
    """The cache markers on an item and on the blocks inside it."""
    for key in MARKER_KEYS:
        if item.get(key):
            yield {key: item[key]}
    for key in ("content", "output"):
        if isinstance(blocks := item.get(key), list):
            for block in blocks:
                if isinstance(block, dict):
                    yield from markers_in(block)


def without_markers(item: Json) -> Json:
    bare = without(item, MARKER_KEYS)
    for key in ("content", "output"):
        if isinstance(blocks := item.get(key), list):
            bare[key] = [without_markers(block) if isinstance(block, dict) else block for block in blocks]
    return bare


def blocks_of(content: Any) -> list[Json]:
    """Content as a list, whether it was written as one or as a plain string."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return as_objects(content)


def is_text(block: Json) -> bool:
    return block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str)


def read_block(block: Json) -> Text | Opaque:
    return Text(block["text"]) if is_text(block) else opaque(block)


def read_result(call_id: Any, content: Any, is_error: bool = False) -> Result:
    blocks = blocks_of(content)
    text = "\n".join([block["text"] for block in blocks if is_text(block)])
    attachments = tuple(attachment(block) for block in blocks if not is_text(block))
    return Result(str(call_id or ""), text, is_error, attachments)


def result_content(result: Result, text_type: str) -> str | list[Json]:
    """The content of one of the gateway's results. Its attachments go back as the client's tool once sent them."""
    if not result.attachments:
        return result.text
    blocks = [loads(block.archivable.json) for block in result.attachments if block.archivable]
    return [{"type": text_type, "text": result.text}, *blocks]


def with_text(content: Any, text: str) -> Any:
    """Content whose text is replaced. Other blocks stay, and so do the last text block's other fields."""
    if not isinstance(content, list) or not any(map(is_text, content)):
        return text
    last = max(at for at, block in enumerate(content) if is_text(block))
    before = [block for block in content[:last] if not is_text(block)]
    return [*before, content[last] | {"text": text}, *content[last + 1 :]]


def spread(text: str, old_texts: Sequence[str]) -> list[str]:
    """Share a reply's new text among its text blocks, leaving the leading ones as they were where it can."""
    shares = []
    for number, old in enumerate(old_texts, 1):
        stays = number < len(old_texts) and text.startswith(old)
        share = old if stays else text
        shares.append(share)
        text = text[len(share) :]
    return shares


def _differs(new: Call | None, old: Call) -> bool:
    return new is None or new != old or new.namespace != old.namespace


def amend_blocks(
    blocks: Sequence[Json],
    amendment: Amendment,
    read: Callable[[Json], Part],
    write: Callable[[Json, Text | Call], Json],
) -> list[Json]:
    """Amend a reply that is a list of blocks. `write` puts a part into the old block, which is empty for a new one."""
    parts = [read(block) for block in blocks]
    old_texts = [part.text for part in parts if isinstance(part, Text)]
    texts, calls = iter(spread(amendment.text, old_texts)), iter(amendment.calls)
    amended = []
    for block, part in zip(blocks, parts, strict=True):
        if isinstance(part, Text) and (text := next(texts)) != part.text:
            if text:
                amended.append(write(block, Text(text)))
        elif isinstance(part, Call) and _differs(call := next(calls), part):
            if call:
                amended.append(write(block, call))
        else:
            amended.append(block)
    if amendment.text and not old_texts:
        amended.append(write({}, Text(amendment.text)))
    return amended + [write({}, call) for call in calls if call]
