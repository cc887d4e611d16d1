"""Read one upstream reply, streamed or not, into its unstreamed body."""

from collections.abc import AsyncIterator

from gateway.codings import Decoder, Undecodable, is_plain
from gateway.errors import Refusal
from gateway.proxy.visit import Leg
from gateway.upstream.bodies import MAX_REPLY_BYTES, error_message, json_of, read_body, reply_too_large
from gateway.upstream.client import broken_reply, chunks
from gateway.wire import sse
from gateway.wire.base import MALFORMED, Kind, Wire
from gateway.wire.jsonio import Json

Event = tuple[bytes, Json | None, Kind, str]
"""A frame, its payload, what it carries, and the text that it adds."""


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
        self._size = 0

    def events(self, chunk: bytes) -> list[Event]:
        if (size := self._size + len(chunk)) > MAX_REPLY_BYTES:
            raise reply_too_large()
        self._size = size
        try:
            return [
                self._read(frame)
                for frame in self._splitter.feed(self._decoder.feed(chunk) if self._decoder else chunk)
            ]
        except Undecodable as error:
            raise broken_reply(str(error)) from error

    def last_events(self) -> list[Event]:
        """A final event may lack its blank line. Half of one is no event."""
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
            return frame, None, Kind.FLOW, ""
        try:
            kind = self.collector.read(event)
        except MALFORMED:
            kind = Kind.UNKNOWN
        return frame, event, kind, self.collector.text if kind is Kind.TEXT else ""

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
