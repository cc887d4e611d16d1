"""Running totals by cause. A row's causes are in its JSON, so these are added up here and not by the database."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from archive.sql import Statement
from cortex.spending.causes import Share
from cortex.spending.sums import CauseSums
from gateway.ledger.rollups import DAY, HOUR, UNCOUNTED, WEEK

# One row stands for all that were added up with it: if it is not this batch's, the batch has been written before.
_ADD = f"""
    INSERT INTO cause_totals (span, start, caller, cause, name, requests, uses, bill, usd)
    SELECT ?, ?, ?, ?, ?, ?, ?, ?, ? FROM requests WHERE id = ? AND {UNCOUNTED}
    ON CONFLICT (span, start, caller, cause, name) DO UPDATE SET
        requests = cause_totals.requests + excluded.requests, uses = cause_totals.uses + excluded.uses,
        bill = cause_totals.bill + excluded.bill, usd = cause_totals.usd + excluded.usd
"""


@dataclass(frozen=True, slots=True)
class RowCauses:
    id: str
    time: float
    caller: str
    shares: Sequence[Share]
    usd_per_token: float | None


def add_causes(rows: Iterable[RowCauses], writer: int, batch: int) -> Statement:
    """For rows that the ledger does not hold yet. It must run after they are inserted, and before `roll_up`."""
    hours: dict[tuple[int, str], list[RowCauses]] = defaultdict(list)
    for row in rows:
        hours[int(row.time) // HOUR * HOUR, row.caller].append(row)
    values = []
    for (hour, caller), of_hour in hours.items():
        sums = CauseSums()
        for row in of_hour:
            sums.add_request(row.shares, row.usd_per_token)
        guard = of_hour[0].id, writer, batch, writer, batch
        for it in sums:
            figures = caller, str(it.cause), str(it.name), it.requests, it.uses, it.bill, it.usd
            values += [(span, hour // span * span, *figures, *guard) for span in (HOUR, DAY, WEEK)]
    return _ADD, values
