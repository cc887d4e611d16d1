"""What each mode does with a request: `serve` answers the client, and `close` accounts once it no longer waits."""

from contextlib import suppress

from cortex.routing.route import RequestKind
from gateway.engine.context import TurnContext
from gateway.engine.observing import observe
from gateway.engine.steps import Answered, Fail, Lane, Outcome, Rejected, Send, Slow, Step
from gateway.engine.turn import Turn
from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.relay.context import RequestContext, UpstreamCall
from gateway.relay.delivery import Delivery, StreamDelivery, WholeDelivery
from gateway.relay.headers import without
from gateway.relay.incoming import read_budget, read_contract, read_request
from gateway.relay.passive import Tap, relay_response
from gateway.relay.reading import rewriting
from gateway.relay.rejections import rejection_in
from gateway.relay.routes import HistoryRoute
from gateway.upstream.catalog import SMALL_PROMPT_TOKENS, ModelFacts
from gateway.wire.base import Wire
from gateway.wire.request import Request


async def _facts_for(context: RequestContext, request: Request, may_load: bool) -> ModelFacts:
    upstream, prompt = context.upstream, request.prompt
    facts = context.engine.catalog.facts(upstream.url, prompt.model, context.trace.caller, context.headers)
    if prompt.tokens > SMALL_PROMPT_TOKENS:
        await upstream.discover(facts, context.headers, may_load)
    return facts


class Exchange:
    """Relays a request and its response unread."""

    def __init__(self, context: RequestContext) -> None:
        self.context = context

    def client_left(self) -> None:
        self.context.trace.status = Status.CANCELLED

    async def serve(self) -> None:
        await relay_response(self.context, await self.context.send())

    async def close(self) -> None:
        """Complete the trace, however the request has ended."""
        try:
            await self._account()
        except Exception as error:
            self.context.trace.own_fault("the request could not be accounted for", error)

    async def _account(self) -> None:
        await self.context.close_calls()


class Observed(Exchange):
    """Relays first, and weighs the request once the client has its reply."""

    def __init__(self, context: RequestContext, wire: Wire) -> None:
        super().__init__(context)
        context.trace.format = wire.name
        self._wire = wire
        self._budget, self._contract = read_budget(context.client), read_contract(context)
        self._tap = Tap(context, wire)
        self._request: Request | None = None
        self._is_read = False

    def client_left(self) -> None:
        if not self._tap.is_complete:  # Codex hangs up as soon as it has the last event.
            super().client_left()

    async def _read(self) -> Request | None:
        if not self._is_read:
            self._is_read = True
            self._request = await read_request(self.context, self._wire)
        return self._request

    async def serve(self) -> None:
        # Only a pin or a possible bomb is worth reading the body for before it is sent.
        if self.context.upstream.pinned_model or self.context.client.header(b"content-encoding"):
            await self._read()
        await self._tap.relay(await self.context.send())

    async def _account(self) -> None:
        await super()._account()
        with suppress(HttpError):
            if self.context.trace.format and (request := await self._read()):
                await self._weigh(request)

    async def _weigh(self, request: Request) -> None:
        context = self.context
        turn_context = TurnContext(
            request,
            context.trace,
            context.settings,
            await _facts_for(context, request, may_load=False),
            context.engine.observed_states,
            budget=self._budget,
            contract=self._contract,
        )

        def weigh() -> None:
            observe(turn_context, self._tap.reply(), self._tap.is_complete, context.engine.observed_misses)

        if request.prompt.conversation.rounds or request.prompt.tokens > SMALL_PROMPT_TOKENS:
            await context.upstream.run_slow(weigh, Lane.IN_ORDER)
        else:
            weigh()


