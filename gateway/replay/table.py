"""A replay as text."""

from collections.abc import Sequence
from pathlib import Path

from gateway.ledger.printing import table
from gateway.ledger.wording import UNKNOWN, count, dollars, iso_time, percent
from gateway.replay.outcome import Figures, Outcome, sum_of, totals

_SHOWN = 15
_WORDS_CHARS = 40


def _row(outcome: Outcome) -> list[str]:
    figures = outcome.figures
    return [
        iso_time(outcome.start)[:10] if outcome.start else UNKNOWN,
        outcome.client or UNKNOWN,
        outcome.project or Path(outcome.name).name,
        outcome.first_words[:_WORDS_CHARS],
        f"{figures.requests:,}",
        dollars(figures.usd_spent if figures.is_priced else None),
        percent(figures.bill_saved),
    ]


def _saving(total: Figures) -> str:
    money = f": {dollars(total.usd_saved)} of {dollars(total.usd_spent)}" if total.is_priced else ""
    return f"The gateway would have saved an estimated {percent(total.bill_saved)} of the input bill{money}."


def replay_text(outcomes: Sequence[Outcome]) -> str:
    dearest = sorted(outcomes, key=lambda each: (-each.figures.usd_spent, -each.figures.bill_without))[:_SHOWN]
    header = ["Date", "Client", "Project", "First words", "Requests", "Spent", "Would save"]
    spread = totals(outcomes)
    lines = [
        table(header, [_row(outcome) for outcome in dearest], left=4),
        "",
        f"{count(spread['requests'], 'request')} in {count(len(outcomes), 'conversation')}.",
        _saving(sum_of(outcomes)),
    ]
    return "\n".join(lines)
