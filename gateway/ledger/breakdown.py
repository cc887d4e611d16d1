"""A breakdown of spend, and advice, as text and as JSON. `report` and `replay` both print these."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from cortex.spending.advice import Advice
from cortex.spending.causes import Cause
from cortex.spending.sums import By, CauseSum, Group, Spend, dearest_first
from gateway.ledger.printing import printable, table
from gateway.ledger.wording import UNKNOWN, cause_words, count, dollars, iso_time, percent

_TITLE = "First words"
_LEAST_TITLE_CHARS, _MOST_TITLE_CHARS = 16, 44
_PROJECT_CHARS = 20
_LEGEND = "New text is billed once as it arrives, and as history on every later request."


def _weights(amounts: Sequence[tuple[float, float]]) -> list[float]:
    """Each one's share of the dollars, or of the bill where nothing has a price."""
    in_dollars = any(usd for usd, _ in amounts)
    weights = [usd if in_dollars else bill for usd, bill in amounts]
    whole = sum(weights) or 1
    return [weight / whole for weight in weights]


def _shares(groups: Sequence[Group]) -> list[float]:
    return _weights([(it.spend.usd_spent, it.spend.bill) for it in groups])


def _shortened(text: str, most_chars: int) -> str:
    return text if len(text) <= most_chars else text[: most_chars - 1] + "…"


def _words_about(group: Group) -> dict[str, str]:
    if not (facts := group.conversation):
        return {}
    return {
        "Date": iso_time(facts.start)[:10] if facts.start else "",
        "Client": facts.client,
        "Project": _shortened(facts.project, _PROJECT_CHARS),
        _TITLE: _shortened(facts.title, _MOST_TITLE_CHARS),
    }


def _figures(spend: Spend, share: float) -> dict[str, str]:
    """A cell is empty where there is nothing to say."""
    return {
        "Requests": f"{spend.requests:,}",
        "Input tokens": f"{spend.input_tokens:,}",
        "Spent": dollars(spend.usd_spent) if spend.is_priced else "",
        "Share": percent(share) if share else "",
        "Saved": dollars(spend.usd_saved) if spend.usd_saved else "",
        "Would save": dollars(spend.usd_would_save) if spend.usd_would_save else "",
        "Unpriced": f"{spend.unpriced:,}" if spend.unpriced else "",
    }


def groups_table(by: By, groups: Iterable[Group], limit: int | None = None) -> str:
    """Dearest first. A column with nothing in it is left out, and groups beyond the limit share one line."""
    ranked = dearest_first(groups)
    shares, heading = _shares(ranked), "Day (UTC)" if by is By.DAY else by.title()
    shown = ranked[:limit]
    lines = [
        {heading: group.name or "(unknown)"} | _words_about(group) | _figures(group.spend, share)
        for group, share in zip(shown, shares, strict=False)
    ]
    if rest := ranked[len(shown) :]:
        others = _figures(sum((it.spend for it in rest), Spend()), sum(shares[len(shown) :]))
        lines.append({heading: f"{len(rest):,} more"} | others)
    if not lines:
        return ""
    columns = [column for column in lines[0] if any(line.get(column) for line in lines)]
    if by is By.CONVERSATION:
        columns = [column for column in columns if column not in ("Input tokens", "Unpriced")]
    rows = [[line.get(column, "") or UNKNOWN for column in columns] for line in lines]
    if _TITLE in columns:
        _fit_titles(columns, rows)
    return table(columns, rows, left=columns.index("Requests"))


def _fit_titles(columns: Sequence[str], rows: Sequence[list[str]]) -> None:
    """Titles give way in a narrow terminal, where a line that wraps would make the table unreadable."""
    terminal = shutil.get_terminal_size(fallback=(0, 0)).columns
    too_wide_by = max(map(len, table(columns, rows).splitlines())) - terminal
    if terminal and too_wide_by > 0:
        at = columns.index(_TITLE)
        room = max(max(len(row[at]) for row in rows) - too_wide_by, _LEAST_TITLE_CHARS)
        for row in rows:
            row[at] = _shortened(row[at], room)


def groups_json(groups: Iterable[Group]) -> list[dict[str, Any]]:
    def as_json(group: Group, share: float) -> dict[str, Any]:
        figures = asdict(group.spend) | {"share": share}
        if not group.spend.is_priced:
            figures |= dict.fromkeys(("usd_spent", "usd_saved", "usd_would_save"))
        facts = {}
        if group.conversation:
            start = group.conversation.start
            facts = asdict(group.conversation) | {"start": iso_time(start) if start else None}
        return {"name": group.name} | facts | figures

    ranked = dearest_first(groups)
    return list(map(as_json, ranked, _shares(ranked)))


def _cause_shares(causes: Sequence[CauseSum]) -> list[float]:
    return _weights([(it.usd, it.bill) for it in causes])


def causes_table(causes: Iterable[CauseSum], limit: int | None = None) -> str:
    """`causes` come dearest first, as `CauseSums` gives them."""
    ranked = list(causes)
    shares, shown = _cause_shares(ranked), ranked[:limit]
    lines = [
        (cause_words(it.cause, it.name), f"{it.requests:,}", it.usd, share)
        for it, share in zip(shown, shares, strict=False)
    ]
    if rest := ranked[len(shown) :]:
        lines.append((count(len(rest), "smaller cause"), "", sum(it.usd for it in rest), sum(shares[len(shown) :])))
    if any(it.usd for it in ranked):
        rows = [[words, requests, dollars(usd or None), percent(share)] for words, requests, usd, share in lines]
        text = table(["Cause", "Requests", "Spent", "Share"], rows)
    else:
        rows = [[words, requests, percent(share)] for words, requests, _, share in lines]
        text = table(["Cause", "Requests", "Share"], rows) if rows else ""
    return f"{text}\n{_LEGEND}" if any(it.cause is Cause.HISTORY for it in shown) else text


def causes_json(causes: Iterable[CauseSum]) -> list[dict[str, Any]]:
    def as_json(it: CauseSum, share: float) -> dict[str, Any]:
        found = {"cause": it.cause, "name": it.name, "words": cause_words(it.cause, it.name), "requests": it.requests}
        found |= {"bill": it.bill, "usd_spent": it.usd or None, "share": share}
        return found | {"was_called": bool(it.uses)} if it.cause is Cause.TOOL_DEFINITIONS and it.name else found

    ranked = list(causes)
    return list(map(as_json, ranked, _cause_shares(ranked)))


def advice_text(advice: Sequence[Advice]) -> str:
    lines = ["To spend less"] if advice else []
    for number, it in enumerate(advice, 1):
        lines += [f"{number}. Up to {dollars(it.usd)}: {it.finding}", f"   {it.step}"]
    return "\n".join(map(printable, lines))


def advice_json(advice: Sequence[Advice]) -> list[dict[str, Any]]:
    return list(map(asdict, advice))
