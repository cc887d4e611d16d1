"""Read one upstream reply, streamed or not, into its unstreamed body."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress

from gateway.codings import Decoder, Undecodable, is_plain
from gateway.errors import Refusal
from gateway.proxy.visit import Leg
from gateway.upstream.bodies import MAX_REPLY_BYTES, error_message, json_of, read_body, reply_too_large
from gateway.upstream.client import broken_reply, chunks
from gateway.wire import sse
from gateway.wire.base import MALFORMED, Kind, Wire
from gateway.wire.jsonio import Json

Event = tuple[bytes, Kind, str]
"""A frame, what it carries, and the text that it adds. Events are kept, so not their payloads, at thrice the size."""

MAX_EVENTS = 1_000_000
_OPENS_JSON = re.compile(rb"^data: ?\{", re.MULTILINE)


def is_stream(leg: Leg, asked_for_stream: bool) -> bool:
    """ChatGPT's backend names no content type."""
    content_type = leg.response.headers.get("content-type", "")
    return "event-stream" in content_type or (asked_for_stream and not content_type)


def note_usage(leg: Leg, wire: Wire, body: object) -> None:
    try:
        usage = wire.read_usage(body["usage"]) if isinstance(body, dict) else None
        leg.record.usage = usage if usage and usage.input > 0 and usage.output >= 0 else None
    except MALFORMED:
        leg.record.usage = None


class StreamReader:
    def __init__(self, leg: Leg, wire: Wire) -> None:
        self._leg, self._wire, self._splitter = leg, wire, sse.Splitter()
        coding = leg.response.headers.get("content-encoding", "")
        self._decoder = None if is_plain(coding) else Decoder(coding, MAX_REPLY_BYTES)
        self.is_encoded = self._decoder is not None
        self.collector = wire.collector()
        self.chunks = chunks(leg.response)
        self._size = self._count = 0

    def events(self, chunk: bytes) -> list[Event]:
        if (size := self._size + len(chunk)) > MAX_REPLY_BYTES:
            raise reply_too_large()
        self._size = size
        events: list[Event] = []
        try:
            for piece in self._decoder.pieces(chunk) if self._decoder else (chunk,):
                frames = self._splitter.feed(piece)
                self._count += len(frames)
                if self._count > MAX_EVENTS:
                    raise Refusal(502, "upstream_reply_too_large", f"The upstream sent over {MAX_EVENTS:,} events.")
                events += map(self._read, frames)
        except Undecodable as error:
            raise broken_reply(str(error)) from error
        return events

    def last_events(self) -> list[Event]:
        """A final event may lack its blank line. Half of one is no event."""
        event = None
        with suppress(Refusal):
            event = self._read(rest) if (rest := self._splitter.rest) else None
        return [event] if event and self.collector.finished else []

    async def batches(self) -> AsyncIterator[list[Event]]:
        """Events as they arrive, up to the stream's last one."""
        async for chunk in self.chunks:
            yield self.events(chunk)
            if self.collector.closed:
                return
        yield self.last_events()

    def _read(self, frame: bytes) -> Event:
        if (event := sse.payload(frame)) is None:
            if _OPENS_JSON.search(frame):  # Some clients skip such an event, and take the rest for the whole reply.
                raise broken_reply("one of its events is not JSON")
            return frame, Kind.FLOW, ""
        try:
            kind = self.collector.read(event)
        except MALFORMED:
            kind = Kind.UNKNOWN
        return frame, kind, self.collector.text if kind is Kind.TEXT else ""

    def body(self) -> Json:
        """What has come so far."""
        body = self.collector.body()
        note_usage(self._leg, self._wire, body)
        return body

    def require_end(self) -> None:
        if not self.collector.finished and not self.collector.error:
            raise broken_reply("the stream ended before its final event")


async def upstream_error(leg: Leg) -> Refusal:
    status, words = leg.response.status_code, error_message(leg.response, await read_body(leg.response))
    return Refusal(status, "upstream_error", f"The upstream answered {status}: {words}")


async def collect(leg: Leg, wire: Wire, asked_for_stream: bool) -> Json:
    """A whole reply, of which the client sees nothing yet."""
    try:
        if leg.response.status_code != 200:
            raise await upstream_error(leg)
        if not is_stream(leg, asked_for_stream):
            body = json_of(leg.response, await read_body(leg.response))
            note_usage(leg, wire, body)
        else:
            reader = StreamReader(leg, wire)
            async for _ in reader.batches():
                pass
            reader.require_end()
            body = None if reader.collector.error else reader.body()
        wire.read_reply(body)
    except (Undecodable, *MALFORMED) as error:
        raise broken_reply(f"it is not a {wire.name} reply") from error
    finally:
        await leg.close()
    assert isinstance(body, dict)
    return body
