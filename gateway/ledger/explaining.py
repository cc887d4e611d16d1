"""One request in words: what was done and why, and what it cost."""

from typing import NamedTuple

from cortex.model.accounts import plausible_ratio
from cortex.routing.route import Decision
from cortex.spending.causes import Cause
from gateway.ledger.rows import FoldedRounds, LedgerRow, Status, UpstreamRound, causes_in
from gateway.ledger.wording import SAVED, UNKNOWN, cause_words, count, dollars, local_time, percent

Facts = dict[str, list[str]]
"""Lines by their label."""

_CAUSES_SHOWN = 5
_DECISIONS: dict[str, str] = {
    Decision.PASS: "the history went as the client sent it",
    Decision.CARRY: "earlier changes were kept, so that the cache holds, and nothing new was folded",
    Decision.FOLD: "old rounds went to the archive, and the model got a packet in their place",
    Decision.TRIM: "old thinking was left out, or a result was shortened",
    Decision.SELECT: "the chat was cut to what its question needs",
    Decision.THINK: "a program of steps was added",
    Decision.REFUSE: "it could not be cut to fit, so it went as it came",
    Decision.FALLBACK: "the client's own history was sent after all",
    Decision.RENEW: "the gateway's own request, to keep the cache alive",
}
_PLANS: dict[str, str] = {
    Decision.FOLD: "folded old rounds",
    Decision.CARRY: "kept its earlier changes",
    Decision.TRIM: "left out old thinking, or shortened a result",
    Decision.SELECT: "cut the chat to what its question needs",
    Decision.THINK: "added a program of steps",
}
_FAILURES = {
    Status.UPSTREAM_ERROR: "the upstream answered with an error",
    Status.BROKEN: "the upstream could not be reached, or its reply broke off",
    Status.REFUSED: "the gateway refused the request, and sent nothing upstream",
    Status.FAILED: "the gateway had a fault of its own",
}


class PromptSizes(NamedTuple):
    """In the provider's tokens, before any hidden round."""

    with_gateway: int
    without: int


def _counted_tokens(row: LedgerRow) -> int:
    return next((it.usage.input for it in row.detail.rounds if it.http_status == 200 and it.usage), 0)


def prompt_sizes(row: LedgerRow) -> PromptSizes | None:
    """The side that was sent is as the provider counted it, and the other is worked out from that as its bill is."""
    seen = row.detail.features
    if not seen:
        return None
    view, own, is_observed = seen["view_tokens"], seen["own_tokens"], row.mode == "observe"
    sent, other = (own, view) if is_observed else (view, own)
    counted = _counted_tokens(row) or round(sent * seen["token_ratio"])
    estimate = max(1, counted + round((other - sent) * plausible_ratio(counted, sent)))
    return PromptSizes(estimate, counted) if is_observed else PromptSizes(counted, estimate)


def failure_words(row: LedgerRow) -> str:
    """Empty unless the request counts as an error."""
    if row.status not in _FAILURES:
        return ""
    words = _FAILURES[row.status]
    if row.http_status >= 400:
        words += f" (HTTP {row.http_status})"
    if row.status in (Status.REFUSED, Status.BROKEN) and row.detail.reasons:
        words += f": {row.detail.reasons[-1]}"
    return words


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


def folded_words(row: LedgerRow) -> str:
    """The packets of one fold need not adjoin."""
    packets = row.detail.packets
    if not packets:
        return "old rounds"
    first, last = min(it.first for it in packets), max(it.last for it in packets)
    rounds = sum(it.last - it.first + 1 for it in packets)
    return rounds_words(first, last) if rounds > last - first else f"{rounds:,} rounds between {first} and {last}"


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
        "Latency": [f"{row.latency_ms:,.0f} ms, of which the gateway added {row.added_ms:,.1f} ms before sending"],
    }


def _decision(row: LedgerRow) -> str:
    if not row.format:
        return "it was only relayed" if row.detail.rounds else ""
    if row.mode != "observe":
        return f"{row.decision}: {_DECISIONS[row.decision]}" if row.decision in _DECISIONS else row.decision
    if row.decision == Decision.RENEW:
        return "observed only: the gateway sent no renewal"
    plan = f"; intervene mode would have {_PLANS[row.decision]}" if row.decision in _PLANS else ""
    return f"observed only: it went unchanged{plan}"


def _why(row: LedgerRow) -> list[str]:
    if row.decision != Decision.FALLBACK:
        return row.detail.reasons
    # The earlier reasons are those of a request that did not get through.
    reasons = row.detail.reasons[-1:]
    if row.status is Status.OK and len(row.detail.rounds) > 1:
        reasons.append("later requests go unchanged while they fit the model's window, and are folded once they do not")
    return reasons


