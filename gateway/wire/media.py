"""Blocks that are not text: what each costs, and which of them can leave the prompt with their result."""

import base64
import re
from dataclasses import replace
from typing import Any

from xxhash import xxh3_64_hexdigest

from cortex.model.conversation import Archivable, Opaque, Part, Result
from cortex.model.image_tokens import DEFAULT_RULE, ImageRule, ImageSize
from cortex.text.tokens import IMAGE_TOKENS, estimate_tokens
from gateway.wire.extras import without
from gateway.wire.image_headers import dimensions
from gateway.wire.jsonio import Json, dumps

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_UNSTABLE_KEYS = (*MARKER_KEYS, "id", "status")
"""Clients move markers and drop the ids of items from one request to the next."""

_IMAGE_TYPES = ("image", "input_image", "image_url")
_DOCUMENT_TYPES = ("document", "input_file", "file")
_MEDIA_WORDS = ("image", "audio", "file", "document", "video")
_HEADER_CHARS = (4 << 10, 512 << 10)
"""How much base64 to try. A JPEG may have a thumbnail and a colour profile before its size."""
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")
_PDF_BYTES_PER_PAGE = 100_000
"""For a PDF whose list of pages is compressed. Most have less, so the guess is low."""
_PAGE_TOKENS = 1_500
"""The low end of what providers give for a page, which they read as text and as an image."""


def opaque(block: Json) -> Opaque:
    """A block that stays as it is."""
    return _read(block, dumps(without(block, _UNSTABLE_KEYS)))


def attachment(block: Json) -> Opaque:
    """A block in a tool's result. Only those that nothing later can depend on are `archivable`."""
    written = dumps(without(block, _UNSTABLE_KEYS))
    part = _read(block, written)
    if part.kind in _IMAGE_TYPES:
        label = f"image {part.image.width}x{part.image.height}" if part.image else "image"
    elif part.kind in _DOCUMENT_TYPES and not _field(block, "citations", "enabled"):  # Citations count documents.
        label = "document"
    elif part.kind == "browser_state":
        return replace(part, archivable=Archivable("browser state", written.decode(), is_media=False))
    else:
        return part
    return replace(part, archivable=Archivable(label, written.decode()))


def priced(part: Part, rule: ImageRule) -> Part:
    """The part with each image whose size is known at this rule's price."""
    if isinstance(part, Result) and part.attachments:
        return replace(part, attachments=tuple(_priced_block(block, rule) for block in part.attachments))
    return _priced_block(part, rule) if isinstance(part, Opaque) else part


def _priced_block(block: Opaque, rule: ImageRule) -> Opaque:
    if block.image:
        return replace(block, tokens=rule(block.image))
    if isinstance(block.stands_for, Result):
        attachments = tuple(_priced_block(inner, rule) for inner in block.stands_for.attachments)
        tokens = sum(inner.tokens for inner in attachments)
        return replace(block, tokens=tokens, stands_for=replace(block.stands_for, attachments=attachments))
    return block


def _read(block: Json, written: bytes) -> Opaque:
    kind = str(block.get("type"))
    image = _image_size(block) if kind in _IMAGE_TYPES else None
    if image:
        tokens = DEFAULT_RULE(image)
    elif kind in _DOCUMENT_TYPES:
        tokens = _document_tokens(block, written)
    elif kind == "computer_call_output" or any(word in kind for word in _MEDIA_WORDS):
        tokens = IMAGE_TOKENS
    else:
        tokens = estimate_tokens(written.decode())
    return Opaque(kind, tokens, xxh3_64_hexdigest(written), image)


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _base64_in(block: Json) -> str:
    """The data that the block itself holds, in any format's spelling. Empty for a link or a file's id."""
    places = ("source", "data"), ("image_url", "url"), ("image_url",), ("file", "file_data"), ("file_data",)
    for place in places:
        if isinstance(value := _field(block, *place), str):
            return value.partition(",")[2] if value.startswith("data:") else value
    return ""


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text + "==")
    except ValueError:
        return b""


def _image_size(block: Json) -> ImageSize | None:
    data = _base64_in(block)
    detail = block.get("detail") or _field(block, "image_url", "detail")
    for chars in _HEADER_CHARS:
        if found := dimensions(_decoded(data[:chars])):
            return ImageSize(found[0], found[1], str(detail or ""))
    return None


def _document_tokens(block: Json, written: bytes) -> int:
    if _field(block, "source", "type") == "text":
        return estimate_tokens(written.decode())
    data = _decoded(_base64_in(block))
    if not data.startswith(b"%PDF"):
        return _PAGE_TOKENS
    pages = len(_PDF_PAGE.findall(data)) or len(data) // _PDF_BYTES_PER_PAGE
    return max(pages, 1) * _PAGE_TOKENS
