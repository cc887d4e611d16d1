"""A conversation between two requests, and whether its cache is worth renewing. The proxy keeps the clock."""

from dataclasses import dataclass

from cortex.caching.renewal import Balance, Renewable, renewals_to_make
from cortex.model.prompt import Usage
from cortex.routing.pause import what_to_renew
from gateway.engine.engine import Engine
from gateway.engine.labels import label
from gateway.engine.senders import Sender, sender_of
from gateway.engine.trace import Renewal, Trace
from gateway.ledger.rollups import conversations
from gateway.ledger.rows import Purpose, Status
from gateway.settings import Settings
from gateway.storage.states import States
from gateway.upstream.prices import Tariff


@dataclass(frozen=True, slots=True)
class Pause:
    """It holds no content."""

    caller: str
    conversation: str
    upstream: str
    mode: str
    format: str
    tariff: Tariff
    renewable: Renewable
    sender: Sender
    began: float
    """When the client had its reply. A later use of the conversation ends the pause."""


def pause_after(trace: Trace, settings: Settings, now: float) -> Pause | None:
    prompt, model, route = trace.prompt, trace.model, trace.route
    if not (prompt and model and route) or trace.status is not Status.OK or trace.format != "messages":
        return None
    usage = next((call.usage for call in trace.calls if call.http_status == 200), None)
    cached_tokens = (usage.cache_read or 0) + usage.cache_write if usage else 0
    if trace.mode == "observe":
        cached_tokens = round(cached_tokens * route.size.tokens / route.own.tokens)
    renewable = what_to_renew(prompt, route, model, settings, trace.reply.parts, cached_tokens)
    if renewable is None:
        return None
    return Pause(
        caller=trace.caller,
        conversation=trace.conversation,
        upstream=trace.upstream,
        mode=trace.mode,
        format=trace.format,
        tariff=Tariff(model, label(prompt.model), label(trace.reply.model)),
        renewable=renewable,
        sender=sender_of(trace.header, prompt),
        began=now,
    )


def _states(engine: Engine, pause: Pause) -> States:
    return engine.observed_states if pause.mode == "observe" else engine.states


def is_over(engine: Engine, pause: Pause) -> bool:
    """Whether any worker has had a later request. So of several workers, only the one with the latest renews."""
    return _states(engine, pause).last_use(pause.caller, pause.conversation) > pause.began


def renewals_for(engine: Engine, pause: Pause, settings: Settings) -> int:
    """By what the ledger says that the conversation has cost and saved so far."""
    engine.ledger.flush()
    found = conversations(engine.databases.ledger, pause.caller, last=2, conversation=pause.conversation)
    totals = next((it.totals for it in found if it.mode == pause.mode), None)
    balance = Balance(totals.bill_with, totals.bill_without) if totals else Balance()
    return renewals_to_make(pause.renewable, pause.tariff.model.prices, balance, settings)


def begin_renewal(pause: Pause, now: float) -> Trace:
    trace = Trace(
        now,
        caller=pause.caller,
        upstream=pause.upstream,
        mode=pause.mode,
        format=pause.format,
        conversation=pause.conversation,
        renewal=Renewal(pause.tariff, pause.renewable.tokens, pause.sender),
    )
    if pause.mode == "observe":
        trace.reasons.append("intervene mode would have renewed the cache; nothing was sent")
    else:
        trace.reasons.append("the cache was about to expire, and was renewed")
        trace.add_call(Purpose.RENEWAL, pause.renewable.tokens)
    if pause.renewable.only_head:
        trace.reasons.append("only the tools and the system text, since the history is due for a fold")
    return trace


def has_hit(pause: Pause, usage: Usage | None) -> bool:
    return usage is not None and 2 * (usage.cache_read or 0) > pause.renewable.tokens


def note_renewed(engine: Engine, pause: Pause, when: float) -> None:
    _states(engine, pause).note_renewed(pause.caller, pause.conversation, when, pause.renewable.only_head)
