"""Turn a finished trace into the ledger's row. Nothing else writes a row."""

from collections.abc import Sequence
from dataclasses import replace

from cortex.caching.counterfactual import Head
from cortex.caching.lifetime import lifetime_of, priced_for
from cortex.model.accounts import Charge
from cortex.model.conversation import part_tokens
from cortex.model.plan import Plan
from cortex.model.prompt import Prompt
from cortex.routing.route import Decision, ModelContext, Route
from cortex.spending.causes import Billed, Cached
from cortex.spending.outline import outline_of, short_hash
from gateway.engine.labels import label
from gateway.engine.senders import sender_of
from gateway.engine.trace import Renewal, Trace
from gateway.ledger.figures import Routed, add_figures, add_renewal_figures
from gateway.ledger.misses import UnwrittenRow
from gateway.ledger.rows import Carried, Detail, FoldedRounds, LedgerRow, Status
from gateway.settings import Settings
from gateway.upstream.prices import Tariff


def _features(prompt: Prompt, model: ModelContext, route: Route) -> dict[str, object]:
    return {
        "rounds": len(prompt.conversation.rounds),
        "tools": len(prompt.tools),
        "own_tokens": route.own.tokens,
        "view_tokens": route.size.tokens,
        "token_ratio": round(model.ratio, 3),
        "cache_read_price": round(model.prices.read, 4),
        "cache_write_price": round(priced_for(model.prices, lifetime_of(prompt, model.profile)).write, 4),
        "cache_cold": route.cold,
        "binds_thinking": model.profile.binds_thinking,
        "recall": route.recall,
    }


def _carried(plan: Plan) -> Carried:
    working_set = short_hash(plan.working_set) if plan.working_set else ""
    return Carried([short_hash(packet.text) for packet in plan.packets], working_set)


def _billed(row: LedgerRow, trace: Trace, prompt: Prompt, routed: Routed, charges: Sequence[Charge]) -> Billed:
    """What really went upstream, which in observe mode is the client's own prompt."""
    route = routed.route
    is_own_history = row.mode == "observe" or trace.fell_back
    if is_own_history:
        outline = outline_of(prompt, trace.reply.calls)
    else:
        plan = route.draft.plan if route.draft else None
        outline = outline_of(prompt, trace.reply.calls, plan, route.size.tokens)
        row.detail.carried = _carried(plan) if plan and plan.packets else None
    history = {label(tool): tokens for tool, tokens in outline.history.items()}
    was_rewritten = not is_own_history and route.size.fresh > route.own.fresh and bool(route.revision)
    markers = (message.markers for message in reversed(prompt.conversation.messages))
    lacks_markers = routed.model.profile.cache_expires and not any(markers)
    return Billed(replace(outline, history=history), charges, was_rewritten, lacks_markers)


def _add_route(row: LedgerRow, trace: Trace, prompt: Prompt, model: ModelContext, route: Route) -> Billed | None:
    row.decision = Decision.FALLBACK if trace.fell_back else route.decision
    row.window_tokens = model.window
    row.refetches = route.refetches
    row.detail.features = _features(prompt, model, route)
    row.detail.packets = [
        FoldedRounds(packet.start + 1, packet.end, packet.tokens, packet.pointers) for packet in route.revision.packets
    ]
    is_counted = any(call.usage for call in trace.calls)
    routed = Routed(
        route,
        model,
        Head(prompt.head_tokens, trace.head_was_warm),
        estimated_output=0 if is_counted else sum(map(part_tokens, trace.reply.parts)),
        is_comparable=not trace.prompt_was_cut,
        would_recall=trace.would_recall,
    )
    charges = add_figures(row, routed, Tariff(model, row.requested_model, row.resolved_model, row.time).charge)
    if not charges:
        return None
    billed = _billed(row, trace, prompt, routed, charges)
    lifetime = lifetime_of(prompt, model.profile)
    row.detail.cached = Cached(billed.outline.fingerprint, charges[0].usage.input, lifetime.seconds)
    return billed


def _add_renewal(row: LedgerRow, renewal: Renewal) -> None:
    row.decision = Decision.RENEW
    row.requested_model, row.resolved_model = renewal.tariff.asked_for, renewal.tariff.answered_by
    add_renewal_figures(row, renewal.cached_tokens, renewal.tariff.charge)


def _without_figures(trace: Trace) -> LedgerRow:
    sender = trace.renewal.sender if trace.renewal else sender_of(trace.header, trace.prompt)
    return LedgerRow(
        id=trace.id,
        time=trace.time,
        caller=trace.caller,
        conversation=trace.conversation,
        upstream=trace.upstream,
        format=trace.format,
        mode=trace.mode,
        requested_model=label(trace.prompt.model) if trace.prompt else "",
        resolved_model=label(trace.reply.model),
        streamed=int(trace.streamed),
        verdict=trace.verdict,
        status=trace.status,
        http_status=trace.http_status,
        latency_ms=trace.latency_ms,
        added_ms=trace.added_ms,
        recalls=trace.recalls,
        defects=len(trace.defects),
        repairs=int(trace.repair in ("mended", "re-asked")),
        client=sender.client,
        project=sender.project,
        folder_key=sender.folder_key,
        session=sender.session,
        detail=Detail(
            reasons=trace.reasons,
            rounds=trace.calls,
            recalled=trace.recalled,
            defects=trace.defects,
            repair=trace.repair,
            warnings=trace.warnings,
        ),
    )


def ledger_row(trace: Trace, settings: Settings) -> UnwrittenRow:
    """The row holds counts, names, hashes and reasons, and no content. Its causes are added as it is written."""
    row, billed = _without_figures(trace), None
    if trace.format and trace.prompt and trace.model and trace.route:
        row.detail.budget = {
            "rounds": settings.extra_rounds,
            "tokens": settings.extra_tokens,
            "seconds": settings.extra_time,
        }
        billed = _add_route(row, trace, trace.prompt, trace.model, trace.route)
    if trace.renewal:
        _add_renewal(row, trace.renewal)
    if trace.has_own_fault:
        row.status = Status.FAILED
    return UnwrittenRow(row, billed)
