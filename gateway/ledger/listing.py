"""Pages of conversations and of requests, searched and sorted by the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from archive.sql import Sql, placeholders
from gateway.ledger.rollups import (
    CONVERSATION_COLUMNS,
    CONVERSATION_FACTS,
    ROW_SUMS,
    ConversationTotals,
    Where,
    conditions,
    read_conversation,
)
from gateway.ledger.rows import COLUMNS, LedgerRow, read_row
from gateway.ledger.totals import ERRORS

Item = TypeVar("Item")

CONVERSATION_ORDERS = {
    "time": "last_time",
    "start": "first_time",
    "spent": "usd_spent",
    "saved": "usd_without - usd_with",
    "requests": "requests",
    "tokens": "input_tokens",
}
REQUEST_ORDERS = {"time": "time", "spent": "COALESCE(cost, 0)", "tokens": "input_tokens", "latency": "latency_ms"}
REQUEST_KINDS = {
    "errors": ERRORS,
    "folds": "decision = 'fold'",
    "fallbacks": "decision = 'fallback'",
    "renewals": "decision = 'renew'",
    "recalls": "recalls > 0",
    "defects": "defects > 0",
    "relayed": "format = ''",
}
"""The index `requests_listed` holds every column that a list filters by."""
_SEARCHED = "LOWER(conversation || ' ' || session || ' ' || project || ' ' || client || ' ' || model || ' ' || caller)"
_MOST_WORDS = 10
_MOST_SORTED = 10_000


@dataclass(frozen=True, slots=True)
class Selection:
    """Which items to list. None leaves a field unrestricted, and an empty name asks for the unknown ones."""

    caller: str | None = None
    since: float | None = None
    until: float | None = None
    mode: str | None = None
    project: str | None = None
    client: str | None = None
    conversation: str | None = None
    search: str = ""
    """Words that must all occur in the conversation's id, session, project, client, model or caller."""
    titled: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each of `search_words`, the conversations that match it anyway. The ledger holds no titles."""
    order: str = "time"
    """A key of `CONVERSATION_ORDERS` or `REQUEST_ORDERS`."""
    ascending: bool = False
    page: int = 1
    page_size: int = 50


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    has_more: bool


def _all_of(*parts: Where) -> Where:
    return " AND ".join(where for where, _ in parts), [value for _, values in parts for value in values]


def _equal(selection: Selection, time_column: str) -> Where:
    names = "mode", "project", "client", "conversation"
    equal = [(f"{name} = ?", getattr(selection, name)) for name in names]
    period = (f"{time_column} >= ?", selection.since), (f"{time_column} < ?", selection.until)
    return conditions(selection.caller, *period, *equal)


def search_words(search: str) -> list[str]:
    return search.replace("\0", "").split()[:_MOST_WORDS]


def _matching(selection: Selection) -> Where:
    parts: list[Where] = [("TRUE", [])]
    for word in search_words(selection.search):
        escaped = word.replace("!", "!!").replace("%", "!%").replace("_", "!_")
        condition = f"{_SEARCHED} LIKE LOWER(?) ESCAPE '!'"
        if titled := selection.titled.get(word, ()):
            condition += f" OR conversation IN ({placeholders(titled)})"
        parts.append((f"({condition})", [f"%{escaped}%", *titled]))
    return _all_of(*parts)


def _page(sql: Sql, select: str, values: Sequence[Any], order: Sequence[str], selection: Selection) -> Page[Any]:
    direction = "ASC" if selection.ascending else "DESC"
    query = f"{select} ORDER BY {', '.join(f'{it} {direction}' for it in order)} LIMIT ? OFFSET ?"
    size = selection.page_size
    found = sql.query(query, [*values, size + 1, (max(selection.page, 1) - 1) * size])
    return Page(found[:size], has_more=len(found) > size)


def conversation_page(sql: Sql, selection: Selection) -> Page[ConversationTotals]:
    """Each comes once for each mode, with the figures of its requests from `since` on."""
    where, values = _all_of(_equal(selection, "last_time"), _matching(selection))
    select = f"SELECT {CONVERSATION_COLUMNS} FROM conversation_totals WHERE {where}"
    if (since := selection.since) is not None:
        facts = ", ".join(f"older.{name}" for name in CONVERSATION_FACTS)
        # CROSS JOIN makes SQLite begin with the few conversations that straddle the period's start.
        select = f"""
            SELECT * FROM (
                {select} AND first_time >= ?
                UNION ALL
                SELECT {facts}, {ROW_SUMS} FROM (
                    SELECT {", ".join(CONVERSATION_FACTS)} FROM conversation_totals WHERE {where} AND first_time < ?
                ) AS older CROSS JOIN requests
                WHERE requests.conversation = older.conversation AND requests.caller = older.caller
                    AND requests.mode = older.mode AND time >= ?
                GROUP BY {facts}
            ) AS in_period
        """
        values = [*values, since, *values, since, since]
    order = CONVERSATION_ORDERS[selection.order], "conversation", "caller", "mode"
    page = _page(sql, select, values, order, selection)
    return Page(list(map(read_conversation, page.items)), page.has_more)


def _by_conversations(sql: Sql, selection: Selection, kind: str | None) -> tuple[Where, str]:
    """The condition and order for the requests of the conversations that are named or searched for.

    SQLite cannot know how many those are. An expression in place of a column keeps it off that column's index.
    """
    where, values = _all_of(
        conditions(selection.caller, ("conversation = ?", selection.conversation)), _matching(selection)
    )
    totals = "SELECT COALESCE(SUM(requests), 0), MAX(last_time) FROM conversation_totals"
    [(matches, last_time)] = sql.query(f"{totals} WHERE {where}", values)
    found, order = f"IN (SELECT conversation FROM conversation_totals WHERE {where})", REQUEST_ORDERS[selection.order]
    others = replace(selection, conversation=None)
    if matches <= _MOST_SORTED:
        return _all_of(_equal(others, "time"), (f"conversation {found}", values)), f"{order} + 0"
    # So many are best read in order until the page is full.
    if selection.order == "spent" and selection.since is None and kind is None:
        bound = conditions(None, ("caller || '' = ?", selection.caller))
        others = replace(others, caller=None)
    else:
        bound = "time <= ?", [last_time]
    return _all_of(_equal(others, "time"), bound, (f"conversation || '' {found}", values)), order


def request_page(sql: Sql, selection: Selection, kind: str | None = None) -> Page[LedgerRow]:
    """`kind` is a key of `REQUEST_KINDS`. The search finds a request by its id, or else by its conversation."""
    selected, order = _equal(selection, "time"), REQUEST_ORDERS[selection.order]
    words = search_words(selection.search)
    if words and words[0].startswith("rq_"):
        selected = _all_of(selected, ("id = ?", [words[0]]))
    elif words or selection.conversation:
        selected, order = _by_conversations(sql, selection, kind)
    where, values = _all_of((REQUEST_KINDS[kind] if kind else "TRUE", []), selected)
    page = _page(sql, f"SELECT {', '.join(COLUMNS)} FROM requests WHERE {where}", values, (order, "id"), selection)
    return Page(list(map(read_row, page.items)), page.has_more)
