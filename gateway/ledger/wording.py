"""Figures and rows in words, the same on the terminal and on the dashboard."""

from datetime import datetime

from gateway.ledger.money import UNKNOWN as UNKNOWN
from gateway.ledger.money import dollars as dollars
from gateway.ledger.rows import FoldedRounds, LedgerRow, UpstreamRound
from gateway.ledger.totals import Totals

SAVED = {"intervene": "Saved", "observe": "Would have saved"}


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:z.1%}"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}" + "s" * (round(number) != 1)


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M:%S")


def repair_cost(totals: Totals) -> str:
    return dollars(totals.usd_repairs) if totals.weighed_in_dollars else count(totals.repair_bill, "token")


def saving(mode: str, totals: Totals) -> str:
    money = f", {dollars(totals.usd_saved)}" + " on priced models" * bool(totals.unpriced) if totals.priced else ""
    return (
        f"{SAVED[mode]} an estimated {percent(totals.bill_saved)} of the input bill "
        f"({percent(totals.whole_bill_saved)} with output): {count(totals.tokens_saved, 'token')}{money}."
    )


def caveats(totals: Totals) -> list[str]:
    unpriced = totals.unpriced * totals.priced
    notes = {
        "No price is known for {}: dollars leave them out, and shares weigh all models alike.": unpriced,
        "The provider left out token or cache counts for {}, so those counts are estimates too.": totals.estimated,
    }
    return [note.format(count(number, "request")) for note, number in notes.items() if number]


def round_words(round_: UpstreamRound) -> str:
    status = f"HTTP {round_.http_status}" if round_.http_status else "no answer"
    words = f"{round_.purpose}: {status} in {round_.ms:,.0f} ms"
    if not (usage := round_.usage):
        return f"{words}, about {round_.estimated_tokens:,} tokens in"
    cached = "cache not reported" if usage.cache_read is None else f"{usage.cache_read:,} cached"
    return f"{words}, {usage.input:,} tokens in ({cached}), {usage.output:,} out"


def packet_words(packet: FoldedRounds) -> str:
    rounds = f"round {packet.first}" if packet.first == packet.last else f"rounds {packet.first} to {packet.last}"
    return f"{rounds}, into a packet of about {packet.tokens:,} tokens"


def row_saving(row: LedgerRow) -> float | None:
    return 1 - row.bill_with / row.bill_without if row.bill_without else None


def _figures(row: LedgerRow) -> dict[str, list[str]]:
    if not row.bill_without:
        return {}
    with_, without = (" (estimate)", "") if row.mode == "observe" else ("", " (estimate)")

    def sides(first: str, second: str) -> list[str]:
        return [f"{first} with the gateway{with_}, {second} without{without}"]

    return {
        "Input tokens": sides(f"{row.tokens_with:,}", f"{row.tokens_without:,}"),
        "Input bill": sides(f"{row.bill_with:,.0f}", f"{row.bill_without:,.0f}"),
        SAVED[row.mode]: [f"{percent(row_saving(row))} of the input bill"]
        + ["a fold rewrites the cache once, and later requests earn that back"] * (row.decision == "fold"),
        "Cost": ["no price is known for this model" if row.cost is None else dollars(row.cost)],
        "Note": ["the provider left out a count, so both sides are estimates"] * row.estimated,
    }


def explain(row: LedgerRow) -> dict[str, list[str]]:
    """What was done and why, as labelled lines."""
    detail, observed = row.detail, row.mode == "observe"
    resolved = f", answered by {row.resolved_model}" * (row.resolved_model not in ("", row.requested_model))
    decided = f"{row.decision} (observed only: nothing was changed)" if observed else row.decision
    facts = {
        "Time": [local_time(row.time)],
        "Request": [", ".join(filter(None, [row.format, "streamed" * row.streamed, row.mode, row.upstream]))],
        "Model": [row.requested_model + resolved] * bool(row.requested_model),
        "Outcome": [f"{row.status.replace('_', ' ')}, HTTP {row.http_status or UNKNOWN}"],
        "Latency": [f"{row.latency_ms:,.0f} ms, of which the gateway added {row.added_ms:,.1f} before sending"],
        "Decision": [decided] * bool(row.format),
        "Why": detail.reasons,
        "Warnings": detail.warnings,
        "Recalled": detail.recalled,
        "Verdict": [row.verdict] * bool(row.format),
        "Defects": detail.defects,
        "Repair": [detail.repair] * bool(detail.repair),
        "Rounds": list(map(round_words, detail.rounds)),
        **_figures(row),
        "Router saw": [", ".join(f"{name} {value}" for name, value in detail.features.items())] * bool(detail.features),
        "Budget": [", ".join(f"{value:,} {name}" for name, value in detail.budget.items())] * bool(detail.budget),
    }
    return {label: lines for label, lines in facts.items() if lines}
