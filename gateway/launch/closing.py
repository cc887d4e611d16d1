"""What is said once the client has left the screen."""

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from archive.sql import Sql
from gateway.launch.base import Launch
from gateway.launch.resuming import resume_arguments
from gateway.ledger.printing import printable
from gateway.ledger.report import Report, build_report, report_of_this_process
from gateway.ledger.report_text import summary_line
from gateway.ledger.rollups import conversations, this_writer
from gateway.ledger.rows import COLUMNS, LedgerRow, folder_key, read_row

# A gateway writes its rows twice a second.
_LEDGER_DELAY_S = 0.6
_MOST = 1_000
_LAST_ANSWERS = f"""
    SELECT {", ".join(COLUMNS)} FROM requests
    WHERE time >= ? AND writer = ? AND status = 'ok' AND format != '' ORDER BY time DESC LIMIT 20
"""


@dataclass(frozen=True)
class Ending:
    command: str
    """As the user typed it."""
    launch: Launch
    """With the user's own arguments."""
    run_options: Sequence[str]
    began: float
    standing_origin: str
    """Of the standing gateway that the client was left with, if any."""


def closing_lines(ledger: Sql, ending: Ending) -> Iterator[str]:
    report = report_of_this_process(ledger)
    if ending.standing_origin and not report.sections:
        yield from _lines_for_standing(ledger, ending)
        return
    yield _summary(report)
    if not (last := _last_turn(ledger, ending.began)):
        return
    if _has_outgrown_its_window(last):
        yield (
            f"The client's own history (about {_own_tokens(last):,} tokens) has outgrown the window of "
            f"{printable(last.requested_model)} ({last.window_tokens:,}). Resuming it needs the gateway."
        )
    if arguments := resume_arguments(ending.launch, last.session):
        yield _resume_line(["gateway", "run", *ending.run_options, "--", ending.command, *arguments])


def _lines_for_standing(ledger: Sql, ending: Ending) -> Iterator[str]:
    """Its ledger does not tell this client's requests from those of another that ran beside it."""
    time.sleep(_LEDGER_DELAY_S)
    meanwhile = build_report(ledger, ending.began)
    figures = f" Meanwhile, for all clients: {summary_line(meanwhile)}" if meanwhile.sections else ""
    yield f"Used the standing gateway at {ending.standing_origin}.{figures}"
    if meanwhile.sections and (arguments := resume_arguments(ending.launch, _only_session(ledger, ending))):
        through_run = ["gateway", "run", *ending.run_options, "--"] if ending.launch.upstream else []
        yield _resume_line([*through_run, ending.command, *arguments])


def _only_session(ledger: Sql, ending: Ending) -> str:
    """The id of the one conversation that this client has had in this folder meanwhile, if it is just one."""
    here = conversations(ledger, None, _MOST, ending.began, folder_key=folder_key(str(Path.cwd())))
    # The ledger calls Claude Code claude-code.
    sessions = {it.session for it in here if it.client.startswith(ending.launch.client)}
    return sessions.pop() if len(sessions) == 1 else ""


def _resume_line(command: Sequence[str]) -> str:
    return f"To resume: {printable(shlex.join(command))}"


def _summary(report: Report) -> str:
    if not report.sections:
        return "No request to a model came through the gateway."
    if report.observe.totals.requests:
        return f"{summary_line(report)} Add --mode intervene to act."
    return summary_line(report)


def _last_turn(ledger: Sql, began: float) -> LedgerRow | None:
    """Of the conversation that would be resumed: not of a finished sub-agent, nor a request for a title."""
    rows = [read_row(values) for values in ledger.query(_LAST_ANSWERS, (began, this_writer()))]
    with_history = [row for row in rows if row.detail.features.get("rounds")]
    return next(iter(with_history or rows), None)


def _own_tokens(row: LedgerRow) -> int:
    """The client's history as the model would count it."""
    return round(float(row.detail.features.get("own_tokens", 0) * row.detail.features.get("token_ratio", 1)))


def _has_outgrown_its_window(row: LedgerRow) -> bool:
    """A request that the model took although it was larger shows that the window on record is too small."""
    if row.mode != "intervene" or row.window_tokens is None:
        return False
    sent = max((round_.usage.input for round_ in row.detail.rounds if round_.usage), default=0)
    return sent <= row.window_tokens < _own_tokens(row)
