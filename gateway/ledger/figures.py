"""Fill in a row's figures. Every upstream round is charged, and a saving may be negative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from cortex.caching.counterfactual import Head, Side, projected_usage, recall_usage
from cortex.caching.lifetime import Warmth
from cortex.model.accounts import Charge, PromptSize, modelled_usage, plausible_ratio, with_cache_counts
from cortex.model.prompt import Usage
from cortex.recall.misses import Recalls
from cortex.routing.route import Decision, ModelContext, Route
from cortex.spending.causes import Cause, Share
from gateway.ledger.rows import LedgerRow, Purpose, Status, UpstreamRound

_HIDDEN = (Purpose.RECALL, Purpose.REPAIR, Purpose.EXPANSION)


@dataclass(frozen=True, slots=True)
class Routed:
    """What is known of a request beside its row."""

    route: Route
    model: ModelContext
    head: Head
    estimated_output: int
    """For a reply that came without usage."""
    is_comparable: bool
    """False where the reported size is not the prompt's, so that no saving can be worked out."""
    would_recall: Recalls = field(default_factory=Recalls)

    @property
    def with_gateway(self) -> Side:
        size = PromptSize(self.route.size.tokens + self.would_recall.carried, self.route.size.fresh)
        return Side(size, self.route.warmth, self.route.head_outlasts_history, self.route.buys_head)

    @property
    def without_gateway(self) -> Side:
        return Side(self.route.own, self.route.own_warmth)


def _usages(rounds: Sequence[UpstreamRound], sent: Side, routed: Routed) -> list[Usage]:
    """As reported, with estimates for whatever the provider left out."""
    usages: list[Usage] = []
    for number, round_ in enumerate(rounds):
        size, is_cold = sent.size, sent.warmth is Warmth.COLD
        if number:
            extends = round_.purpose in (Purpose.RECALL, Purpose.REPAIR)
            cached = rounds[number - 1].estimated_tokens if extends else 0
            size, is_cold = PromptSize(round_.estimated_tokens, max(round_.estimated_tokens - cached, 0)), False
        usage = round_.usage or modelled_usage(size, routed.model.ratio, is_cold, routed.estimated_output)
        usages.append(with_cache_counts(usage, size, is_cold))
    return usages


def _in_one_unit(charges: Sequence[Charge]) -> list[Charge]:
    """A row has one price for its unit of bill: the lowest of its rounds', with the difference as fees."""
    prices = [charge.prices.usd_per_token for charge in charges]
    if len(set(prices)) == 1:
        return list(charges)
    lowest = None if None in prices else min(filter(None, prices))
    repriced = [Charge(replace(it.prices, usd_per_token=lowest), it.usage, it.fees) for it in charges]
    if lowest is None:
        return repriced
    return [
        replace(new, fees=(old.usd or 0) / lowest - new.input_bill - new.output_bill)
        for new, old in zip(repriced, charges, strict=True)
    ]


def _add_tokens(row: LedgerRow, usages: Sequence[Usage]) -> None:
    row.input_tokens = sum([usage.input for usage in usages])
    row.output_tokens = sum([usage.output for usage in usages])
    row.cache_read_tokens = sum([usage.cache_read or 0 for usage in usages])
    row.cache_write_tokens = sum([usage.cache_write for usage in usages])


def _within_window(projected: Usage, most_tokens: int) -> Usage:
    read = max((projected.cache_read or 0) - (projected.input - most_tokens), 0)
    written = min(projected.cache_write, most_tokens - read)
    return Usage(most_tokens, read, written, projected.output, min(projected.long_cache_write, written))


def _estimate_with_gateway(row: LedgerRow, routed: Routed, first: Charge) -> None:
    projected = projected_usage(first.usage, routed.without_gateway, routed.with_gateway, routed.head)
    row.tokens_with, row.bill_with = projected.input, first.prices.input_bill(projected)
    if fetched := routed.would_recall.fetched:
        counted = first.usage
        added = round(fetched * plausible_ratio(counted.input, routed.route.own.tokens))
        has_cache = bool(counted.cache_read or counted.cache_write) or routed.route.own_warmth is not Warmth.WARM
        recall = Charge(first.prices, recall_usage(projected, added, has_cache, counted.long_cache_write > 0))
        row.tokens_with += recall.usage.input
        row.bill_with += recall.bill
        row.detail.reasons.append("the reply uses text that would have been folded, so a recall is charged")


