"""Turn a finished trace into the ledger's row. Nothing else writes a row."""

from cortex.caching.counterfactual import Head
from cortex.model.conversation import part_tokens
from cortex.model.prompt import Prompt
from cortex.routing.route import Decision, ModelContext, Route
from gateway.engine.labels import label
from gateway.engine.senders import sender_of
from gateway.engine.trace import Trace
from gateway.ledger.figures import add_figures, add_renewal_figures
from gateway.ledger.rows import Detail, FoldedRounds, LedgerRow, Status
from gateway.settings import Settings


def _features(prompt: Prompt, model: ModelContext, route: Route) -> dict[str, object]:
    return {
        "rounds": len(prompt.conversation.rounds),
        "tools": len(prompt.tools),
        "own_tokens": route.own.tokens,
        "view_tokens": route.size.tokens,
        "token_ratio": round(model.ratio, 3),
        "cache_read_price": round(model.prices.read, 4),
        "cache_write_price": round(model.prices.write, 4),
        "cache_cold": route.cold,
        "binds_thinking": model.profile.binds_thinking,
        "recall": route.recall,
    }


def _add_route(row: LedgerRow, trace: Trace, prompt: Prompt, model: ModelContext, route: Route) -> None:
    row.decision = Decision.FALLBACK if trace.fell_back else route.decision
    row.window_tokens = model.window
    row.refetches = route.refetches
    row.detail.features = _features(prompt, model, route)
    row.detail.packets = [
        FoldedRounds(packet.start + 1, packet.end, packet.tokens, packet.pointers) for packet in route.revision.packets
    ]
    is_counted = any(call.usage for call in trace.calls)
    estimated_output = 0 if is_counted else sum(map(part_tokens, trace.reply.parts))
    add_figures(
        row, route, model, estimated_output, not trace.prompt_was_cut, Head(prompt.head_tokens, trace.head_was_warm)
    )


def ledger_row(trace: Trace, settings: Settings) -> LedgerRow:
    """The row holds counts, names and reasons, and no content."""
    detail = Detail(
        reasons=trace.reasons,
        rounds=trace.calls,
        recalled=trace.recalled,
        defects=trace.defects,
        repair=trace.repair,
        warnings=trace.warnings,
    )
    sender = trace.renewal.sender if trace.renewal else sender_of(trace.header, trace.prompt)
    row = LedgerRow(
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
        detail=detail,
    )
    if trace.format and trace.prompt and trace.model and trace.route:
        detail.budget = {
            "rounds": settings.extra_rounds,
            "tokens": settings.extra_tokens,
            "seconds": settings.extra_time,
        }
        _add_route(row, trace, trace.prompt, trace.model, trace.route)
    if trace.renewal:
        row.decision, row.requested_model = Decision.RENEW, trace.renewal.model
        add_renewal_figures(row, trace.renewal.prices, trace.renewal.cached_tokens)
    if trace.has_own_fault:
        row.status = Status.FAILED
    return row
