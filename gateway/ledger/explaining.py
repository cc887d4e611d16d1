"""One request in words: what was done and why, and what it cost."""

from cortex.routing.route import Decision
from cortex.spending.causes import Cause
from gateway.ledger.rows import FoldedRounds, LedgerRow, UpstreamRound, causes_in
from gateway.ledger.wording import SAVED, UNKNOWN, cause_words, count, dollars, local_time, percent

Facts = dict[str, list[str]]
"""Lines by their label."""

_CAUSES_SHOWN = 5
_DECISIONS: dict[str, str] = {
    Decision.PASS: "the history goes as the client sent it",
    Decision.CARRY: "earlier decisions stand, and nothing new is folded",
    Decision.FOLD: "old rounds go to the archive",
    Decision.TRIM: "old thinking is left out, or a result is shortened",
    Decision.SELECT: "the chat is cut to what its question needs",
    Decision.THINK: "a program of steps is added",
    Decision.REFUSE: "it cannot be cut to fit, so it goes as it came",
    Decision.FALLBACK: "the client's own history goes after all",
    Decision.RENEW: "the gateway's own request, to keep the cache alive",
}


def _joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def round_words(round_: UpstreamRound) -> str:
    status = f"HTTP {round_.http_status}" if round_.http_status else "no answer"
    words = f"{round_.purpose}: {status} in {round_.ms:,.0f} ms"
    if not (usage := round_.usage):
        return f"{words}, about {round_.estimated_tokens:,} tokens in"
    cached = "cache not reported" if usage.cache_read is None else f"{usage.cache_read:,} cached"
    return _joined(
        f"{words}, {usage.input:,} tokens in ({cached}), {usage.output:,} out",
        usage.service_tier and f"tier {usage.service_tier}",
        usage.speed and f"speed {usage.speed}",
    )


def rounds_words(first: int, last: int) -> str:
    return f"round {first}" if first == last else f"rounds {first} to {last}"


def packet_words(packet: FoldedRounds) -> str:
    return f"{rounds_words(packet.first, packet.last)}, into a packet of about {packet.tokens:,} tokens"


def row_saving(row: LedgerRow) -> float | None:
    return 1 - row.bill_with / row.bill_without if row.bill_without and not row.made_to_fit else None


def miss_words(row: LedgerRow) -> str:
    misses = [cause_words(it.cause, it.name) for it in row.detail.causes if it.cause is Cause.CACHE_MISS]
    return _joined(*misses)


def _request(row: LedgerRow) -> Facts:
    model = row.requested_model
    if row.resolved_model not in ("", row.requested_model):
        model += f", answered by {row.resolved_model}"
    return {
        "Time": [local_time(row.time)],
        "Client": [_joined(row.client, row.session and f"session {row.session}")],
        "Project": [row.project],
        "Request": [_joined(row.format, "streamed" if row.streamed else "", row.mode, row.upstream)],
        "Model": [model],
        "Outcome": [f"{row.status.replace('_', ' ')}, HTTP {row.http_status or UNKNOWN}"],
        "Latency": [f"{row.latency_ms:,.0f} ms, of which the gateway added {row.added_ms:,.1f} before sending"],
    }


def _decision(row: LedgerRow) -> str:
    if row.mode == "observe":
        return f"{row.decision} (observed only: nothing was changed)"
    return f"{row.decision}: {_DECISIONS[row.decision]}" if row.decision in _DECISIONS else row.decision


def _work(row: LedgerRow) -> Facts:
    detail = row.detail
    return {
        "Decision": [_decision(row) if row.format else ""],
        "Why": detail.reasons,
        "Warnings": detail.warnings,
        "Recalled": detail.recalled,
        "Verdict": [row.verdict if row.format else ""],
        "Defects": detail.defects,
        "Repair": [detail.repair],
        "Rounds": list(map(round_words, detail.rounds)),
    }


def _comparison(row: LedgerRow) -> Facts:
    if row.made_to_fit:
        return {"Made to fit": ["as it came it was too long for the model, so no saving is counted"]}
    if not row.bill_without:
        return {}
    with_note, without_note = (" (estimate)", "") if row.mode == "observe" else ("", " (estimate)")

    def sides(with_gateway: str, without: str) -> list[str]:
        return [f"{with_gateway} with the gateway{with_note}, {without} without{without_note}"]

    facts = {"Input tokens": sides(f"{row.tokens_with:,}", f"{row.tokens_without:,}")}
    if price := row.usd_per_token:
        facts["Input bill"] = sides(dollars(row.bill_with * price), dollars(row.bill_without * price))
    else:
        facts["Input bill"] = sides(f"{row.bill_with:,.0f}", f"{row.bill_without:,.0f}")
    if row.bill_with <= row.bill_without:
        facts[SAVED[row.mode]] = [f"{percent(row_saving(row))} of the input bill"]
    else:
        more = row.bill_with - row.bill_without
        facts["Extra"] = [dollars(more * price) if price else f"as much as {count(more, 'uncached token')}"]
        if row.decision == Decision.FOLD:
            facts["Extra"].append("a fold rewrites the cache once, so that later requests cost less")
    return facts


def _cost(row: LedgerRow) -> Facts:
    shares = sorted(causes_in(row), key=lambda share: -share.bill)
    if not shares:
        return {}
    whole = sum(share.bill for share in shares)
    return {
        "Cost": ["no price is known for this model at this rate" if row.cost is None else dollars(row.cost)],
        "Spent on": [f"{it.bill / whole:4.0%}  {cause_words(it.cause, it.name)}" for it in shares[:_CAUSES_SHOWN]],
        "Note": ["the provider left out a count, so both sides are estimates" if row.estimated else ""],
    }


def _prompt(row: LedgerRow) -> Facts:
    seen, budget = row.detail.features, row.detail.budget
    facts: Facts = {}
    if seen:
        size = f"about {seen['own_tokens'] * seen['token_ratio']:,.0f} tokens"
        window = f"window {row.window_tokens:,}" if row.window_tokens else "window unknown"
        prices = (
            f"a read costs {seen['cache_read_price']:g} and a write {seen['cache_write_price']:g} of the input price"
        )
        facts["Prompt"] = [_joined(count(seen["rounds"], "round"), count(seen["tools"], "tool"), size, window)]
        facts["Cache"] = [f"{'expired' if seen['cache_cold'] else 'taken to be alive'}; {prices}"]
    if budget:
        facts["Budget"] = [_joined(*[f"{value:,} {name}" for name, value in budget.items()]) + " for hidden rounds"]
    return facts


def explain(row: LedgerRow) -> Facts:
    """A label with nothing to say is left out."""
    facts = _request(row) | _work(row) | _comparison(row) | _cost(row) | _prompt(row)
    return {label: lines for label, lines in facts.items() if any(lines)}
