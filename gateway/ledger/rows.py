"""One row for each request.

"With" and "without" are with and without the gateway. In intervene mode the first is what happened and the second
an estimate; in observe mode it is the other way round. Bills are in units of one uncached input token.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from typing import Any

import msgspec

from archive.sql import Row, Sql, placeholders
from cortex.prompt import Usage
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
    detail: Detail = field(default_factory=Detail)


COLUMNS = [column.name for column in fields(LedgerRow)]
_plain_values = attrgetter(*COLUMNS[:-1])
_INSERT = f"INSERT INTO requests ({', '.join(COLUMNS)}) VALUES ({placeholders(COLUMNS)}) ON CONFLICT DO NOTHING"


def write_rows(sql: Sql, rows: Sequence[LedgerRow]) -> None:
    sql.write([(_INSERT, [(*_plain_values(row), dumps(row.detail).decode()) for row in rows])])


def read_row(values: Row) -> LedgerRow:
    """From a query that selects `COLUMNS`."""
    return msgspec.convert(dict(zip(COLUMNS, (*values[:-1], loads(values[-1])), strict=True)), LedgerRow)
