"""Bring a reply to the client: as the upstream's own bytes where nothing changed, or spliced from several rounds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from cortex.routing.route import Recall
from gateway.engine.steps import Answered, Outcome, Rejected
from gateway.engine.turn import Turn
from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.relay.context import RequestContext, UpstreamCall
from gateway.relay.headers import for_client
from gateway.relay.holding import Hold, TextWatch
from gateway.relay.passive import relay_response
from gateway.relay.reading import Event, StreamReader, frames_of, read_whole, rewriting
from gateway.relay.rejections import has_content, overflow_as_stop, rejection_for
from gateway.upstream.refusals import error_in
from gateway.upstream.response import Response, broken_reply
from gateway.wire import sse
from gateway.wire.base import Kind, Splicer, Wire
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import Malformed

_OPENING_EVENTS = 8
_BROKEN = 502
_BODY_HEADERS = (b"content-length", b"content-encoding", b"content-digest", b"etag")


class Delivery(ABC):
    def __init__(self, context: RequestContext, wire: Wire) -> None:
        self._context = context
        self._client = context.client
        self._wire = wire
        self._rounds_shown = 0

    @abstractmethod
    async def receive(self, call: UpstreamCall) -> Outcome | None:
        """Read a reply and pass on what need not wait. None: it was unreadable, and the client has got it."""

    async def read_aside(self, call: UpstreamCall) -> Json:
        """Read a second reply. If it is taken, it is the round after the one that is not yet shown."""
        body, _ = await read_whole(call, self._wire)
        return body

    async def show(self, rounds: Sequence[Json]) -> None:
        """Catch up with the client's part of each finished round."""
        self._rounds_shown = len(rounds)

    @abstractmethod
    async def end(self, joined: Json | None) -> None:
        """Close the reply that was made of the shown rounds. None: the first reply goes unchanged."""

    async def close(self) -> None:  # noqa: B027
        pass

    async def _answered(self, call: UpstreamCall, body: Json, streamed_text: str = "") -> Answered | None:
        """A first reply in a shape that the gateway does not know is the client's to judge, and is passed on."""
        try:
            call.record.usage = call.record.usage or self._wire.usage_in(body)
            return Answered(body, streamed_text, self._wire.read_reply(body, call.record.usage))
        except Malformed as error:
            if self._rounds_shown:
                raise broken_reply(f"it is not a {self._wire.name} reply") from error
            await self.end(None)
            self._context.trace.status = Status.UPSTREAM_ERROR if body.get("error") else Status.OK
        except Exception as error:
            await self._end_after(error)
        return None

    async def _end_after(self, fault: Exception) -> None:
        """A first reply outlives the gateway's own fault in reading it. A later one cannot be joined unread."""
        if self._rounds_shown:
            raise fault
        self._context.trace.own_fault("the reply could not be read, and went as it came", fault)
        await self.end(None)


class WholeDelivery(Delivery):
    _latest: UpstreamCall

    async def receive(self, call: UpstreamCall) -> Answered | None:
        self._latest = call
        if self._rounds_shown:
            return Answered(await self.read_aside(call))
        await call.response.read()
        if not isinstance(body := call.response.json(), dict):
            raise broken_reply("it is not JSON")
        return await self._answered(call, body)

    async def end(self, joined: Json | None) -> None:
        self._client.own_headers.append((b"x-gateway-verdict", self._context.trace.verdict.encode()))
        if joined is None:
            await relay_response(self._context, self._latest)
        else:
            await self._client.reply(200, for_client(self._latest.response, *_BODY_HEADERS), dumps(joined))


@dataclass(frozen=True, slots=True)
class _Failure:
    """How a stream ended that the turn may still put right."""

    event: Json | None
    """None where no one event is the error."""
    held: list[Event]


