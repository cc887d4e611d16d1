"""Relay a response byte for byte."""

from cortex.model.prompt import Reply
from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.relay.context import RequestContext, UpstreamCall
from gateway.relay.headers import for_client
from gateway.relay.reading import StreamReader, frames_of
from gateway.wire.base import Wire
from gateway.wire.codings import Undecodable
from gateway.wire.jsonio import Json
from gateway.wire.shapes import Malformed


async def relay_response(context: RequestContext, call: UpstreamCall) -> None:
    """Pass a response on as it is, whether or not it has been read."""
    client, response = context.client, call.response
    context.trace.status = Status.OK if response.status < 400 else Status.UPSTREAM_ERROR
    headers = for_client(response)
    # A page of the upstream's would share the dashboard's origin, and could read the archive through it.
    if client.header(b"sec-fetch-mode") == "navigate" or "html" in client.header(b"accept"):
        headers.append((b"content-security-policy", b"sandbox"))
    await client.start(response.status, headers)
    if response.body is None:
        async for chunk in response.chunks:
            await client.write(chunk)
    await client.end(response.body or b"")


class Tap:
    """Relays a reply, and reads a copy on the side."""

    def __init__(self, context: RequestContext, wire: Wire) -> None:
        self._context = context
        self._wire = wire
        self.body: Json | None = None
        """What was relayed, also if the client left or the upstream broke off."""
        self.is_complete = False

    def reply(self) -> Reply | None:
        try:
            return self._wire.read_reply(self.body) if self.body else None
        except Malformed:
            return None

    async def relay(self, call: UpstreamCall) -> None:
        if call.response.status != 200:
            await relay_response(self._context, call)
        elif await call.response.is_stream():
            await self._relay_stream(call)
        else:
            await self._relay_whole(call)

    async def _relay_whole(self, call: UpstreamCall) -> None:
        trace = self._context.trace
        await call.response.read()
        await relay_response(self._context, call)
        self.is_complete = True
        if not isinstance(body := call.response.json(), dict):
            trace.status = Status.BROKEN
            return
        self.body = body
        try:
            call.record.usage = self._wire.usage_in(body)
        except Exception as error:
            trace.own_fault("the reply's usage could not be read", error)

    async def _relay_stream(self, call: UpstreamCall) -> None:
        try:
            reader = StreamReader(call, self._wire)
        except Undecodable:
            await relay_response(self._context, call)
            return
        try:
            await self._pass_on(call, reader)
        finally:
            self.body = reader.body()
            self.is_complete = self.is_complete or reader.collector.closed
            if reader.fault:
                self._context.trace.own_fault("the reply could not be read, and went as it came", reader.fault)

    async def _pass_on(self, call: UpstreamCall, reader: StreamReader) -> None:
        client = self._context.client
        await client.start(200, for_client(call.response, b"content-length"))
        client.takes_error_event = not reader.is_encoded
        # Whole frames only, so that an error event can follow wherever the upstream breaks off.
        try:
            async for chunk in call.response.chunks:
                events = reader.events(chunk)
                await client.write(chunk if reader.is_encoded else frames_of(events))
        except HttpError:
            if not reader.collector.closed:
                raise
        rest = frames_of(reader.last_events())
        reader.require_end()
        self.is_complete = not reader.fault
        if reader.collector.error:
            self._context.trace.status = Status.UPSTREAM_ERROR
        await client.end(b"" if reader.is_encoded else rest)
