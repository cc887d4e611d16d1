"""Running totals by period and by conversation, written in one transaction with the rows that they add up."""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Any

from archive.sql import Row, Sql, Statement, placeholders
from gateway.ledger.counts import count_requests
from gateway.ledger.totals import MEASURES, Totals

MINUTE, HOUR, DAY = 60, 3_600, 86_400
WEEK = 7 * DAY
"""These begin on Thursdays, as Unix time does."""
EVER = 0
"""The span of totals that retention leaves alone, so that counters never fall."""

MODEL = "CASE WHEN resolved_model <> '' THEN resolved_model ELSE requested_model END"
_NAMES = ", ".join(MEASURES)
ROW_SUMS = ", ".join(f"SUM({expression})" for expression in MEASURES.values())
_NAMED_ROW_SUMS = ", ".join(f"SUM({expression}) AS {name}" for name, expression in MEASURES.items())
SUMS = ", ".join(f"SUM({name})" for name in MEASURES)
_SENDER_COLUMNS = ("client", "project", "folder_key", "session")
_SENDER = ", ".join(_SENDER_COLUMNS)
_IDS_AT_ONCE = 500
# A database driver may run a transaction again when it cannot tell whether the first one was committed.
UNCOUNTED = "writer = ? AND batch = ? AND NOT EXISTS (SELECT 1 FROM counted_batches WHERE writer = ? AND batch = ?)"
_BATCHES_REMEMBERED = 20


def _adding_to(table: str) -> str:
    return ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in MEASURES)


def _spans(*spans: int) -> str:
    return "(" + " UNION ALL ".join(f"SELECT {span} AS span" for span in spans) + ") AS spans"


def _latest_known(column: str) -> str:
    return f"{column} = COALESCE(NULLIF(excluded.{column}, ''), conversation_totals.{column})"


_ROLL_UP = (
    f"""
    INSERT INTO period_totals (span, start, caller, mode, model, {_NAMES})
    SELECT span, COALESCE(start / NULLIF(span, 0) * span, 0), caller, mode, model, {SUMS}
    FROM (
        SELECT second / {MINUTE} * {MINUTE} AS start, caller, mode, {MODEL} AS model, {_NAMED_ROW_SUMS}
        FROM requests WHERE {UNCOUNTED} GROUP BY 1, 2, 3, 4
    ) AS minutes, {_spans(EVER, MINUTE, HOUR, DAY, WEEK)}
    WHERE TRUE GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT (span, start, caller, mode, model) DO UPDATE SET {_adding_to("period_totals")}
    """,
    f"""
    INSERT INTO conversation_totals (conversation, caller, mode, model, first_time, last_time, {_SENDER}, {_NAMES})
    SELECT conversation, caller, mode, MAX({MODEL}), MIN(time), MAX(time),
        {", ".join(f"MAX({name})" for name in _SENDER_COLUMNS)}, {ROW_SUMS}
    FROM requests WHERE {UNCOUNTED} AND conversation <> '' GROUP BY 1, 2, 3
    ON CONFLICT (conversation, caller, mode) DO UPDATE SET {_adding_to("conversation_totals")}, model = excluded.model,
        {", ".join(map(_latest_known, _SENDER_COLUMNS))},
        first_time = CASE WHEN excluded.first_time < conversation_totals.first_time
            THEN excluded.first_time ELSE conversation_totals.first_time END,
        last_time = CASE WHEN excluded.last_time > conversation_totals.last_time
            THEN excluded.last_time ELSE conversation_totals.last_time END
    """,
    f"""
    INSERT INTO sender_totals (span, start, caller, mode, project, client, {_NAMES})
    SELECT span, start / span * span, caller, mode, project, client, {SUMS}
    FROM (
        SELECT second / {HOUR} * {HOUR} AS start, caller, mode, project, client, {_NAMED_ROW_SUMS}
        FROM requests WHERE {UNCOUNTED} GROUP BY 1, 2, 3, 4, 5
    ) AS hours, {_spans(HOUR, DAY, WEEK)}
    WHERE TRUE GROUP BY 1, 2, 3, 4, 5, 6
    ON CONFLICT (span, start, caller, mode, project, client) DO UPDATE SET {_adding_to("sender_totals")}
    """,
    count_requests(UNCOUNTED),
)


@cache
def _writer(process: int) -> int:
    return secrets.randbits(62)


def this_writer() -> int:
    """Marks the rows of this process, and of no process forked from it."""
    return _writer(os.getpid())


def roll_up(writer: int, batch: int) -> list[Statement]:
    return [
        *[(statement, [(writer, batch) * 2]) for statement in _ROLL_UP],
        ("INSERT INTO counted_batches (writer, batch) VALUES (?, ?) ON CONFLICT DO NOTHING", [(writer, batch)]),
        ("DELETE FROM counted_batches WHERE writer = ? AND batch < ?", [(writer, batch - _BATCHES_REMEMBERED)]),
    ]


Where = tuple[str, list[Any]]


def conditions(caller: str | None, *others: tuple[str, Any]) -> Where:
    """A WHERE clause and its parameters. A condition whose value is None is left out."""
    given = [(condition, value) for condition, value in (("caller = ?", caller), *others) if value is not None]
    return " AND ".join(condition for condition, _ in given) or "TRUE", [value for _, value in given]


