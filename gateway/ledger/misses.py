"""Give rows their causes just before they are written.

To name a cache miss takes the request before it, which another worker or an earlier process may have served. So it is
looked up in the ledger, by the thread that writes rows, and only where a request may have missed.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archive.sql import Sql
from cortex.model.identity import family_of
from cortex.routing.route import Decision
from cortex.spending.causes import Billed, Earlier, causes_of, goes_on_from, may_have_missed
from gateway.ledger.rows import COLUMNS, LedgerRow, read_row, write_rows

_ROWS_SEARCHED = 30
# A change of the system text may change the end of a conversation's id, so its whole family is searched.
# The expressions keep SQLite on the index of conversations. It would else read all of a caller's rows for a new one.
_LATEST = f"""
    SELECT {", ".join(COLUMNS)} FROM requests WHERE id IN (
        SELECT id FROM requests WHERE conversation >= ? AND conversation < ? AND caller || '' = ? AND time + 0 <= ?
        ORDER BY time + 0 DESC LIMIT {_ROWS_SEARCHED})
    ORDER BY time + 0 DESC
"""


@dataclass(frozen=True, slots=True)
class UnwrittenRow:
    row: LedgerRow
    billed: Billed | None = None


def _newest_first(sql: Sql, row: LedgerRow, unwritten: Sequence[LedgerRow]) -> Iterator[LedgerRow]:
    """A stored row is parsed only when it is reached, since the first is nearly always the one."""
    family = family_of(row.conversation)
    stored = map(read_row, sql.query(_LATEST, (family, family + "z", row.caller, row.time)))
    waiting = sorted(unwritten[-_ROWS_SEARCHED:], key=lambda it: it.time, reverse=True)
    merged = heapq.merge(stored, waiting, key=lambda it: it.time, reverse=True)
    return (it for it in merged if it.id != row.id and it.input_tokens)


def _earlier(sql: Sql, row: LedgerRow, billed: Billed, unwritten: Sequence[LedgerRow]) -> Earlier | None:
    """The latest request that this one goes on from, or else the latest of all."""
    renewed_at: dict[str, float] = {}
    latest = None
    for other in _newest_first(sql, row, unwritten):
        if other.decision == Decision.RENEW:
            renewed_at.setdefault(other.conversation, other.time)
        if cached := other.detail.cached:
            earlier = Earlier(cached, idle_s=row.time - renewed_at.get(other.conversation, other.time))
            if goes_on_from(billed.outline.fingerprint, cached.fingerprint):
                return earlier
            latest = latest or earlier
    return latest


def write_with_causes(sql: Sql, batch: Sequence[UnwrittenRow]) -> None:
    families: dict[tuple[str, str], list[LedgerRow]] = defaultdict(list)
    for unwritten in batch:
        row, billed = unwritten.row, unwritten.billed
        family = families[row.caller, family_of(row.conversation)]
        if billed:
            is_suspect = row.conversation and may_have_missed(billed)
            row.detail.causes = causes_of(billed, _earlier(sql, row, billed, family) if is_suspect else None)
        family.append(row)
    write_rows(sql, [unwritten.row for unwritten in batch])