class Intervened(Exchange):
    """Sends what the turn asks for, and brings the client its part of each reply."""

    def __init__(self, context: RequestContext, wire: Wire, kind: RequestKind = RequestKind.REPLY) -> None:
        super().__init__(context)
        if kind is RequestKind.REPLY:
            context.trace.format = wire.name
        self._wire = wire
        self._kind = kind
        self._turn: Turn | None = None
        self._delivery: Delivery | None = None
        self._tap = Tap(context, wire)
        self._rejected: dict[Rejected, UpstreamCall] = {}

    async def serve(self) -> None:
        context = self.context
        budget, contract = read_budget(context.client), read_contract(context)
        if (request := await read_request(context, self._wire)) is None:
            return await super().serve()
        is_reply = self._kind is RequestKind.REPLY
        if is_reply and (refusal := self._wire.declines(request.prompt.options)):
            raise refusal
        facts = await _facts_for(context, request, may_load=is_reply)
        states = context.engine.states
        self._turn = Turn(
            TurnContext(request, context.trace, context.settings, facts, states, self._kind, budget, contract)
        )
        context.headers = [*without(context.headers, b"accept-encoding"), (b"accept-encoding", b"identity")]
        return await self._drive(self._turn)

    async def _drive(self, turn: Turn) -> None:
        step = await self._advance(turn, None)
        while isinstance(step, Send):
            outcome = await (self._send_aside(step) if step.is_aside else self._send(turn, step))
            if outcome is None:
                return
            step = await self._advance(turn, outcome)
        if isinstance(step, Fail):
            await self._fail(step.rejection)
        elif self._delivery:
            await self._delivery.end(step.body)

    async def _advance(self, turn: Turn, outcome: Outcome | None) -> Step:
        with rewriting(self._wire):
            step = turn.advance(outcome)
            if isinstance(step, Slow):
                step = await self.context.upstream.run_slow(turn.resume, step.lane)
        if self._delivery:
            await self._delivery.show(turn.shown_rounds)
        return step

    async def _send(self, turn: Turn, step: Send) -> Outcome | None:
        """None: the reply was unreadable, and the client has got it."""
        call = await self.context.send(step.body, step.call)
        if rejection := await self._rejection(call):
            return rejection
        if self._kind is not RequestKind.REPLY:
            await relay_response(self.context, call)
            return Answered({})
        options = turn.context.prompt.options
        if options.several_replies or options.background:
            await self._tap.relay(call)
            return Answered({})
        if self._delivery is None:
            is_stream = await call.response.is_stream()
            self._delivery = (
                StreamDelivery(self.context, turn) if is_stream else WholeDelivery(self.context, self._wire)
            )
        return await self._delivery.receive(call)

    async def _send_aside(self, step: Send) -> Outcome:
        assert self._delivery, "only a reply that has been read is asked for again"
        try:
            call = await self.context.send(step.body, step.call)
            return await self._rejection(call) or Answered(await self._delivery.read_aside(call))
        except HttpError as error:
            return Rejected(error.status, str(error))

    async def _rejection(self, call: UpstreamCall) -> Rejected | None:
        """An error that is the whole response. One inside a stream is found by the delivery."""
        response = call.response
        if response.status == 200 and (self._kind is not RequestKind.REPLY or await response.is_stream()):
            return None
        await response.read()
        if rejection := rejection_in(self._wire, response):
            await call.close()
            call.record.usage = self._wire.usage_in(response.json())
            self._rejected[rejection] = call
        return rejection

    async def _fail(self, rejection: Rejected) -> None:
        call = self._rejected.get(rejection)
        if call is None:
            assert isinstance(self._delivery, StreamDelivery)
            await self._delivery.fail(rejection)
        elif self.context.client.status:  # The stream has begun, so the error must be one of its events.
            raise call.response.as_error()
        else:
            await relay_response(self.context, call)
        self.context.trace.status = Status.UPSTREAM_ERROR

    async def _account(self) -> None:
        if self._delivery:
            await self._delivery.close()
        await super()._account()
        if self._turn:
            self.context.engine.close_turn(self._turn, self._tap.reply())


def exchange_for(context: RequestContext, route: HistoryRoute) -> Exchange | None:
    """None where the mode has nothing to do on this route."""
    if context.trace.mode == "intervene":
        return Intervened(context, route.wire, route.kind)
    return Observed(context, route.wire) if route.kind is RequestKind.REPLY else None
