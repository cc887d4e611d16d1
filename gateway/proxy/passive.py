"""Relay a reply byte for byte, reading a copy on the side."""

from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.proxy.headers import for_client
from gateway.proxy.reading import StreamReader, is_stream, note_usage
from gateway.proxy.visit import Leg, Visit
from gateway.upstream.bodies import json_of, read_body
from gateway.wire.base import Wire
from gateway.wire.codings import Undecodable
from gateway.wire.jsonio import Json


class Tap:
    """`body` holds what was relayed, also if the client left or the upstream broke off."""

    def __init__(self, visit: Visit, wire: Wire) -> None:
        self._visit, self._wire = visit, wire
        self.body: Json | None = None
        self.complete = False

    async def relay(self, leg: Leg) -> None:
        visit, response = self._visit, leg.response
        if response.status_code != 200:
            return await visit.relay(leg)
        if not await is_stream(leg):
            data = await read_body(response)
            await visit.relay(leg, data)
            body = json_of(response, data)
            try:
                note_usage(leg, self._wire, body)
            except Exception as error:
                visit.fault("the reply's usage could not be read", error)
            self.body, self.complete = body if isinstance(body, dict) else None, True
            if self.body is None:
                visit.row.status = Status.BROKEN
            return None
        try:
            reader = StreamReader(leg, self._wire)
        except Undecodable:
            return await visit.relay(leg)
        try:
            return await self._relay_stream(leg, reader)
        finally:
            self.body, self.complete = reader.body(), self.complete or reader.collector.closed
            if reader.fault:
                visit.fault("the reply could not be read, and went as it came", reader.fault)

    async def _relay_stream(self, leg: Leg, reader: StreamReader) -> None:
        client = self._visit.client
        await client.start(200, for_client(leg.response, b"content-length"))
        client.takes_error_event = not reader.is_encoded
        # Whole frames only, so that an error event can follow wherever the upstream breaks off.
        try:
            async for chunk in reader.chunks:
                events = reader.events(chunk)
                await client.write(chunk if reader.is_encoded else b"".join([event[0] for event in events]))
        except HttpError:
            if not reader.collector.closed:
                raise
        rest = b"".join([event[0] for event in reader.last_events()])
        reader.require_end()
        self.complete = not reader.fault
        if reader.collector.error:
            self._visit.row.status = Status.UPSTREAM_ERROR
        await client.end(b"" if reader.is_encoded else rest)
