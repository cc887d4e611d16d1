"""What is said once the client has left the screen."""

import time
from collections.abc import Iterator

from archive.sql import Sql
from gateway.ledger.printing import printable, summary_line
from gateway.ledger.report import Report, build_report, report_of_this_process
from gateway.ledger.rollups import this_writer
from gateway.ledger.rows import COLUMNS, LedgerRow, Status, read_row

# A gateway writes its rows twice a second.
_LEDGER_DELAY_S = 0.6
_LAST_OF_EACH_CONVERSATION = f"""
    SELECT {", ".join(COLUMNS)} FROM (
        SELECT *, ROW_NUMBER() OVER (PARTITION BY conversation ORDER BY time DESC) AS from_end FROM requests
        WHERE time >= ? AND writer = ? AND mode = 'intervene' AND status = ? AND window_tokens IS NOT NULL
    ) AS numbered WHERE from_end = 1 ORDER BY time DESC
"""


def _own_tokens(row: LedgerRow) -> int:
    """The client's history as the model would count it."""
    return round(float(row.detail.features.get("own_tokens", 0) * row.detail.features.get("token_ratio", 1)))


def _summary(report: Report) -> str:
    if not report.sections:
        return "No request to a model came through the gateway."
    if report.observe.totals.requests:
        return f"{summary_line(report)} Add --mode intervene to act."
    return summary_line(report)


def closing_lines(ledger: Sql, began: float, standing_origin: str) -> Iterator[str]:
    report = report_of_this_process(ledger)
    if report.sections or not standing_origin:
        yield _summary(report)
    else:
        time.sleep(_LEDGER_DELAY_S)
        meanwhile = build_report(ledger, began)
        figures = f" Meanwhile, for all clients: {_summary(meanwhile)}" if meanwhile.sections else ""
        yield f"Used the standing gateway at {standing_origin}.{figures}"
    rows = map(read_row, ledger.query(_LAST_OF_EACH_CONVERSATION, (began, this_writer(), Status.OK.value)))
    if row := next((row for row in rows if _own_tokens(row) > (row.window_tokens or 0)), None):
        yield (
            f"The client's own history (about {_own_tokens(row):,} tokens) has outgrown the window of "
            f"{printable(row.requested_model)} ({row.window_tokens:,}). Resuming it needs the gateway: "
            "use `gateway run --mode intervene` again."
        )
