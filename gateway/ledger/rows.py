"""One row for each request.

"With" and "without" are with and without the gateway. In intervene mode the first is what happened and the second
an estimate; in observe mode it is the other way round. Bills are in units of one uncached input token.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from pathlib import PureWindowsPath
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from archive.pointer import encode
from archive.sql import Row, Sql, placeholders
from cortex.model.prompt import Usage
from cortex.spending.causes import Cached, Cause, Share
from gateway.ledger.cause_totals import RowCauses, add_causes
from gateway.ledger.rollups import conditions, in_groups, roll_up, this_writer
from gateway.ledger.totals import ASKED
from gateway.wire.jsonio import dumps, loads


class Status(StrEnum):
    OK = "ok"
    UPSTREAM_ERROR = "upstream_error"
    BROKEN = "broken"
    """The upstream could not be reached, or its reply broke off."""
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """By the gateway itself."""
    FAILED = "failed"
    """A fault in the gateway."""


class Purpose(StrEnum):
    ANSWER = "answer"
    RETRY = "retry"
    RECALL = "recall"
    REPAIR = "repair"
    EXPANSION = "expansion"
    RENEWAL = "renewal"


@dataclass(slots=True)
class UpstreamRound:
    purpose: Purpose
    estimated_tokens: int
    http_status: int = 0
    ms: float = 0
    usage: Usage | None = None
    """As the provider reported it."""


@dataclass(slots=True)
class FoldedRounds:
    """One packet of a fold. Rounds count from 1."""

    first: int
    last: int
    tokens: int
    pointers: Sequence[str]


@dataclass(slots=True)
class Carried:
    """Hashes of the gateway's own texts in a prompt, by which `inspect` finds them in the archive."""

    packets: list[str]
    working_set: str


@dataclass(slots=True)
class Detail:
    reasons: list[str] = field(default_factory=list)
    features: dict[str, Any] = field(default_factory=dict)
    budget: dict[str, int] = field(default_factory=dict)
    rounds: list[UpstreamRound] = field(default_factory=list)
    packets: list[FoldedRounds] = field(default_factory=list)
    recalled: list[str] = field(default_factory=list)
    """Pointers, or "query"."""
    defects: list[str] = field(default_factory=list)
    repair: str = ""
    """mended, re-asked or rejected."""
    warnings: list[str] = field(default_factory=list)
    causes: list[Share] = field(default_factory=list)
    cached: Cached | None = None
    carried: Carried | None = None


@dataclass(slots=True)
class LedgerRow:
    id: str
    time: float
    caller: str = ""
    conversation: str = ""
    upstream: str = ""
    format: str = ""
    """Empty for a route that is only relayed."""
    mode: str = ""
    requested_model: str = ""
    resolved_model: str = ""
    streamed: int = 0
    decision: str = "pass"
    verdict: str = "UNMEASURED"
    status: Status = Status.OK
    http_status: int = 0
    latency_ms: float = 0
    added_ms: float = 0
    """Spent in the gateway before the request left."""
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    estimated: int = 0
    """The provider left out a count, so the figures for what happened are in part estimates too."""
    tokens_with: int = 0
    tokens_without: int = 0
    bill_with: float = 0
    """Input of every round, and output of the hidden ones."""
    bill_without: float = 0
    output_bill: float = 0
    """Of the reply itself, the same on both sides."""
    usd_per_token: float | None = None
    cost: float | None = None
    """Dollars really spent."""
    cost_without: float | None = None
    window_tokens: int | None = None
    recalls: int = 0
    refetches: int = 0
    defects: int = 0
    repairs: int = 0
    repair_bill: float = 0
    made_to_fit: int = 0
    """The client's own request was over the window, so there is no bill to compare with, and no saving."""
    client: str = ""
    project: str = ""
    """The last name of the client's working folder."""
    folder_key: str = ""
    """Tells apart two folders that have the same last name."""
    session: str = ""
    """The client's own id for the conversation. Sub-agents may share it."""
    detail: Detail = field(default_factory=Detail)

    @property
    def is_asked(self) -> bool:
        """A client asked a model for a reply: it is neither a renewal nor only relayed."""
        return bool(self.format) and self.decision != "renew"


