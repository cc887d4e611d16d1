"""Fill in a row's figures. Every upstream round is charged, and a saving may be negative."""

from cortex.caching.counterfactual import Head, Side, projected_usage
from cortex.caching.lifetime import Warmth
from cortex.model.accounts import Prices, PromptSize, modelled_usage, with_cache_counts
from cortex.model.prompt import Usage
from cortex.routing.route import Decision, ModelContext, Route
from gateway.ledger.rows import LedgerRow, Purpose, Status


def _billed_rounds(
    row: LedgerRow, first: PromptSize, ratio: float, cold: bool, output_tokens: int
) -> list[tuple[Purpose, Usage]]:
    billed: list[tuple[Purpose, Usage]] = []
    before = 0
    for round_ in row.detail.rounds:
        if round_.http_status != 200:
            continue
        size = round_.estimated_tokens
        extends = round_.purpose in (Purpose.RECALL, Purpose.REPAIR)
        shape = PromptSize(size, max(size - before, 0) if extends else size) if billed else first
        usage = round_.usage or modelled_usage(shape, ratio, cold and not billed, output_tokens)
        row.estimated |= round_.usage is None or round_.usage.cache_read is None
        billed.append((round_.purpose, with_cache_counts(usage, shape, cold and not billed)))
        before = size
    return billed


def _within_window(projected: Usage, most_tokens: int) -> Usage:
    read = max((projected.cache_read or 0) - (projected.input - most_tokens), 0)
    return Usage(most_tokens, read, min(projected.cache_write, most_tokens - read), projected.output)


def _sides(route: Route) -> tuple[Side, Side]:
    """With the gateway, and without it."""
    return Side(route.size, route.warmth, route.keeps_head), Side(route.own, route.own_warmth)


def _without_gateway(row: LedgerRow, route: Route, model: ModelContext, usage: Usage, head: Head) -> tuple[int, float]:
    """Tokens and bill of the client's own request, from the usage of the one that was sent."""
    projected = projected_usage(usage, *_sides(route), head)
    if model.window and projected.input > (most := max(model.window, usage.input)):
        projected = _within_window(projected, most)
        row.detail.reasons.append("without the gateway the prompt would not fit, so it is priced at a full window")
    needed = 1.0
    if row.refetches and route.draft:
        needed -= row.refetches / max(len(route.draft.conversation.rounds[-1].exchanges), row.refetches)
        row.detail.reasons.append("folded text was fetched again, which is charged to the gateway")
    return round(projected.input * needed), model.prices.input_bill(projected) * needed


def add_figures(
    row: LedgerRow, route: Route, model: ModelContext, output_tokens: int, comparable: bool, head: Head
) -> None:
    """`comparable` is false where the reported size is not the prompt's, so that no saving can be worked out."""
    observing, prices = row.mode == "observe", model.prices
    sent = _sides(route)[1] if observing else _sides(route)[0]
    billed = _billed_rounds(row, sent.size, model.ratio, sent.warmth is Warmth.COLD, output_tokens)
    if not billed:
        return
    usages = [usage for _, usage in billed]
    row.input_tokens, row.output_tokens = sum([u.input for u in usages]), sum([u.output for u in usages])
    row.cache_read_tokens = sum([usage.cache_read or 0 for usage in usages])
    row.cache_write_tokens = sum([usage.cache_write for usage in usages])
    row.output_bill = prices.output_bill(usages[-1])
    bills = [prices.input_bill(usage) + prices.output_bill(usage) for usage in usages]
    row.repair_bill = sum([bill for bill, (purpose, _) in zip(bills, billed, strict=True) if purpose is Purpose.REPAIR])
    row.tokens_with, row.bill_with = row.input_tokens, sum(bills) - row.output_bill
    row.tokens_without, row.bill_without = usages[0].input, prices.input_bill(usages[0])
    if observing and comparable:
        with_gateway, without = _sides(route)
        projected = projected_usage(usages[0], without, with_gateway, head)
        row.tokens_with, row.bill_with = projected.input, prices.input_bill(projected)
    elif comparable:
        row.tokens_without, row.bill_without = _without_gateway(row, route, model, usages[0], head)
    failed = row.status not in (Status.OK, Status.CANCELLED)
    hidden = (Purpose.RECALL, Purpose.REPAIR, Purpose.EXPANSION)
    if failed and any(round_.purpose in hidden for round_ in row.detail.rounds):
        # The client got nothing for these rounds, and will send its request again.
        row.tokens_without, row.bill_without = 0, 0
        row.bill_with, row.output_bill = sum(bills), 0
    elif failed and observing:
        row.tokens_with, row.bill_with = row.tokens_without, row.bill_without
    elif failed or row.decision == Decision.FALLBACK:  # Never a win.
        row.tokens_without = min(row.tokens_without, row.tokens_with)
        row.bill_without = min(row.bill_without, row.bill_with)
    if (price := prices.usd_per_token) is not None:
        row.usd_per_token = price
        row.cost, row.cost_without = sum(bills) * price, (row.bill_without + row.output_bill) * price


def add_renewal_figures(row: LedgerRow, prices: Prices, cached_tokens: int) -> None:
    """All of a renewal is charged to the gateway. In observe mode none was sent, so nothing was spent."""
    usage = Usage(cached_tokens, cache_read=cached_tokens)
    for call in row.detail.rounds:
        if call.http_status >= 400:
            return
        usage = call.usage or usage
        row.estimated = int(call.usage is None)
        row.input_tokens, row.output_tokens = usage.input, usage.output
        row.cache_read_tokens, row.cache_write_tokens = usage.cache_read or 0, usage.cache_write
    row.tokens_with, row.bill_with = usage.input, prices.input_bill(usage) + prices.output_bill(usage)
    if (price := prices.usd_per_token) is not None:
        row.usd_per_token, row.cost_without = price, 0
        row.cost = row.bill_with * price if row.detail.rounds else 0