class StreamDelivery(Delivery):
    """From the first event that must wait, all wait, so a reply that turns out valid keeps its bytes and order."""

    def __init__(self, context: RequestContext, turn: Turn) -> None:
        super().__init__(context, turn.context.wire)
        self._turn = turn
        self._splicer = self._wire.splicer()
        self._sent: list[Event] = []
        self._held: list[Event] = []
        self._aside: list[Event] = []
        self._failures: dict[Rejected, _Failure] = {}
        self._read_to_last_event: Response | None = None

    async def receive(self, call: UpstreamCall) -> Outcome | None:
        self._sent, self._held = [], []
        if not await call.response.is_stream():
            body, _ = await read_whole(call, self._wire)
            return Answered(body)
        reader = StreamReader(call, self._wire)
        if not self._client.status:
            await self._client.start(200, for_client(call.response, *_BODY_HEADERS))
            self._client.takes_error_event = True
            self._client.keep_alive(self._heartbeat)
        try:
            await (self._pass_on(reader) if self._turn.reads_reply else self._pass_on_unchecked(reader))
        finally:
            body = reader.body()
        reader.require_end()
        self._read_to_last_event = call.response if reader.collector.closed else None
        if reader.fault:
            await self._end_after(reader.fault)
        elif event := reader.collector.error:
            return self._interruption(error_in(event) or {}, event)
        elif error := overflow_as_stop(self._wire, body):
            return self._interruption(error, event=None)
        else:
            return await self._answered(call, body, "".join([event.text for event in self._sent]))
        return None

    def _interruption(self, error: Json, event: Json | None) -> Rejected:
        """Nothing more goes to the client until the turn has decided whether to send again."""
        failure, sent = _Failure(event, self._held), list(_payloads(self._sent))
        collector = self._wire.collector()
        try:
            closing = self._wire.closing_events(sent)
            for payload in (*sent, *closing):
                collector.read(payload)
            shown = collector.body()
        except Malformed:
            rejection = Rejected(_BROKEN, "", is_late=True)
        else:
            self._held = [Event(sse.frame(payload), Kind.FLOW) for payload in closing]
            is_late = has_content(self._wire, shown)
            has_opened = not self._rounds_shown and shown != self._wire.collector().body()
            rejection = replace(rejection_for(error), shown=shown if is_late or has_opened else None, is_late=is_late)
        self._failures[rejection] = failure
        return rejection

    async def _pass_on(self, reader: StreamReader) -> None:
        watch, held, state = self._text_watch(), self._held, Hold.FREE
        async for events in reader.batches():
            free = 0
            for event in events:
                held.append(event)
                if state is Hold.HELD:
                    continue
                if event.kind is Kind.TEXT:
                    state = watch.feed(event.text)
                elif event.kind is Kind.CALL or event.kind is Kind.END:
                    state = Hold.HELD
                elif event.kind is Kind.LEAD:
                    state = Hold.UNDECIDED
                if state is Hold.FREE:
                    free = len(held)
            if free:
                await self._release(free)

    async def _pass_on_unchecked(self, reader: StreamReader) -> None:
        """Only the end waits, as it may be an error."""
        async for events in reader.batches():
            self._held += events
            free = next((at for at, event in enumerate(self._held) if event.kind is Kind.END), len(self._held))
            await self._release(free)

    async def _release(self, count: int) -> None:
        passing = self._held[:count]
        del self._held[:count]
        self._sent += passing
        await self._client.write(self._frames(passing))

    def _text_watch(self) -> TextWatch:
        context = self._turn.context
        return TextWatch(
            calls=context.checks and bool(context.prompt.tools),
            recall_lines=self._turn.route.recall is Recall.TEXT,
            all_text=context.binds_text,
        )

    def _frames(self, events: list[Event]) -> bytes:
        if not self._rounds_shown:
            return frames_of(events)
        with rewriting(self._wire):
            return b"".join([self._renumbered(event.frame) for event in events])

    def _renumbered(self, frame: bytes) -> bytes:
        payload = sse.payload(frame)
        event = None if payload is None else self._splicer.renumber(payload)
        if event is payload:
            return frame
        return b"" if event is None else sse.frame(event)

    def _heartbeat(self) -> bytes:
        event = self._splicer.heartbeat(list(islice(_payloads(self._sent), _OPENING_EVENTS)))
        return sse.frame(event) if event else sse.COMMENT

    async def read_aside(self, call: UpstreamCall) -> Json:
        body, self._aside = await read_whole(call, self._wire)
        return body

    async def show(self, rounds: Sequence[Json]) -> None:
        for body in rounds[self._rounds_shown :]:
            with rewriting(self._wire):
                frames = _completing_frames(self._splicer, body, self._sent, self._held)
            self._sent, self._held, self._aside = [], self._aside, []
            self._rounds_shown += 1
            await self._client.write(frames)

    async def end(self, joined: Json | None) -> None:
        if joined is None:
            frames = self._frames(self._held)
        else:
            with rewriting(self._wire):
                frames = self._splicer.end(joined)
        await self._client.end(frames)

    async def fail(self, rejection: Rejected) -> None:
        """End with the error of an earlier `receive`. A call that was held back must not reach the client with it."""
        failure = self._failures[rejection]
        if not self._rounds_shown and not any(event.kind is Kind.CALL for event in failure.held):
            await self._client.end(frames_of(failure.held))
            return
        if failure.event is None:
            raise HttpError(rejection.status, "upstream_error", f"The upstream failed: {rejection.error}")
        with rewriting(self._wire):
            event = self._wire.without_calls(failure.event)
            await self._client.end(sse.frame(self._splicer.renumber(event) or event))

    async def close(self) -> None:
        if self._read_to_last_event and self._client.finished:
            await self._client.drain(self._read_to_last_event)


def _payloads(events: list[Event]) -> Iterator[Json]:
    return filter(None, (sse.payload(event.frame) for event in events))


def _completing_frames(splicer: Splicer, body: Json, sent: list[Event], held: list[Event]) -> bytes:
    """An event that stays as it was keeps its frame, and so its name. So does a frame that holds no JSON object."""
    parsed = [(event.frame, sse.payload(event.frame)) for event in held]
    own_frames = {id(payload): frame for frame, payload in parsed if payload}
    events = splicer.complete(body, list(_payloads(sent)), [payload for _, payload in parsed if payload])
    frames = [own_frames.get(id(event)) or sse.frame(event) for event in events]
    frames += [frame for frame, payload in parsed if not payload]
    return b"".join(map(sse.terminated, frames))
