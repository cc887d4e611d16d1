"""Bring a reply to the client: as the upstream's own bytes where nothing changed, or spliced from several rounds."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.proxy.headers import for_client
from gateway.proxy.holding import Hold, TextWatch
from gateway.proxy.reading import Event, StreamReader, collect, is_stream, note_usage, rewriting
from gateway.proxy.visit import Leg, Visit
from gateway.upstream.bodies import json_of, read_body
from gateway.upstream.client import broken_reply
from gateway.wire import sse
from gateway.wire.base import Kind, Splicer, Wire
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import Malformed

HEARTBEAT_S = 10.0
_DRAIN_S = 1.0
_OPENING_EVENTS = 8
_BODY_HEADERS = (b"content-length", b"content-encoding", b"content-digest", b"etag")


class Delivery(ABC):
    def __init__(self, visit: Visit, wire: Wire) -> None:
        self._visit, self._client, self._wire = visit, visit.client, wire
        self.rounds: list[Json] = []
        """What the client has got of each finished round."""

    @abstractmethod
    async def receive(self, leg: Leg) -> Json | None:
        """Read a round and pass on what need not wait. None: it was an error, and the client has got it."""

    @abstractmethod
    async def release(self) -> None:
        """The first round is the whole reply, unchanged."""

    @abstractmethod
    async def end(self) -> None:
        """Close a reply that was made of `finish_round`s."""

    async def collect(self, leg: Leg) -> Json:
        """Read a second reply aside. If it is taken, it is the round after the one that is not yet finished."""
        body, _ = await collect(leg, self._wire)
        return body

    async def finish_round(self, body: Json) -> None:
        self.rounds.append(body)

    @property
    def sent_text(self) -> str:
        """Of the round that is not yet finished."""
        return ""

    async def close(self) -> None:
        return

    async def _is_readable(self, leg: Leg, body: Json) -> bool:
        """A first reply in a shape that the gateway does not know is the client's to judge, and is passed on."""
        try:
            note_usage(leg, self._wire, body)
            self._wire.read_reply(body)
        except Malformed as error:
            if self.rounds:
                raise broken_reply(f"it is not a {self._wire.name} reply") from error
            await self.release()
            self._visit.row.status = Status.UPSTREAM_ERROR if body.get("error") else Status.OK
            return False
        except Exception as error:
            await self._release_after(error)
            return False
        return True

    async def _release_after(self, fault: Exception) -> None:
        """A first reply outlives the gateway's own fault in reading it. A later one cannot be joined unread."""
        if self.rounds:
            raise fault
        self._visit.fault("the reply could not be read, and went as it came", fault)
        await self.release()


class WholeDelivery(Delivery):
    async def receive(self, leg: Leg) -> Json | None:
        self._leg = leg
        if leg.response.status_code != 200:
            await self._visit.relay(leg)
            return None
        if self.rounds:
            return await self.collect(leg)
        self._bytes = await read_body(leg.response)
        if not isinstance(body := json_of(leg.response, self._bytes), dict):
            raise broken_reply("it is not JSON")
        return body if await self._is_readable(leg, body) else None

    async def release(self) -> None:
        await self._visit.relay(self._leg, self._bytes)

    async def end(self) -> None:
        await self._client.reply(
            200, for_client(self._leg.response, *_BODY_HEADERS), dumps(self._wire.join(self.rounds))
        )


