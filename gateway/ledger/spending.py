"""The spend of a period, broken down. It is read from running totals, so its time hardly depends on the rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from archive.sql import Sql
from cortex.spending.causes import Cause
from cortex.spending.sums import By, CauseSum, CauseSums, ConversationFacts, Group, Spend, dearest_first
from gateway.ledger.rollups import (
    DAY,
    HOUR,
    MINUTE,
    MODEL,
    ROW_SUMS,
    SUMS,
    WEEK,
    ConversationTotals,
    conditions,
    conversations,
    pieces_since,
)
from gateway.ledger.rows import COLUMNS, causes_in, read_row
from gateway.ledger.totals import Totals
from gateway.ledger.wording import iso_time

_ALL = 2**62
_SPANS = {"period_totals": (MINUTE, HOUR, DAY), "sender_totals": (HOUR, DAY)}
# The table that is summed, and how a group is named there and in a single row.
_SOURCES = {
    By.DAY: ("period_totals", f"start / {DAY} * {DAY}", f"second / {DAY} * {DAY}"),
    By.MODEL: ("period_totals", "model", MODEL),
    By.CALLER: ("period_totals", "caller", "caller"),
    By.PROJECT: ("sender_totals", "project", "project"),
    By.CLIENT: ("sender_totals", "client", "client"),
}


def _rolled_up(sql: Sql, by: By, since: float | None, caller: str | None) -> Iterator[Group]:
    table, in_totals, in_row = _SOURCES[by]
    spans = _SPANS[table] if by is By.DAY else (*_SPANS[table], WEEK)
    (where, values), periods = pieces_since(since, caller, spans)
    found = sql.query(f"SELECT {in_row}, mode, {ROW_SUMS} FROM requests WHERE {where} GROUP BY 1, 2", values)
    for where, values in periods:
        found += sql.query(f"SELECT {in_totals}, mode, {SUMS} FROM {table} WHERE {where} GROUP BY 1, 2", values)
    for name, mode, *sums in found:
        if (totals := Totals(*sums)).has_traffic:
            yield Group(iso_time(name)[:10] if by is By.DAY else name, totals.spend(mode))


def _spend_since(sql: Sql, whole: ConversationTotals, since: float | None) -> Spend:
    if since is None or whole.first_time >= since:
        return whole.totals.spend(whole.mode)
    where, values = conditions(whole.caller, ("conversation = ?", whole.id), ("mode = ?", whole.mode))
    found = sql.query(f"SELECT {ROW_SUMS} FROM requests WHERE {where} AND time >= ? GROUP BY mode", [*values, since])
    return Totals(*found[0]).spend(whole.mode) if found else Spend()


def _by_conversation(sql: Sql, since: float | None, caller: str | None) -> Iterator[Group]:
    modes: dict[tuple[str, str], list[ConversationTotals]] = defaultdict(list)
    for found in conversations(sql, caller, _ALL, since):
        modes[found.id, found.caller].append(found)
    for latest, *others in modes.values():
        facts = ConversationFacts(latest.first_time, latest.client, latest.project, "", latest.session, latest.caller)
        spend = _spend_since(sql, latest, since)
        for other in others:
            facts = replace(facts, start=min(latest.first_time, other.first_time))
            spend += _spend_since(sql, other, since)
        yield Group(latest.id, spend, facts)


def spend_by(sql: Sql, by: By, since: float | None = None, caller: str | None = None) -> list[Group]:
    """Both modes together, dearest first. Titles are in the archive, and causes come from `spend_by_cause`."""
    if by is By.CONVERSATION:
        return dearest_first(_by_conversation(sql, since, caller))
    return dearest_first(_rolled_up(sql, by, since, caller))


def spend_by_cause(sql: Sql, since: float | None = None, caller: str | None = None) -> CauseSums:
    """They add up to the spend of the same period."""
    (where, values), periods = pieces_since(since, caller, (HOUR, DAY, WEEK))
    sums = CauseSums()
    for row in map(read_row, sql.query(f"SELECT {', '.join(COLUMNS)} FROM requests WHERE {where}", values)):
        sums.add_request(causes_in(row), row.usd_per_token)
    for where, values in periods:
        query = f"""
            SELECT cause, name, SUM(requests), SUM(uses), SUM(bill), SUM(usd) FROM cause_totals
            WHERE {where} GROUP BY 1, 2
        """
        sums.add_all(CauseSum(Cause(cause), *rest) for cause, *rest in sql.query(query, values))
    return sums
