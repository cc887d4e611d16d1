"""Fill in a row's figures. Every upstream round is charged, and a saving may be negative."""

from dataclasses import replace

from cortex.accounts import Shape, modelled_usage, projected_usage, with_cache_counts
from cortex.prompt import Usage
from cortex.router import Decision, Route, Situation
from gateway.ledger.rows import LedgerRow, Purpose


def _billed_rounds(
    row: LedgerRow, first: Shape, ratio: float, cold: bool, output_tokens: int
) -> list[tuple[Purpose, Usage]]:
    billed: list[tuple[Purpose, Usage]] = []
    before = 0
    for round_ in row.detail.rounds:
        if round_.http_status != 200:
            continue
        size = round_.estimated_tokens
        extends = round_.purpose in (Purpose.RECALL, Purpose.REPAIR)
        shape = Shape(size, max(size - before, 0) if extends else size) if billed else first
        usage = round_.usage or modelled_usage(shape, ratio, cold and not billed, output_tokens)
        row.estimated |= round_.usage is None or round_.usage.cache_read is None
        billed.append((round_.purpose, with_cache_counts(usage, shape, cold and not billed)))
        before = size
    return billed


def add_figures(
    row: LedgerRow, route: Route, situation: Situation, output_tokens: int, comparable: bool = True
) -> None:
    """`comparable` is false where the reported size is not the prompt's, so that no saving can be worked out."""
    observing, prices = row.mode == "observe", situation.prices
    sent, other = (route.own, route.shape) if observing else (route.shape, route.own)
    if not (billed := _billed_rounds(row, sent, situation.ratio, route.cold, output_tokens)):
        return
    usages = [usage for _, usage in billed]
    row.input_tokens, row.output_tokens = sum([u.input for u in usages]), sum([u.output for u in usages])
    row.cache_read_tokens = sum([usage.cache_read or 0 for usage in usages])
    row.cache_write_tokens = sum([usage.cache_write for usage in usages])
    row.output_bill = prices.output_bill(usages[-1])
    bills = [prices.input_bill(usage) + prices.output_bill(usage) for usage in usages]
    row.repair_bill = sum([bill for bill, (purpose, _) in zip(bills, billed, strict=True) if purpose is Purpose.REPAIR])
    real = row.input_tokens, sum(bills) - row.output_bill
    projected = projected_usage(usages[0], sent, other, route.cold) if comparable else usages[0]
    if not observing and situation.window and projected.input > max(situation.window, usages[0].input):
        # No such request could have been sent, so the gateway gets no credit for the part beyond the window.
        excess = projected.input - max(situation.window, usages[0].input)
        projected = replace(
            projected, input=projected.input - excess, cache_read=max((projected.cache_read or 0) - excess, 0)
        )
        projected = replace(projected, cache_write=min(projected.cache_write, projected.input), long_cache_write=0)
        row.detail.reasons.append("without the gateway the prompt would not fit, so it is priced at a full window")
    estimate = projected.input, prices.input_bill(projected)
    # A request that fell back is never a win.
    if route.decision is Decision.FALLBACK or row.decision == Decision.FALLBACK:
        estimate = min(estimate[0], real[0]), min(estimate[1], real[1])
    (row.tokens_with, row.bill_with), (row.tokens_without, row.bill_without) = (
        (estimate, real) if observing else (real, estimate)
    )
    if (price := prices.usd_per_token) is not None:
        row.usd_per_token = price
        row.cost, row.cost_without = sum(bills) * price, (row.bill_without + row.output_bill) * price
