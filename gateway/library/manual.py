"""A turn over plain dicts, for a loop that sends its own requests."""

import time
from collections.abc import Callable
from typing import Any

from gateway.engine.context import TurnContext
from gateway.engine.engine import Engine
from gateway.engine.steps import Answered, Fail, Finish, Outcome, Rejected, Send
from gateway.engine.trace import Trace, milliseconds_since
from gateway.engine.turn import Turn
from gateway.errors import InputError
from gateway.ledger.rows import Status
from gateway.relay.rejections import rejection_under_200
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER
from gateway.wire import WIRES
from gateway.wire.jsonio import Json, dumps, loads
from gateway.wire.request import Request
from gateway.wire.shapes import Malformed


def _read(request: Json, format_name: str) -> Request:
    if format_name not in WIRES:
        raise InputError(f"the format is one of {', '.join(WIRES)}, not {format_name!r}")
    try:
        parsed = Request(WIRES[format_name], dumps(request))
    except (Malformed, TypeError) as error:
        raise InputError(f"this is not a {format_name} request made of plain dicts: {error}") from error
    if parsed.stream:
        raise InputError("a hand-written loop takes whole replies; to stream, wrap the SDK's client")
    return parsed


class ManualTurn:
    """Send `request`, and give the outcome to `take` or `take_error`, until `request` is None."""

    def __init__(self, engine: Engine, settings: Settings, request: Json, format_name: str) -> None:
        if settings.mode != "intervene":
            raise InputError("a hand-written loop always intervenes; to observe, wrap the SDK's client")
        parsed = _read(request, format_name)
        self.request: Json | None = None
        """What to send next."""
        self.reply: Json | None = None
        """For your history, once the turn is over."""
        self._engine = engine
        self._settings = settings
        self._own_request = request
        self._first_reply: Json | None = None
        self._sent_at = 0.0
        self._trace = Trace(time.time(), caller=HOME_CALLER, mode=settings.mode, format=format_name)
        facts = engine.catalog.facts("", parsed.prompt.model, HOME_CALLER, [])
        self._turn = Turn(TurnContext(parsed, self._trace, settings, facts, engine.states))
        self._follow(self._turn.start())

    def take(self, reply: Json) -> None:
        """Give the turn the model's reply to `request`. An error in it that cannot be cured becomes `reply`."""
        wire = self._turn.context.wire
        if rejection := rejection_under_200(wire, reply):
            self._take(rejection)
            if self.request is None and self.reply is None:
                self.reply = reply
            return
        try:
            wire.read_reply(reply)
        except Malformed as error:
            raise InputError(f"this is not a {wire.name} reply made of plain dicts: {error}") from error
        if self._first_reply is None:
            self._first_reply = reply
        self._take(Answered(reply))

    def take_error(self, status: int, body: str | bytes | Json) -> None:
        """Give the turn an HTTP error. If `request` and `reply` are both None afterwards, the error stands."""
        if isinstance(body, dict):
            body = dumps(body)
        self._take(Rejected(status, body if isinstance(body, str) else body.decode(errors="replace")))

    def abandon(self) -> None:
        """End a turn whose request got no answer, so that the ledger has what it has cost."""
        if self.request is not None:
            self._end(Status.BROKEN, 0)

    def _take(self, outcome: Outcome) -> None:
        if self.request is None:
            raise InputError("this turn is over; begin another")
        self._trace.calls[-1].ms = milliseconds_since(self._sent_at)
        self._follow(self._turn.take(outcome))

    def _follow(self, step: Send | Finish | Fail) -> None:
        match step:
            case Send():
                self.request = self._own_request if step.body is None else loads(step.body)
                self._sent_at = time.perf_counter()
            case Finish():
                self.reply = step.body or self._first_reply
                self._end(Status.OK, 200)
            case Fail():
                self._end(Status.UPSTREAM_ERROR, step.rejection.status)

    def _end(self, status: Status, http_status: int) -> None:
        self.request = None
        self._trace.status = status
        self._trace.end(http_status)
        reply = self._turn.context.wire.read_reply(self.reply) if self.reply else None
        self._engine.close_turn(self._turn, reply)
        self._engine.record(self._trace, self._settings)


def complete(turn: ManualTurn, send: Callable[[Json], Json]) -> Json:
    """An error of `send` that has an HTTP `response`, as those of the SDKs, httpx and requests do, may be cured."""
    try:
        while turn.request is not None:
            try:
                reply = send(turn.request)
            except Exception as error:
                response: Any = getattr(error, "response", None)
                if not hasattr(response, "status_code"):
                    raise
                turn.take_error(response.status_code, response.text)
                if turn.request is None and turn.reply is None:
                    raise
            else:
                turn.take(reply)
    finally:
        turn.abandon()
    assert turn.reply is not None
    return turn.reply