def _estimate_without_gateway(row: LedgerRow, routed: Routed, first: Charge) -> None:
    route, window = routed.route, routed.model.window
    if route.is_made_to_fit(routed.model):
        row.made_to_fit = 1
        row.tokens_without, row.bill_without = row.tokens_with, row.bill_with
        return
    projected = projected_usage(first.usage, routed.with_gateway, routed.without_gateway, routed.head)
    if window and projected.input > (most := max(window, first.usage.input)):
        projected = _within_window(projected, most)
        row.detail.reasons.append("without the gateway the prompt might not fit, so it is priced at a full window")
    needed = 1.0
    if row.refetches and route.draft:
        needed -= row.refetches / max(len(route.draft.conversation.rounds[-1].exchanges), row.refetches)
        row.detail.reasons.append("folded text was fetched again, which is charged to the gateway")
    row.tokens_without = round(projected.input * needed)
    row.bill_without = first.prices.input_bill(projected) * needed


def _withhold_credit(row: LedgerRow) -> None:
    """A request that failed, or that went as it came after all, is never a win."""
    has_failed = row.status not in (Status.OK, Status.CANCELLED)
    if has_failed and any(round_.purpose in _HIDDEN for round_ in row.detail.rounds):
        # The client got nothing for these rounds, and will send its request again.
        row.tokens_without, row.bill_without = 0, 0
        row.bill_with, row.output_bill = row.bill_with + row.output_bill, 0
    elif not has_failed and row.decision != Decision.FALLBACK:
        return
    elif row.mode == "observe":
        row.tokens_with, row.bill_with = row.tokens_without, row.bill_without
    else:
        row.tokens_without = min(row.tokens_without, row.tokens_with)
        row.bill_without = min(row.bill_without, row.bill_with)


def add_figures(row: LedgerRow, routed: Routed, charge_for: Callable[[Usage], Charge]) -> list[Charge]:
    """Gives what each answered round cost. Their bills add up to the row's, and their dollars to its cost."""
    is_observed = row.mode == "observe"
    answered = [round_ for round_ in row.detail.rounds if round_.http_status == 200]
    if not answered:
        return []
    usages = _usages(answered, routed.without_gateway if is_observed else routed.with_gateway, routed)
    charges = _in_one_unit(list(map(charge_for, usages)))
    first, last, whole_bill = charges[0], charges[-1], sum([charge.bill for charge in charges])

    _add_tokens(row, usages)
    row.estimated = int(any(it.usage is None or it.usage.cache_read is None for it in answered))
    row.output_bill = last.output_bill + last.fees
    repairs = [charge for charge, round_ in zip(charges, answered, strict=True) if round_.purpose is Purpose.REPAIR]
    row.repair_bill = sum([charge.bill for charge in repairs])
    row.tokens_with, row.bill_with = row.input_tokens, whole_bill - row.output_bill
    row.tokens_without, row.bill_without = first.usage.input, first.input_bill
    if routed.is_comparable and is_observed:
        _estimate_with_gateway(row, routed, first)
    elif routed.is_comparable:
        _estimate_without_gateway(row, routed, first)
    _withhold_credit(row)
    if (price := first.prices.usd_per_token) is not None:
        row.usd_per_token = price
        row.cost, row.cost_without = whole_bill * price, (row.bill_without + row.output_bill) * price
    return charges


def add_renewal_figures(row: LedgerRow, cached_tokens: int, charge_for: Callable[[Usage], Charge]) -> None:
    """All of a renewal is charged to the gateway. In observe mode none was sent, so nothing was spent."""
    call = row.detail.rounds[-1] if row.detail.rounds else None
    if call and call.http_status >= 400:
        return
    charge = charge_for((call and call.usage) or Usage(cached_tokens, cache_read=cached_tokens))
    row.tokens_with, row.bill_with = charge.usage.input, charge.bill
    if call:
        _add_tokens(row, [charge.usage])
        row.estimated = int(call.usage is None)
        row.detail.causes = [Share(Cause.RENEWALS, "", charge.bill)]
    if charge.usd is not None:
        row.usd_per_token, row.cost_without = charge.prices.usd_per_token, 0
        row.cost = charge.usd if call else 0
