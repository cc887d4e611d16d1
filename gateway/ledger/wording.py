"""Figures in words, the same on the terminal and on the dashboard."""

from datetime import UTC, datetime

from cortex.spending.causes import Cause, Miss
from cortex.spending.outline import MESSAGES, OTHER_TOOLS
from gateway.ledger.money import UNKNOWN as UNKNOWN
from gateway.ledger.money import dollars as dollars
from gateway.ledger.totals import Totals

SAVED = {"intervene": "Saved", "observe": "Would have saved"}

_CAUSES = {
    Cause.SYSTEM_TEXT: "System text",
    Cause.TOOL_DEFINITIONS: "Tool definitions",
    Cause.SYSTEM_AND_TOOLS: "System text and tool definitions",
    Cause.PACKETS: "Packets in place of folded history",
    Cause.NEW_TEXT: "New text",
    Cause.OUTPUT: "Output",
    Cause.FEES: "Provider's searches, side calls and fees",
    Cause.HIDDEN_ROUNDS: "Hidden rounds (recall, repair)",
    Cause.RENEWALS: "Cache renewals",
    Cause.UNRECORDED: "Not recorded (before 0.2.0)",
}
_HISTORIES = {MESSAGES: "messages and thinking", OTHER_TOOLS: "other tools"}
_MISSES: dict[str, str] = {
    Miss.EXPIRED: "expired after a pause",
    Miss.OTHER_MODEL: "other model",
    Miss.NO_MARKERS: "no cache markers",
    Miss.TOOLS_CHANGED: "tools changed",
    Miss.SYSTEM_CHANGED: "system text changed",
    Miss.HISTORY_CHANGED: "history changed",
    Miss.FOLD: "the gateway's own fold",
    Miss.UNEXPLAINED: "unexplained",
}


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:z.1%}"


def count(number: float, noun: str) -> str:
    return f"1 {noun}" if round(number) == 1 else f"{number:,.0f} {noun}s"


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M:%S")


def iso_time(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def cause_words(cause: Cause, name: str) -> str:
    if cause is Cause.HISTORY:
        return f"History: {_HISTORIES.get(name, name)}"
    if cause is Cause.CACHE_MISS:
        return f"Cache miss: {_MISSES.get(name, name)}"
    return f"{_CAUSES[cause]}: MCP server {name}" if name else _CAUSES[cause]


def repair_cost(totals: Totals) -> str:
    return dollars(totals.usd_repairs) if totals.weighed_in_dollars else count(totals.repair_bill, "token")


def renewal_cost(totals: Totals) -> str:
    return dollars(totals.usd_renewals) if totals.usd_renewals else count(totals.renewal_bill, "token")


def saving(mode: str, totals: Totals) -> str:
    money = f", {dollars(totals.usd_saved)}" if totals.priced else ""
    if totals.priced and totals.unpriced:
        money += " on priced models"
    return (
        f"{SAVED[mode]} an estimated {percent(totals.bill_saved)} of the input bill "
        f"({percent(totals.whole_bill_saved)} with output): {count(totals.tokens_saved, 'token')}{money}."
    )


def caveats(totals: Totals) -> list[str]:
    notes = []
    if totals.made_to_fit:
        requests = count(totals.made_to_fit, "request")
        notes.append(f"Made to fit: {requests}, too long for the model as they came. No saving is counted for those.")
    if totals.unpriced and totals.priced:
        requests = count(totals.unpriced, "request")
        notes.append(f"No price is known for {requests}: dollars leave them out, and shares weigh all models alike.")
    if totals.estimated:
        requests = count(totals.estimated, "request")
        notes.append(f"The provider left out token or cache counts for {requests}, so those counts are estimates too.")
    return notes
