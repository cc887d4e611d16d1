"""What each mode does with a request in a known wire format."""

import asyncio
from contextlib import suppress

from cortex.check.contract import Contract
from cortex.check.live import check_reply
from cortex.check.verdict import Verdict
from cortex.folding.fold import prepare
from cortex.model.prompt import Reply
from cortex.routing.router import Decision, Recall, RequestKind, Route
from gateway.errors import HttpError
from gateway.proxy.client import ClientLeft
from gateway.proxy.dialogue import Dialogue
from gateway.proxy.exchange import Exchange
from gateway.proxy.headers import BOOKED_HEADER
from gateway.proxy.passive import Tap
from gateway.proxy.planner import Planner
from gateway.proxy.reading import is_stream
from gateway.proxy.recording import record
from gateway.proxy.visit import Visit
from gateway.storage.snapshots import Snapshot
from gateway.upstream.catalog import SMALL_PROMPT_TOKENS
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json
from gateway.wire.request import Request
from gateway.wire.shapes import Malformed


async def relay(visit: Visit) -> None:
    await visit.relay(await visit.send())


def _reply_in(wire: Wire, body: Json | None) -> Reply | None:
    with suppress(Malformed):
        return wire.read_reply(body) if body else None
    return None


async def observe(visit: Visit, wire: Wire) -> None:
    """Relay first, and weigh the request once the client has its reply."""
    budget, contract, tap = visit.budget(), visit.contract(), Tap(visit, wire)
    # Only a pin or a possible bomb is worth reading the body for before it is sent.
    if visit.upstream.model or visit.client.header(b"content-encoding"):
        await visit.read_request(wire)

    async def pass_through() -> None:
        await tap.relay(await visit.send())

    async def weigh() -> None:
        booked_in = [name for leg in visit.legs for name in leg.response.headers.get_list(BOOKED_HEADER.decode())]
        if visit.services.ledger_mark.decode() in booked_in:
            visit.row.format = ""
            visit.row.detail.reasons.append("a gateway behind this one books the request in the same ledger")
            return
        with suppress(HttpError):
            if request := await visit.read_request(wire):
                await _weigh(visit, request, _reply_in(wire, tap.body), tap.complete, budget, contract)

    visit.afterwards = weigh
    try:
        await visit.client.while_present(pass_through())
    except ClientLeft:
        if not tap.complete:  # Codex hangs up as soon as it has the last event.
            raise


async def _weigh(
    visit: Visit, request: Request, reply: Reply | None, complete: bool, budget: int | None, contract: Contract | None
) -> None:
    services, prompt, row = visit.services, request.prompt, visit.row
    facts = services.catalog.facts(visit.upstream, prompt.model, row.caller, visit.headers)
    if prompt.tokens > SMALL_PROMPT_TOKENS:
        await facts.refresh(visit.upstream, visit.probe_headers(), may_load=False)
    situation = facts.situation(visit.settings, budget, family=prompt.conversation.family())

    def shadow() -> None:
        route = Planner(visit, services.shadow_states, request.wire, prompt).plan(situation)
        row.detail.reasons += route.reasons
        if reply and complete and (visit.settings.check or contract):
            checked = check_reply(prompt, reply, contract, ())
            row.verdict, row.defects = Verdict.FAILED if checked.defects else checked.verdict, len(checked.defects)
            row.detail.defects = [defect.kind for defect in checked.defects]
        for round_ in row.detail.rounds:
            round_.estimated_tokens = route.own.tokens
        record(visit, facts, prompt, situation, route, reply or Reply(()))

    if prompt.conversation.rounds or prompt.tokens > SMALL_PROMPT_TOKENS:
        await asyncio.get_running_loop().run_in_executor(services.shadow_thread, shadow)
    else:
        shadow()


async def intervene(visit: Visit, wire: Wire) -> None:
    contract = visit.contract()
    if (request := await visit.read_request(wire)) is None:
        return await relay(visit)
    if refusal := wire.declines(request.prompt.options):
        raise refusal
    exchange, prompt = Exchange(visit, request), request.prompt
    await exchange.plan()
    answered: Route | None = None
    dialogue: Dialogue | None = None
    tap = Tap(visit, wire)

    async def account() -> None:
        reply = dialogue.reply if dialogue else _reply_in(wire, tap.body) or Reply(())
        visit.row.decision = exchange.route.decision
        route = answered or exchange.route
        visit.row.conversation = visit.row.conversation or exchange.planner.id_with(reply.parts)
        record(visit, exchange.facts, prompt, exchange.situation, route, reply)
        is_agent = route.recall is Recall.TOOL or (route.draft and route.draft.textual)
        if is_agent and route.draft:
            prepare(route.draft)
        if is_agent and reply.parts and not prompt.options.held_on_server and route.decision is not Decision.FALLBACK:
            row = visit.row
            visit.services.snapshots.add(
                Snapshot(row.caller, row.conversation, row.requested_model, prompt.conversation, reply.parts)
            )

    visit.afterwards = account
    leg = await exchange.open()
    answered = exchange.route
    has_work = answered.recall is not Recall.NONE or visit.settings.check or contract or exchange.planner.has_deferred
    if not has_work or leg.response.status_code != 200 or prompt.options.several_replies or prompt.options.background:
        return await tap.relay(leg)
    dialogue = Dialogue(exchange, contract, await is_stream(leg))
    return await dialogue.run(leg)


async def replay_view(visit: Visit, wire: Wire) -> None:
    """For counting tokens and for compaction: the conversation's present view. No state changes."""
    if (request := await visit.read_request(wire)) is None:
        return await relay(visit)
    exchange = Exchange(visit, request, RequestKind.SIDE if b"/compact" in visit.target else RequestKind.COUNT)
    await exchange.plan()
    return await visit.relay(await exchange.open())
