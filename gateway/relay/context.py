"""One admitted request: its data, and the calls that it makes upstream."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from gateway.engine.engine import Engine
from gateway.engine.trace import Trace, milliseconds_since
from gateway.ledger.rows import Purpose, UpstreamRound
from gateway.relay.ends import ClientEnd, UpstreamEnd
from gateway.relay.headers import without
from gateway.settings import Settings
from gateway.upstream.response import Headers, Response


@dataclass(slots=True)
class UpstreamCall:
    response: Response
    record: UpstreamRound
    """Its line in the trace."""
    began: float
    body: bytes
    """Of the request."""

    async def close(self) -> None:
        self.record.ms = self.record.ms or milliseconds_since(self.began)
        await self.response.close()


@dataclass(slots=True)
class RequestContext:
    engine: Engine
    settings: Settings
    home: Path | None
    trace: Trace
    client: ClientEnd
    upstream: UpstreamEnd
    headers: Headers
    """As they go upstream."""
    body: bytes
    calls: list[UpstreamCall] = field(default_factory=list)

    async def send(self, body: bytes | None = None, record: UpstreamRound | None = None) -> UpstreamCall:
        """Without a body, the client's own bytes go."""
        record = record or self.trace.add_call(Purpose.ANSWER)
        headers = self.headers
        if body is not None:
            headers = without(headers, b"content-encoding", b"content-digest")
        if record.purpose is not Purpose.ANSWER:  # Under the same key, a provider would repeat its first answer.
            headers = without(headers, b"idempotency-key")
        began = time.perf_counter()
        response = await self.upstream.send(headers, body or self.body)
        record.http_status = response.status
        self.calls.append(UpstreamCall(response, record, began, body or self.body))
        return self.calls[-1]

    async def close_calls(self) -> None:
        for call in self.calls:
            await call.close()