def folder_key(folder: str) -> str:
    """A hash of a full path, the same however its separators are written."""
    return xxh3_64_hexdigest(encode(PureWindowsPath(folder).as_posix()))


COLUMNS = [column.name for column in fields(LedgerRow)]
_plain_values = attrgetter(*COLUMNS[:-1])
_INSERT = f"""
    INSERT INTO requests ({", ".join(COLUMNS)}, second, writer, batch) VALUES ({placeholders(COLUMNS)}, ?, ?, ?)
    ON CONFLICT DO NOTHING
"""
_batches = itertools.count()


def causes_in(row: LedgerRow) -> Sequence[Share]:
    """They add up to what the row really cost, also if it is from a version that recorded none."""
    input_bill = row.bill_without if row.mode == "observe" else row.bill_with
    if row.detail.causes or not input_bill + row.output_bill:
        return row.detail.causes
    return [Share(Cause.UNRECORDED, "", input_bill + row.output_bill)]


def _not_yet_stored(sql: Sql, rows: Sequence[LedgerRow]) -> list[LedgerRow]:
    by_id = {row.id: row for row in rows}
    for ids in in_groups(list(by_id)):
        for (stored,) in sql.query(f"SELECT id FROM requests WHERE id IN ({placeholders(ids)})", ids):
            del by_id[stored]
    return list(by_id.values())


def write_rows(sql: Sql, rows: Sequence[LedgerRow]) -> None:
    """Safe to repeat: a row that is already there keeps its batch, so it is not added up again."""
    writer, batch = this_writer(), next(_batches)
    rows = _not_yet_stored(sql, rows)
    values = [(*_plain_values(row), dumps(row.detail).decode(), int(row.time), writer, batch) for row in rows]
    causes = [RowCauses(row.id, row.time, row.caller, causes_in(row), row.usd_per_token) for row in rows]
    sql.write([(_INSERT, values), add_causes(causes, writer, batch), *roll_up(writer, batch)])


def read_row(values: Row) -> LedgerRow:
    """From a query that selects `COLUMNS`."""
    return msgspec.convert(dict(zip(COLUMNS, (*values[:-1], loads(values[-1])), strict=True)), LedgerRow)


def select_rows(sql: Sql, last: int, caller: str | None = None, **equal: str) -> list[LedgerRow]:
    """The newest rows whose columns have these values, oldest first."""
    where, values = conditions(caller, *[(f"{column} = ?", value) for column, value in equal.items()])
    query = f"SELECT {', '.join(COLUMNS)} FROM requests WHERE {where} ORDER BY time DESC LIMIT ?"
    return [read_row(found) for found in reversed(sql.query(query, [*values, last]))]


def latest_asked(sql: Sql, caller: str | None) -> list[LedgerRow]:
    """The newest row that `is_asked`, if there is one."""
    where, values = conditions(caller)
    query = f"SELECT {', '.join(COLUMNS)} FROM requests WHERE {where} AND {ASKED} ORDER BY time DESC LIMIT 1"
    return list(map(read_row, sql.query(query, values)))


def all_rows(sql: Sql, since: float | None = None, caller: str | None = None) -> Iterator[LedgerRow]:
    """Oldest first, a page at a time."""
    after: tuple[float, str] = since or 0, ""
    where, values = conditions(caller)
    query = f"""
        SELECT {", ".join(COLUMNS)} FROM requests WHERE {where} AND time >= ? AND (time > ? OR id > ?)
        ORDER BY time, id LIMIT 2000
    """
    while page := [read_row(found) for found in sql.query(query, [*values, after[0], *after])]:
        yield from page
        after = page[-1].time, page[-1].id