def _work(row: LedgerRow) -> Facts:
    """Why nothing was folded is not why a request failed, so the two are kept apart."""
    failure = failure_words(row)
    if not failure:
        return {"Decision": [_decision(row)], "Why": _why(row)}
    is_as_it_came = row.decision in (Decision.PASS, Decision.CARRY)
    return {"Failed": [failure]} | ({} if is_as_it_came else {"Decision": [_decision(row), *_why(row)]})


def _checks(row: LedgerRow) -> Facts:
    detail = row.detail
    return {
        "Warnings": detail.warnings,
        "Recalled": detail.recalled,
        "Defects": detail.defects,
        "Repair": [detail.repair],
    }


def _sides(row: LedgerRow, with_gateway: str, without: str) -> str:
    with_note, without_note = (" (estimate)", "") if row.mode == "observe" else ("", " (estimate)")
    return f"{with_gateway} with the gateway{with_note}, {without} without{without_note}"


def _size(row: LedgerRow) -> Facts:
    if not (sizes := prompt_sizes(row)):
        return {}
    lines = [_sides(row, f"{sizes.with_gateway:,} tokens", f"{sizes.without:,}")]
    if not _counted_tokens(row):
        lines.append("the provider gave no count, so both are estimates")
    elif row.input_tokens > _counted_tokens(row):
        lines.append(f"with the hidden rounds, {row.input_tokens:,} input tokens were billed in all")
    return {"Prompt": lines}


def _comparison(row: LedgerRow) -> Facts:
    if row.made_to_fit:
        return {"Made to fit": ["as it came it was too long for the model, so no saving is counted"]}
    if not row.bill_without:
        return {}
    if price := row.usd_per_token:
        bills = dollars(row.bill_with * price), dollars(row.bill_without * price)
    else:
        bills = f"as much as {count(row.bill_with, 'uncached token')}", f"{row.bill_without:,.0f}"
    facts = {"Input bill": [_sides(row, *bills)]}
    if row.bill_with <= row.bill_without:
        facts[SAVED[row.mode]] = [f"{percent(row_saving(row))} of the input bill"]
    else:
        more = row.bill_with - row.bill_without
        facts["Extra"] = [dollars(more * price) if price else f"as much as {count(more, 'uncached token')}"]
        if row.decision == Decision.FOLD:
            facts["Extra"].append("a fold rewrites the cache once, so that later requests cost less")
    return facts


def _cost(row: LedgerRow) -> Facts:
    if not causes_in(row):
        return {}
    return {
        "Cost": ["no price is known for this model at this rate" if row.cost is None else dollars(row.cost)],
        "Note": ["the provider left out a count, so both sides are estimates" if row.estimated else ""],
    }


def _spent_on(row: LedgerRow) -> Facts:
    shares = sorted(causes_in(row), key=lambda share: -share.bill)
    whole = sum(share.bill for share in shares)
    return {"Spent on": [f"{it.bill / whole:4.0%}  {cause_words(it.cause, it.name)}" for it in shares[:_CAUSES_SHOWN]]}


def _circumstances(row: LedgerRow) -> Facts:
    seen, budget = row.detail.features, row.detail.budget
    facts = {"Sent upstream": list(map(round_words, row.detail.rounds))}
    if row.is_asked:
        is_unmeasured = row.verdict == "UNMEASURED"
        facts["Verdict"] = [f"{row.verdict}: nothing in the reply was verified" if is_unmeasured else row.verdict]
    if seen:
        window = f"window {row.window_tokens:,}" if row.window_tokens else "window unknown"
        prices = (
            f"a read costs {seen['cache_read_price']:g} and a write {seen['cache_write_price']:g} of the input price"
        )
        facts["History"] = [_joined(count(seen["rounds"], "round"), count(seen["tools"], "tool"), window)]
        facts["Cache"] = [f"{'expired' if seen['cache_cold'] else 'taken to be alive'}; {prices}"]
    if budget:
        limits = _joined(*[f"{value:,} {name}" for name, value in budget.items()])
        facts["Budget"] = [f"at most {limits} for recalls and repairs"]
    return facts


def _said(facts: Facts) -> Facts:
    """A label with nothing to say is left out."""
    return {label: lines for label, lines in facts.items() if any(lines)}


def story(row: LedgerRow) -> Facts:
    """What was done and why, and what came of it."""
    return _said(_work(row) | _checks(row) | _size(row) | _comparison(row) | _cost(row))


def particulars(row: LedgerRow) -> Facts:
    return _said(_request(row) | _spent_on(row) | _circumstances(row))


def explain(row: LedgerRow) -> Facts:
    return _said(_request(row)) | story(row) | particulars(row)
