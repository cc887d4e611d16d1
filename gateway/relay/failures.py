"""Tell a client that its request has failed, and put the cause in the trace."""

from gateway.engine.trace import Trace
from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.logs import log
from gateway.relay.ends import ClientEnd
from gateway.wire import sse
from gateway.wire.base import Wire
from gateway.wire.jsonio import dumps

_JSON = [(b"content-type", b"application/json")]


def trace_failure(trace: Trace, error: Exception) -> HttpError:
    """Gives the error that the client should get."""
    if not isinstance(error, HttpError):
        trace.status = Status.FAILED
        trace.own_fault("the gateway failed", error)
        return HttpError(500, "gateway_error", f"The gateway failed on {trace.id}.")
    if not trace.calls:
        trace.status = Status.REFUSED
    elif error.code == "upstream_error":
        trace.status = Status.UPSTREAM_ERROR
    else:
        trace.status = Status.BROKEN
    trace.reasons.append(error.code.replace("_", " "))
    log.warning("request_failed", request=trace.id, caller=trace.caller, status=error.status, cause=error.code)
    return error


async def answer_error(client: ClientEnd, wire: Wire, error: HttpError) -> None:
    """A response that has begun and cannot carry an error is left unfinished, which closes the connection."""
    if not client.status:
        headers = [(name.encode(), value.encode()) for name, value in error.headers.items()]
        await client.reply(error.status, _JSON + headers, dumps(wire.error_body(error)))
    elif client.takes_error_event and not client.finished:
        await client.end(sse.frame(wire.error_event(error)))
