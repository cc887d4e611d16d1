"""A replay for its reader: as text, or as JSON."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cortex.spending.advice import Advice, advice_for
from cortex.spending.sums import By
from gateway.ledger.breakdown import advice_json, advice_text, causes_json, causes_table, groups_json, groups_table
from gateway.ledger.printing import printable
from gateway.ledger.wording import count, dollars, percent
from gateway.replay.outcome import Figures, Outcome, Replay, totals

_HOW_TO_INTERVENE = "Run: gateway setup --mode intervene --apply"
_LINES_IN_OVERVIEW = 8
_ID_CHARS = 12
_NAME_CHARS = 28


def _advice(replay: Replay) -> list[Advice]:
    return advice_for(replay.total.spend, replay.causes, _HOW_TO_INTERVENE)


def replay_json(replay: Replay, by: By | None) -> dict[str, Any]:
    found = replay.summary() | {"causes": causes_json(replay.causes), "advice": advice_json(_advice(replay))}
    if by:
        found |= {"by": by, "groups": found["causes"] if by is By.CAUSE else groups_json(replay.groups(by))}
    return found


def replay_text(replay: Replay, by: By | None, limit: int) -> str:
    if by is By.CAUSE:
        tables = [causes_table(replay.causes, limit)]
    elif by is By.CONVERSATION:
        tables = [_conversations(replay, limit)]
    elif by:
        tables = [groups_table(by, replay.groups(by), limit)]
    else:
        tables = [_conversations(replay, _LINES_IN_OVERVIEW), causes_table(replay.causes, _LINES_IN_OVERVIEW)]
    paragraphs = ["\n".join(_opening(replay)), *tables, "\n".join(_caveats(replay)), advice_text(_advice(replay))]
    return "\n\n".join(filter(None, paragraphs))


def _conversations(replay: Replay, limit: int) -> str:
    return groups_table(By.CONVERSATION, [replace(it.group, name=_short_name(it)) for it in replay.outcomes], limit)


def _short_name(outcome: Outcome) -> str:
    """Enough to find the file. A client's log is named for its session, whose id differs most at its end."""
    name = Path(outcome.name).name
    if outcome.session and "#" not in name:
        name = name.partition(".")[0]
    most = _ID_CHARS if outcome.session else _NAME_CHARS
    return name if len(name) <= most else f"…{name[-most:]}"


def _opening(replay: Replay) -> Iterator[str]:
    total, spread = replay.total, totals(replay.outcomes)
    days = sorted(filter(None, replay.days))
    period = f", {days[0]} to {days[-1]}" if len(days) > 1 else ""
    cost = f": {dollars(total.usd_spent)} at list prices" if total.is_priced else ""
    yield f"{count(total.requests, 'request')} in {count(len(replay.outcomes), 'conversation')}{period}{cost}."
    yield _saving(total)
    if len(replay.outcomes) > 1:
        median, worst = _change(spread["median_saved"]), _change(spread["worst_saved"])
        yield f"The input bill would have been {median} in the median conversation, and {worst} in the worst."
    paid_for = (total.folds, "fold"), (total.misses, "recall"), (total.renewals, "cache renewal")
    if events := [count(number, noun) for number, noun in paid_for if number]:
        yield f"That is after paying for {_listed(events)}."
    if not total.folds:
        yield "Nothing would have been folded. Folds pay in long conversations with tools."


def _listed(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def _change(saved: float) -> str:
    return f"{percent(saved)} lower" if saved >= 0 else f"{percent(-saved)} higher"


def _saving(total: Figures) -> str:
    saved = total.usd_saved if total.usd_spent else total.bill_saved
    opening = f"The gateway would have {'added' if saved < 0 else 'saved'} an estimated"
    if not total.usd_spent:
        return f"{opening} {percent(abs(saved))} {'to' if saved < 0 else 'of'} the input bill."
    of_input, of_whole = abs(saved) / (total.usd_without or 1), abs(saved) / total.usd_spent
    return f"{opening} {dollars(abs(saved))}: {percent(of_input)} of the input bill, {percent(of_whole)} with output."


def _caveats(replay: Replay) -> Iterator[str]:
    total = replay.total
    if unpriced := sorted(name or "(unknown)" for name, figures in replay.models.items() if figures.unpriced_requests):
        requests = count(total.unpriced_requests, "request")
        yield printable(f"No price is known for {requests} to {', '.join(unpriced)}, so dollars leave them out.")
    if estimated := total.requests - total.recorded_requests:
        yield f"The logs have no token counts for {count(estimated, 'request')}, so their cost is an estimate too."