@dataclass(frozen=True, slots=True)
class Cell:
    start: int
    mode: str
    model: str
    totals: Totals


def _cells(sql: Sql, query: str, values: Sequence[Any]) -> list[Cell]:
    return [Cell(*row[:3], totals=Totals(*row[3:])) for row in sql.query(f"{query} GROUP BY 1, 2, 3", values)]  # type: ignore[misc]


def _from_rows(sql: Sql, step: int, where: str, values: Sequence[Any]) -> list[Cell]:
    return _cells(
        sql, f"SELECT second / {step} * {step}, mode, {MODEL}, {ROW_SUMS} FROM requests WHERE {where}", values
    )


def _from_periods(sql: Sql, step: int, where: str, values: Sequence[Any]) -> list[Cell]:
    return _cells(sql, f"SELECT start / {step} * {step}, mode, model, {SUMS} FROM period_totals WHERE {where}", values)


def pieces_since(since: float | None, caller: str | None, spans: Sequence[int]) -> tuple[Where, list[Where]]:
    """Exactly the rows from `since` on: single rows up to a full minute, minutes up to a full hour, and so on."""
    starts = [ceil((since or 0) / span) * span for span in spans]
    rows = conditions(caller, ("time >= ?", since or 0), ("time < ?", starts[0]))
    periods = [
        conditions(caller, ("span = ?", span), ("start >= ?", start), ("start < ?", end))
        for span, start, end in zip(spans, starts, [*starts[1:], None], strict=True)
    ]
    return rows, periods


def cells_since(sql: Sql, since: float | None, caller: str | None, step: int = DAY) -> list[Cell]:
    rows, periods = pieces_since(since, caller, [span for span in (MINUTE, HOUR, DAY, WEEK) if step % span == 0])
    cells = _from_rows(sql, step, *rows)
    for period in periods:
        cells += _from_periods(sql, step, *period)
    return cells


@dataclass(frozen=True, slots=True)
class CallerTotals:
    caller: str
    mode: str
    totals: Totals


def totals_by_caller(sql: Sql, since: float | None) -> list[CallerTotals]:
    """Whoever spent most comes first."""
    (where, values), periods = pieces_since(since, None, (MINUTE, HOUR, DAY, WEEK))
    found = sql.query(f"SELECT caller, mode, {ROW_SUMS} FROM requests WHERE {where} GROUP BY 1, 2", values)
    for where, values in periods:
        found += sql.query(f"SELECT caller, mode, {SUMS} FROM period_totals WHERE {where} GROUP BY 1, 2", values)
    parts = defaultdict(list)
    for caller, mode, *sums in found:
        parts[caller, mode].append(Totals(*sums))
    callers = [CallerTotals(caller, mode, Totals.of(totals)) for (caller, mode), totals in parts.items()]
    asking = [it for it in callers if it.totals.requests]
    return sorted(asking, key=lambda it: (-it.totals.usd_spent, -it.totals.input_tokens, it.caller))


def cells_ever(sql: Sql, caller: str | None) -> list[Cell]:
    return _from_periods(sql, DAY, *conditions(caller, ("span = ?", EVER)))


def in_groups(ids: Sequence[str]) -> list[Sequence[str]]:
    """Few enough for one statement."""
    return [ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE)]


def cells_of_requests(sql: Sql, ids: Sequence[str]) -> list[Cell]:
    groups = in_groups(list(dict.fromkeys(ids)))
    return [cell for group in groups for cell in _from_rows(sql, DAY, f"id IN ({placeholders(group)})", group)]


def cells_of_this_process(sql: Sql) -> list[Cell]:
    return _from_rows(sql, DAY, "writer = ?", [this_writer()])


def totals_by(cells: Sequence[Cell], attribute: str) -> dict[Any, Totals]:
    groups = defaultdict(list)
    for cell in cells:
        groups[getattr(cell, attribute)].append(cell.totals)
    return {key: Totals.of(groups[key]) for key in sorted(groups)}


@dataclass(frozen=True, slots=True)
class ConversationTotals:
    id: str
    mode: str
    model: str
    first_time: float
    last_time: float
    caller: str
    client: str
    project: str
    folder_key: str
    session: str
    totals: Totals


CONVERSATION_FACTS = ("conversation", "mode", "model", "first_time", "last_time", "caller", *_SENDER_COLUMNS)
CONVERSATION_COLUMNS = ", ".join([*CONVERSATION_FACTS, *MEASURES])


def read_conversation(values: Row) -> ConversationTotals:
    """From a query that selects `CONVERSATION_COLUMNS`."""
    about = len(values) - len(MEASURES)
    return ConversationTotals(*values[:about], totals=Totals(*values[about:]))  # type: ignore[misc]


def conversations(
    sql: Sql,
    caller: str | None,
    last: int,
    since: float | None = None,
    conversation: str | None = None,
    session: str | None = None,
    folder_key: str | None = None,
) -> list[ConversationTotals]:
    """The most recently used first."""
    where, values = conditions(
        caller,
        ("last_time >= ?", since),
        ("conversation = ?", conversation),
        ("session = ?", session),
        ("folder_key = ?", folder_key),
    )
    query = f"SELECT {CONVERSATION_COLUMNS} FROM conversation_totals WHERE {where} ORDER BY last_time DESC LIMIT ?"
    return list(map(read_conversation, sql.query(query, [*values, last])))
