"""Read one upstream reply, streamed or not, into its unstreamed body."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import httpx

from gateway.errors import HttpError
from gateway.proxy.visit import Leg
from gateway.upstream.bodies import MAX_REPLY_BYTES, error_message, json_of, read_body, reply_too_large
from gateway.upstream.client import broken_reply, chunks
from gateway.wire import sse
from gateway.wire.base import Kind, Wire
from gateway.wire.codings import Decoder, Undecodable, is_plain
from gateway.wire.jsonio import Json
from gateway.wire.shapes import Malformed

Event = tuple[bytes, Kind, str]
"""A frame, what it carries, and the text that it adds. Events are kept, so not their payloads, at thrice the size."""

_MOST_PADDING = 1 << 16
MAX_EVENTS = 1_000_000
_OPENS_JSON = re.compile(rb"^data: ?\{", re.MULTILINE)


class _Resumed(httpx.AsyncByteStream):
    """A body whose beginning has been looked at."""

    def __init__(self, head: bytes, rest: AsyncIterator[bytes], original: httpx.AsyncByteStream) -> None:
        self._head, self._rest, self._original = head, rest, original

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._head
        async for chunk in self._rest:
            yield chunk

    async def aclose(self) -> None:
        await self._original.aclose()


async def is_stream(leg: Leg) -> bool:
    """Some servers give a stream another content type, or none, and SDKs read it all the same."""
    response = leg.response
    if "event-stream" in (content_type := response.headers.get("content-type", "")):
        return True
    if not is_plain(response.headers.get("content-encoding", "")):
        return not content_type
    original, rest, head = response.stream, chunks(response), b""
    assert isinstance(original, httpx.AsyncByteStream)
    async for chunk in rest:
        if len((head := head + chunk).lstrip()) >= len(b"event:") or len(head) > _MOST_PADDING:
            break
    response.stream = _Resumed(head, rest, original)
    return head.lstrip().startswith((b"data:", b"event:", b":"))


def note_usage(leg: Leg, wire: Wire, body: object) -> None:
    leg.record.usage = wire.usage_in(body)


@contextmanager
def rewriting(wire: Wire) -> Iterator[None]:
    """A reply that has to be written anew cannot be passed on as it is, if it turns out to be malformed."""
    try:
        yield
    except Malformed as error:
        raise broken_reply(f"it is not a {wire.name} reply") from error


class StreamReader:
    def __init__(self, leg: Leg, wire: Wire) -> None:
        self._leg, self._wire, self._splitter = leg, wire, sse.Splitter()
        coding = leg.response.headers.get("content-encoding", "")
        self._decoder = None if is_plain(coding) else Decoder(coding, MAX_REPLY_BYTES)
        self.is_encoded = self._decoder is not None
        self.collector = wire.collector()
        self.chunks = chunks(leg.response)
        self._size = self._count = 0
        self.fault: Exception | None = None
        """The gateway's own, in reading this stream. The frames still come, but nothing is known of the reply."""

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
                    raise HttpError(502, "upstream_reply_too_large", f"The upstream sent over {MAX_EVENTS:,} events.")
                events += map(self._read, frames)
        except Undecodable as error:
            raise broken_reply(str(error)) from error
        return events

    def last_events(self) -> list[Event]:
        """A final event may lack its blank line. Half of one is no event."""
        event = None
        with suppress(HttpError):
            event = self._read(rest) if (rest := self._splitter.rest) else None
        return [event] if event and (self.collector.finished or self.fault) else []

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
        except Malformed:
            kind = Kind.UNKNOWN
        except Exception as error:
            kind, self.fault = Kind.UNKNOWN, self.fault or error
        return frame, kind, self.collector.text if kind is Kind.TEXT else ""

    def body(self) -> Json:
        """What has come so far."""
        try:
            body = self.collector.body()
            note_usage(self._leg, self._wire, body)
        except Malformed:
            return {}
        except Exception as error:
            self.fault = self.fault or error
            return {}
        return body

    def require_end(self) -> None:
        if not (self.collector.finished or self.collector.error or self.fault):
            raise broken_reply("the stream ended before its final event")


async def upstream_error(leg: Leg) -> HttpError:
    """Clients decide by an error's type whether to try again, so the upstream's own object is kept."""
    response, body = leg.response, await read_body(leg.response) if leg.body is None else leg.body
    words, value = error_message(response, body), json_of(response, body)
    error = value.get("error") if isinstance(value, dict) else None
    message = f"The upstream answered {response.status_code}: {words}"
    return HttpError(response.status_code, "upstream_error", message, error if isinstance(error, dict) else None)


async def collect(leg: Leg, wire: Wire) -> tuple[Json, list[Event]]:
    """A whole reply, of which the client sees nothing yet, and its events if it was streamed."""
    events: list[Event] = []
    try:
        if leg.response.status_code != 200:
            raise await upstream_error(leg)
        if not await is_stream(leg):
            body = json_of(leg.response, await read_body(leg.response))
            note_usage(leg, wire, body)
        else:
            reader = StreamReader(leg, wire)
            async for batch in reader.batches():
                events += batch
            reader.require_end()
            body = None if reader.collector.error else reader.body()
            if reader.fault:
                raise reader.fault
        wire.read_reply(body)
    except (Undecodable, Malformed) as error:
        raise broken_reply(f"it is not a {wire.name} reply") from error
    finally:
        await leg.close()
    assert isinstance(body, dict)
    return body, events
