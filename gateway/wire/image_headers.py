"""The width and height of a PNG, JPEG, GIF or WebP image, from its first bytes."""

import struct

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
"""The segments that begin a frame, and hold its size."""
_FOURTEEN_BITS = 0x3FFF


def dimensions(head: bytes) -> tuple[int, ...] | None:
    """None for another format, or for a header that is damaged or cut short."""
    try:
        found = _read(head)
    except struct.error:
        return None
    return found if found and all(found) else None


def _read(head: bytes) -> tuple[int, ...] | None:
    if head.startswith(b"\x89PNG\r\n\x1a\n") and head[12:16] == b"IHDR":
        return struct.unpack_from(">II", head, 16)
    if head.startswith(b"GIF8"):
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"\xff\xd8"):
        return _of_jpeg(head)
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return _of_webp(head)
    return None


def _of_jpeg(head: bytes) -> tuple[int, int] | None:
    at = 2
    while True:
        mark, segment, length = struct.unpack_from(">BBH", head, at)
        if mark != 0xFF:
            return None
        if segment in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", head, at + 5)
            return width, height
        is_padding = segment == 0xFF
        at += 1 if is_padding else 2 + length


def _of_webp(head: bytes) -> tuple[int, int] | None:
    match head[12:16]:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", head, 26)
            return width & _FOURTEEN_BITS, height & _FOURTEEN_BITS
        case b"VP8L":
            [bits] = struct.unpack_from("<I", head, 21)
            return (bits & _FOURTEEN_BITS) + 1, (bits >> 14 & _FOURTEEN_BITS) + 1
        case b"VP8X":
            width, height = (int.from_bytes(edge, "little") + 1 for edge in struct.unpack_from("3s3s", head, 24))
            return width, height
    return None