class StreamDelivery(Delivery):
    """From the first event that must wait, all wait, so a reply that turns out valid keeps its bytes and order."""

    def __init__(self, visit: Visit, wire: Wire, watch: Callable[[], TextWatch | None], hold_text: bool) -> None:
        super().__init__(visit, wire)
        self._new_watch, self._hold_text = watch, hold_text
        self._splicer = wire.splicer()
        self._sent: list[Event] = []
        self._held: list[Event] = []
        self._aside: list[Event] = []
        self._reader: StreamReader | None = None
        self._last_write = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(HEARTBEAT_S, self._tick)
        self._beating: asyncio.Task[None] | None = None

    @property
    def sent_text(self) -> str:
        return "".join([text for _, _, text in self._sent])

    def _tick(self) -> None:
        quiet = time.monotonic() - self._last_write
        if quiet >= HEARTBEAT_S * 0.9 and self._client.status and (not self._beating or self._beating.done()):
            self._beating, quiet = asyncio.create_task(self._beat()), 0
        self._timer = asyncio.get_running_loop().call_later(max(HEARTBEAT_S - quiet, HEARTBEAT_S / 10), self._tick)

    async def _beat(self) -> None:
        if not self._client.finished:
            event = self._splicer.heartbeat(list(islice(_payloads(self._sent), _OPENING_EVENTS)))
            await self._write(sse.frame(event) if event else sse.COMMENT)

    async def _write(self, data: bytes) -> None:
        if data:
            self._last_write = time.monotonic()
            await self._client.write(data)

    def _frames(self, events: list[Event]) -> bytes:
        if not self.rounds:
            return b"".join([event[0] for event in events])
        with rewriting(self._wire):
            return b"".join([self._renumbered(frame) for frame, _, _ in events])

    def _renumbered(self, frame: bytes) -> bytes:
        payload = sse.payload(frame)
        event = None if payload is None else self._splicer.renumber(payload)
        if event is payload:
            return frame
        return b"" if event is None else sse.frame(event)

    async def collect(self, leg: Leg) -> Json:
        body, self._aside = await collect(leg, self._wire)
        return body

    async def receive(self, leg: Leg) -> Json | None:
        if leg.response.status_code != 200 or not await is_stream(leg):
            body, _ = await collect(leg, self._wire)
            return body
        reader = self._reader = StreamReader(leg, self._wire)
        if not self._client.status:
            await self._client.start(200, for_client(leg.response, *_BODY_HEADERS))
            self._client.takes_error_event = True
        try:
            await self._pass_on(reader)
        finally:
            body = reader.body()
        reader.require_end()
        if reader.fault:
            await self._release_after(reader.fault)
            return None
        if not reader.collector.error:
            return body if await self._is_readable(leg, body) else None
        self._visit.row.status = Status.UPSTREAM_ERROR
        if self.rounds or any(kind is Kind.CALL for _, kind, _ in self._held):
            with rewriting(self._wire):
                failure = self._wire.without_calls(reader.collector.error)
                await self._client.end(sse.frame(self._splicer.renumber(failure) or failure))
        else:
            await self.release()
        return None

    async def _pass_on(self, reader: StreamReader) -> None:
        watch, held, state = self._new_watch(), self._held, Hold.FREE
        async for events in reader.batches():
            free = 0
            for event in events:
                held.append(event)
                if state is Hold.HELD:
                    continue
                kind = event[1]
                if kind is Kind.TEXT:
                    state = Hold.HELD if self._hold_text else watch.feed(event[2]) if watch else Hold.FREE
                elif kind is Kind.CALL or kind is Kind.END:
                    state = Hold.HELD
                elif kind is Kind.LEAD:
                    state = Hold.UNDECIDED
                if state is Hold.FREE:
                    free = len(held)
            if free:
                self._sent += (passing := held[:free])
                del held[:free]
                await self._write(self._frames(passing))

    async def release(self) -> None:
        await self._client.end(self._frames(self._held))

    async def finish_round(self, body: Json) -> None:
        with rewriting(self._wire):
            frames = _completing_frames(self._splicer, body, self._sent, self._held)
        self._sent, self._held, self._aside = [], self._aside, []
        self.rounds.append(body)
        await self._write(frames)

    async def end(self) -> None:
        with rewriting(self._wire):
            await self._client.end(self._splicer.end(self._wire.join(self.rounds)))

    async def close(self) -> None:
        self._timer.cancel()
        if self._beating:
            self._beating.cancel()
        if self._reader and self._client.finished and self._reader.collector.closed:
            # A connection is used again only if its body was read to the end.
            with suppress(TimeoutError, HttpError):
                async with asyncio.timeout(_DRAIN_S):
                    async for _ in self._reader.chunks:
                        pass


def _payloads(events: list[Event]) -> Iterator[Json]:
    return filter(None, (sse.payload(frame) for frame, _, _ in events))


def _completing_frames(splicer: Splicer, body: Json, sent: list[Event], held: list[Event]) -> bytes:
    """An event that stays as it was keeps its frame, and so its name. So does a frame that holds no JSON object."""
    parsed = [(frame, sse.payload(frame)) for frame, _, _ in held]
    own_frames = {id(payload): frame for frame, payload in parsed if payload}
    events = splicer.complete(body, list(_payloads(sent)), [payload for _, payload in parsed if payload])
    frames = [own_frames.get(id(event)) or sse.frame(event) for event in events]
    frames += [frame for frame, payload in parsed if not payload]
    return b"".join(map(sse.terminated, frames))
