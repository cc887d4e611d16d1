"""What is said once the client has left the screen."""

from collections.abc import Iterator

from archive.sql import Sql
from gateway.ledger.printing import printable, summary_line
from gateway.ledger.report import report_of_this_process
from gateway.ledger.rollups import this_writer
from gateway.ledger.rows import COLUMNS, LedgerRow, Status, read_row

_LAST_OF_EACH_CONVERSATION = f"""
    SELECT {", ".join(COLUMNS)} FROM (
        SELECT *, ROW_NUMBER() OVER (PARTITION BY conversation ORDER BY time DESC) AS from_end FROM requests
        WHERE time >= ? AND writer = ? AND mode = 'intervene' AND status = ? AND window_tokens IS NOT NULL
    ) AS numbered WHERE from_end = 1 ORDER BY time DESC
"""


def _own_tokens(row: LedgerRow) -> int:
    """The client's history as the model would count it."""
    return round(float(row.detail.features.get("own_tokens", 0) * row.detail.features.get("token_ratio", 1)))


def closing_lines(ledger: Sql, began: float) -> Iterator[str]:
    report = report_of_this_process(ledger)
    hint = " Add --mode intervene to act." * bool(report.observe.totals.requests)
    yield summary_line(report) + hint if report.sections else "No request to a model came through the gateway."
    rows = map(read_row, ledger.query(_LAST_OF_EACH_CONVERSATION, (began, this_writer(), Status.OK.value)))
    if row := next((row for row in rows if _own_tokens(row) > (row.window_tokens or 0)), None):
        yield (
            f"The client's own history (about {_own_tokens(row):,} tokens) has outgrown the window of "
            f"{printable(row.requested_model)} ({row.window_tokens:,}). Resuming it needs the gateway: "
            "use `gateway run --mode intervene` again."
        )
