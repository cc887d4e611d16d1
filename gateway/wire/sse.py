"""Server-sent events. Frames keep their exact bytes, however the stream was cut into reads."""

import re

from gateway.errors import HttpError
from gateway.wire.jsonio import Json, dumps, loads

MAX_EVENT_BYTES = 64 << 20
DONE: Json = {"type": "[DONE]"}
COMMENT = b": keep-alive\n\n"

# A final CR may be half of a CRLF, so it ends no frame until the next byte is known.
_FRAME_END = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?!\n|\Z))")
_LONGEST_END = 4


class Splitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The frames that this chunk completes, each with its closing blank line."""
        pending = self._pending
        is_plain = chunk.endswith(b"\n\n") and b"\r" not in chunk and b"\n\n\n" not in chunk
        if is_plain and not pending:  # Nearly every chunk is whole frames, which one split parts.
            return [frame + b"\n\n" for frame in chunk[:-2].split(b"\n\n")]
        searched = max(0, len(pending) - _LONGEST_END)
        pending += chunk
        frames, start = [], 0
        for end in [found.end() for found in _FRAME_END.finditer(pending, searched)]:
            frames.append(bytes(pending[start:end]))
            start = end
        del pending[:start]
        if len(pending) > MAX_EVENT_BYTES:
            raise HttpError(502, "upstream_event_too_large", "The upstream sent an event of more than 64 MB.")
        return frames

    @property
    def rest(self) -> bytes:
        """The beginning of a frame that is not yet complete."""
        return bytes(self._pending)


def payload(frame: bytes) -> Json | None:
    """A frame's JSON object, `DONE`, or None for a comment or anything else."""
    if frame.startswith(b"data: {") and frame.find(b"\n") == len(frame) - 2:
        data = frame[6:]
    else:
        lines = frame.removeprefix(b"\xef\xbb\xbf").splitlines()
        data = b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()
        if not data.startswith(b"{"):
            return DONE if data == b"[DONE]" else None
    try:
        event: Json = loads(data)
    except (ValueError, RecursionError):
        return None
    return event


def frame(event: Json) -> bytes:
    """One event, named after its type. SDKs for the formats that have types skip a frame without a name."""
    data = b"data: " + dumps(event) + b"\n\n"
    name = event.get("type")
    if name and isinstance(name, str) and name.isprintable():
        return b"event: " + name.encode() + b"\n" + data
    return data


def terminated(frame: bytes) -> bytes:
    """A frame that another may follow. A stream's last one can lack its blank line."""
    return frame if frame.endswith((b"\n\n", b"\r\n\r\n")) else frame.rstrip(b"\r\n") + b"\n\n"
