"""What happened to a request or a conversation, in words for someone who has not read the manual."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cortex.routing.route import Decision
from gateway.ledger.explaining import failure_words, prompt_sizes
from gateway.ledger.rows import LedgerRow, Status
from gateway.ledger.totals import Totals
from gateway.ledger.wording import count, dollars

_SMALLEST_SAVING = 0.0005
"""Less than this is shown as 0.0%."""


class Tag(NamedTuple):
    text: str
    style: str = ""


_DONE: dict[str, Tag] = {
    Decision.PASS: Tag("not folded"),
    Decision.CARRY: Tag("earlier changes kept"),
    Decision.FOLD: Tag("folded", "fold"),
    Decision.TRIM: Tag("shortened"),
    Decision.SELECT: Tag("cut to fit", "fold"),
    Decision.THINK: Tag("steps added"),
    Decision.REFUSE: Tag("too long to cut", "warn"),
    Decision.FALLBACK: Tag("fallback", "warn"),
    Decision.RENEW: Tag("cache renewal", "renewal"),
}
_PLANNED: dict[str, Tag] = {
    Decision.FOLD: Tag("would fold", "planned"),
    Decision.TRIM: Tag("would shorten", "planned"),
    Decision.SELECT: Tag("would cut to fit", "planned"),
    Decision.THINK: Tag("would add steps", "planned"),
    Decision.RENEW: Tag("would renew the cache", "planned"),
}
_FAILURES = {
    Status.UPSTREAM_ERROR: "upstream error",
    Status.BROKEN: "no full reply",
    Status.REFUSED: "refused",
    Status.FAILED: "gateway fault",
}


def _decision_tag(row: LedgerRow) -> Tag:
    if not row.format:
        return Tag("only relayed" if row.detail.rounds else "not read")
    if row.mode == "observe":
        return _PLANNED.get(row.decision, Tag("only observed"))
    if row.decision == Decision.CARRY and row.detail.carried:
        return Tag("earlier folds kept")
    return _DONE.get(row.decision, Tag(row.decision))


def tags(row: LedgerRow) -> list[Tag]:
    decision = _decision_tag(row)
    if row.status in _FAILURES:
        status = f" {row.http_status}" if row.http_status >= 400 else ""
        found = [Tag(_FAILURES[row.status] + status, "loss")]
        if decision.style or not row.format:
            found.append(decision)
    else:
        found = [decision]
    if row.status is Status.CANCELLED:
        found.append(Tag("cancelled"))
    if row.recalls:
        found.append(Tag("recall", "warn"))
    if row.defects:
        found.append(Tag("repaired" if row.repairs else "defect", "warn"))
    if row.detail.warnings:
        found.append(Tag("warning", "warn"))
    return found


def is_event(row: LedgerRow) -> bool:
    """Whether it stands out from the run of a conversation's requests."""
    is_unusual = row.decision in (Decision.FOLD, Decision.SELECT, Decision.REFUSE, Decision.FALLBACK)
    return is_unusual or bool(failure_words(row) or row.recalls or row.defects or row.detail.warnings)


def _why_unfolded(latest: LedgerRow) -> str:
    seen = latest.detail.features
    if not seen.get("rounds"):
        return "it has no earlier rounds that could be folded."
    if not seen.get("tools") and latest.decision == Decision.PASS:
        return "a chat without tools is left as it is while it fits the model's window."
    reason = latest.detail.reasons[0] if latest.detail.reasons else "too short to fold"
    return f"it has not been folded ({reason})."


def _cost_of_standing_by(totals: Totals, latest: LedgerRow) -> str:
    sizes, costs = prompt_sizes(latest), []
    if sizes and sizes.with_gateway > sizes.without:
        added = count(sizes.with_gateway - sizes.without, "token")
        costs.append(f"the tool with which the model can recall folded text (about {added} a request)")
    if totals.renewals:
        costs.append(count(totals.renewals, "cache renewal"))
    return f" The extra cost is that of {' and '.join(costs)}." if costs and totals.bill_saved < 0 else ""


def _why_dearer(row: LedgerRow) -> str:
    if row.decision == Decision.RENEW:
        return "keeping its cache alive through pauses has cost more than was saved."
    if failure_words(row) or row.decision == Decision.FALLBACK:
        return "requests that failed, or were sent twice, have cost more than was saved."
    if row.recalls or row.repairs or row.refetches:
        return "fetching folded text again, or mending replies, has cost more than was saved."
    return "a change rewrites the provider's cache once, and too few requests have followed to earn that back."


def why_nothing_saved(totals: Totals, rows: Sequence[LedgerRow]) -> str:
    """The main reason, from the rows of one conversation and mode. Empty where something was saved."""
    if totals.bill_saved >= _SMALLEST_SAVING or not rows:
        return ""
    answered = [row for row in rows if row.is_asked and row.input_tokens]
    if not answered:
        return "none of its requests was answered."
    if totals.made_to_fit:
        return "it was too long for the model as it came. The gateway made it fit, which is not counted as a saving."
    has_extra_rounds = totals.recalls or totals.repair_bill or totals.fallbacks
    if not totals.folds and not has_extra_rounds and all(row.decision != Decision.TRIM for row in rows):
        return _why_unfolded(answered[-1]) + _cost_of_standing_by(totals, answered[-1])
    losses: Counter[str] = Counter()
    for row in rows:
        losses[_why_dearer(row)] += max(round(row.bill_with - row.bill_without), 0)
    return losses.most_common(1)[0][0]


def cost_words(row: LedgerRow) -> str:
    """A renewal that was only planned cost nothing, so its estimate is given instead."""
    if row.mode == "observe" and row.decision == Decision.RENEW and row.usd_per_token:
        return f"would be {dollars(row.bill_with * row.usd_per_token)}"
    return dollars(row.cost)
