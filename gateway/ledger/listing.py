"""Pages of conversations and of requests, searched and sorted by the database."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from archive.sql import Sql
from gateway.ledger.rollups import CONVERSATION_COLUMNS, ConversationTotals, Where, conditions, read_conversation
from gateway.ledger.rows import COLUMNS, LedgerRow, read_row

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
_SEARCHED = "LOWER(conversation || ' ' || session || ' ' || project || ' ' || client || ' ' || model || ' ' || caller)"
_MOST_WORDS = 10
_MOST_SORTED = 10_000


@dataclass(frozen=True, slots=True)
class Selection:
    """Which items to list. None leaves a field unrestricted, and an empty name asks for the unknown ones."""

    caller: str | None = None
    since: float | None = None
    mode: str | None = None
    project: str | None = None
    client: str | None = None
    conversation: str | None = None
    search: str = ""
    """Words that must all occur in the conversation's id, session, project, client, model or caller."""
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
    return conditions(selection.caller, (f"{time_column} >= ?", selection.since), *equal)


def _matching(search: str) -> Where:
    words = search.replace("\0", "").split()[:_MOST_WORDS]
    escaped = [word.replace("!", "!!").replace("%", "!%").replace("_", "!_") for word in words]
    return conditions(None, *[(f"{_SEARCHED} LIKE LOWER(?) ESCAPE '!'", f"%{word}%") for word in escaped])


def _page(sql: Sql, select: str, where: Where, order: Sequence[str], selection: Selection) -> Page[Any]:
    direction = "ASC" if selection.ascending else "DESC"
    query = f"{select} WHERE {where[0]} ORDER BY {', '.join(f'{it} {direction}' for it in order)} LIMIT ? OFFSET ?"
    size = selection.page_size
    found = sql.query(query, [*where[1], size + 1, (max(selection.page, 1) - 1) * size])
    return Page(found[:size], has_more=len(found) > size)


def conversation_page(sql: Sql, selection: Selection) -> Page[ConversationTotals]:
    """A conversation that was used since `since` comes with all its figures, once for each mode."""
    where = _all_of(_equal(selection, "last_time"), _matching(selection.search))
    order = CONVERSATION_ORDERS[selection.order], "conversation", "caller", "mode"
    page = _page(sql, f"SELECT {CONVERSATION_COLUMNS} FROM conversation_totals", where, order, selection)
    return Page(list(map(read_conversation, page.items)), page.has_more)


def _in_matching_conversations(sql: Sql, search: str) -> Where:
    where, values = _matching(search)
    [(matches,)] = sql.query(f"SELECT COALESCE(SUM(requests), 0) FROM conversation_totals WHERE {where}", values)
    # SQLite would fetch and sort every match. Where they are many, it is quicker to read in order until the page is
    # full, and an expression in place of the column makes it do that.
    column = "conversation || ''" if matches > _MOST_SORTED else "conversation"
    return f"{column} IN (SELECT conversation FROM conversation_totals WHERE {where})", values


def request_page(
    sql: Sql, selection: Selection, status: str | None = None, decision: str | None = None
) -> Page[LedgerRow]:
    """The search finds a request by its id, or else the requests of the conversations that it matches."""
    parts = [_equal(selection, "time"), conditions(None, ("status = ?", status), ("decision = ?", decision))]
    if (search := selection.search.strip()).startswith("rq_"):
        parts.append(("id = ?", [search.replace("\0", "")]))
    elif search:
        parts.append(_in_matching_conversations(sql, search))
    order = REQUEST_ORDERS[selection.order], "id"
    page = _page(sql, f"SELECT {', '.join(COLUMNS)} FROM requests", _all_of(*parts), order, selection)
    return Page(list(map(read_row, page.items)), page.has_more)
