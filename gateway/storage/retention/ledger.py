"""Deleting ledger rows together with their totals."""

import secrets

from archive.sql import Sql, Statement
from gateway.ledger.counts import ERASED
from gateway.ledger.rollups import DAY, EVER, HOUR, MINUTE, WEEK, conditions
from gateway.ledger.totals import MEASURES
from gateway.storage.retention.vacuum import shrink, write_gently

_BATCH = 2_000
_KEYS = {
    "requests": "id",
    "period_totals": "span, start, caller, mode, model",
    "conversation_totals": "conversation, caller, mode",
    "sender_totals": "span, start, caller, mode, project, client",
    "cause_totals": "span, start, caller, cause, name",
}
_SUMS_BY_PERIOD = {
    "period_totals": list(MEASURES),
    "sender_totals": list(MEASURES),
    "cause_totals": ["requests", "uses", "bill", "usd"],
}


def _delete(sql: Sql, table: str, where: str, values: list[object]) -> int:
    [(found,)] = sql.query(f"SELECT COUNT(*) FROM {table} WHERE {where}", values)
    key = _KEYS[table]
    some = f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {where} LIMIT {_BATCH})"
    write_gently(sql, [some], [values for _ in range(0, found, _BATCH)], batch=1)
    return int(found)


def start_of_day(time: float) -> int:
    return max(int(time), 0) // DAY * DAY


def _cut_week(table: str, day: int) -> list[Statement]:
    """Adds up anew the week in which `day` falls, from its days that remain."""
    week, names, sums = day // WEEK * WEEK, _KEYS[table].removeprefix("span, start, "), _SUMS_BY_PERIOD[table]
    add_up = f"""
        INSERT INTO {table} ({_KEYS[table]}, {", ".join(sums)})
        SELECT {WEEK}, {week}, {names}, {", ".join(f"SUM({name})" for name in sums)}
        FROM {table} WHERE span = {DAY} AND start >= ? AND start < ? GROUP BY {names}
    """
    return [(f"DELETE FROM {table} WHERE span = {WEEK} AND start = ?", [(week,)]), (add_up, [(day, week + WEEK)])]


def prune(sql: Sql, before: float) -> int:
    """Whole days only, so that what is left still adds up. Gives the number of requests deleted."""
    day = start_of_day(before)
    for table in _SUMS_BY_PERIOD:
        _delete(sql, table, f"span = {WEEK} AND start <= ?", [day - WEEK])
        sql.write(_cut_week(table, day))
        _delete(sql, table, f"span IN ({MINUTE}, {HOUR}, {DAY}) AND start < ?", [day])
    _delete(sql, "conversation_totals", "last_time < ?", [day])
    if deleted := _delete(sql, "requests", "time < ?", [day]):
        shrink(sql)
    return deleted


def count_rows(sql: Sql, caller: str | None, before: float | None = None) -> int:
    where, values = conditions(caller, ("time < ?", before))
    return int(sql.query(f"SELECT COUNT(*) FROM requests WHERE {where}", values)[0][0])


def reset(sql: Sql, caller: str | None) -> None:
    """In one transaction, so that rows and totals agree even while a gateway writes.

    One caller's lifetime sums only lose their name: a metric that fell would be read as a restart.
    """
    statements: list[Statement] = []
    if caller is not None:
        renaming = [(ERASED + secrets.token_hex(8), caller)]
        statements += [
            (f"UPDATE period_totals SET caller = ? WHERE caller = ? AND span = {EVER}", renaming),
            ("UPDATE request_counts SET caller = ? WHERE caller = ?", renaming),
        ]
    where, values = conditions(caller)
    statements += [(f"DELETE FROM {table} WHERE {where}", [values]) for table in (*_KEYS, "request_counts")]
    sql.write(statements)
    shrink(sql)
