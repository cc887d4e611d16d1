"""Give rows their causes just before they are written.

To name a cache miss takes the request before it, which another worker or an earlier process may have served. So it is
looked up in the ledger, by the thread that writes rows, and only where a request may have missed.
"""

from collections import defaultdict
from collections.abc import Sequence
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
"""


@dataclass(frozen=True, slots=True)
class UnwrittenRow:
    row: LedgerRow
    billed: Billed | None = None


def _earlier(sql: Sql, row: LedgerRow, billed: Billed, unwritten: Sequence[LedgerRow]) -> Earlier | None:
    family = family_of(row.conversation)
    stored = map(read_row, sql.query(_LATEST, (family, family + "z", row.caller, row.time)))
    others = [it for it in (*stored, *unwritten[-_ROWS_SEARCHED:]) if it.id != row.id and it.input_tokens]
    others.sort(key=lambda it: it.time, reverse=True)
    requests = [(it, it.detail.cached) for it in others if it.detail.cached]
    if not requests:
        return None
    now = billed.outline.fingerprint
    before, cached = next((pair for pair in requests if goes_on_from(now, pair[1].fingerprint)), requests[0])
    renewals = [it for it in others if it.decision == Decision.RENEW and it.conversation == before.conversation]
    return Earlier(cached, idle_s=row.time - max(it.time for it in (before, *renewals)))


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
