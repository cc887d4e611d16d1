"""Read one upstream reply, streamed or not, into its unstreamed body."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from gateway.errors import HttpError
from gateway.relay.context import UpstreamCall
from gateway.upstream.response import MAX_REPLY_BYTES, broken_reply, reply_too_large
from gateway.wire import sse
from gateway.wire.base import Kind, Wire
from gateway.wire.codings import Decoder, Undecodable, is_plain
from gateway.wire.jsonio import Json
from gateway.wire.shapes import Malformed

MAX_EVENTS = 1_000_000
_OPENS_JSON = re.compile(rb"^data: ?\{", re.MULTILINE)


class Event(Struct, gc=False):
    """Its payload is not kept, as that would take thrice the memory."""

    frame: bytes
    kind: Kind
    text: str = ""
    """What it adds to the reply's text."""


def frames_of(events: list[Event]) -> bytes:
    return b"".join([event.frame for event in events])


@contextmanager
def rewriting(wire: Wire) -> Iterator[None]:
    """A reply that has to be written anew cannot be passed on as it is, if it turns out to be malformed."""
    try:
        yield
    except (Malformed, Undecodable) as error:
        raise broken_reply(f"it is not a {wire.name} reply") from error


class StreamReader:
    def __init__(self, call: UpstreamCall, wire: Wire) -> None:
        self._call = call
        self._wire = wire
        self._splitter = sse.Splitter()
        coding = call.response.header(b"content-encoding")
        self._decoder = None if is_plain(coding) else Decoder(coding, MAX_REPLY_BYTES)
        self._bytes_read = 0
        self._events_read = 0
        self.is_encoded = self._decoder is not None
        self.collector = wire.collector()
        self.fault: Exception | None = None
        """The gateway's own, in reading this stream. The frames still come, but nothing is known of the reply."""

    def events(self, chunk: bytes) -> list[Event]:
        self._bytes_read += len(chunk)
        if self._bytes_read > MAX_REPLY_BYTES:
            raise reply_too_large()
        events: list[Event] = []
        try:
            for piece in self._decoder.pieces(chunk) if self._decoder else (chunk,):
                frames = self._splitter.feed(piece)
                self._events_read += len(frames)
                if self._events_read > MAX_EVENTS:
                    raise HttpError(502, "upstream_reply_too_large", f"The upstream sent over {MAX_EVENTS:,} events.")
                events += map(self._read, frames)
        except Undecodable as error:
            raise broken_reply(str(error)) from error
        return events

    def last_events(self) -> list[Event]:
        """A final event may lack its blank line. Half of one is no event."""
        events = []
        if rest := self._splitter.rest:
            with suppress(HttpError):
                events.append(self._read(rest))
        return events if self.collector.finished or self.fault else []

    async def batches(self) -> AsyncIterator[list[Event]]:
        """Events as they arrive, up to the stream's last one."""
        async for chunk in self._call.response.chunks:
            yield self.events(chunk)
            if self.collector.closed:
                return
        yield self.last_events()

    def _read(self, frame: bytes) -> Event:
        if (payload := sse.payload(frame)) is None:
            if _OPENS_JSON.search(frame):  # Some clients skip such an event, and take the rest for the whole reply.
                raise broken_reply("one of its events is not JSON")
            return Event(frame, Kind.FLOW)
        try:
            kind = self.collector.read(payload)
        except Malformed:
            kind = Kind.UNKNOWN
        except Exception as error:
            kind = Kind.UNKNOWN
            self.fault = self.fault or error
        return Event(frame, kind, self.collector.text if kind is Kind.TEXT else "")

    def body(self) -> Json:
        """What has come so far. Its usage goes into the trace, since a reply that breaks off is billed too."""
        try:
            body = self.collector.body()
            self._call.record.usage = self._wire.usage_in(body)
        except Malformed:
            return {}
        except Exception as error:
            self.fault = self.fault or error
            return {}
        return body

    def require_end(self) -> None:
        if not (self.collector.finished or self.collector.error or self.fault):
            raise broken_reply("the stream ended before its final event")


async def read_whole(call: UpstreamCall, wire: Wire) -> tuple[Json, list[Event]]:
    """A whole reply, of which the client sees nothing yet, and its events if it was streamed."""
    events: list[Event] = []
    try:
        with rewriting(wire):
            if await call.response.is_stream():
                reader = StreamReader(call, wire)
                async for batch in reader.batches():
                    events += batch
                reader.require_end()
                body = None if reader.collector.error else reader.body()
                if reader.fault:
                    raise reader.fault
            else:
                await call.response.read()
                body = call.response.json()
                call.record.usage = wire.usage_in(body)
            wire.read_reply(body)
    finally:
        await call.close()
    assert isinstance(body, dict)
    return body, events
