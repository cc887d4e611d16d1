"""What recent requests show: paths that bypass the gateway's work, a cache that misses, and recurring faults."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from archive.sql import Sql
from cortex.routing.route import Decision
from gateway.doctor.finding import Finding, Level
from gateway.ledger.rows import LedgerRow, Status, select_rows
from gateway.ledger.wording import count, percent
from gateway.wire import WIRES

_RECENT = 1_000
_SHOWN = 5
_POINTER_OR_NUMBER = re.compile(r"\brc_\w+|\d[\d,.]*")
_RELAYED_POST = re.compile(r"POST (\S+) is only relayed")
_CACHEABLE_TOKENS = 4_096
_POOR_HIT_RATE = 0.5
CACHE_CURE = (
    "switch the server's prefix cache on, and keep text that changes out of the system prompt "
    "(for Claude Code: CLAUDE_CODE_ATTRIBUTION_HEADER=0)"
)


def recent_rows(sql: Sql, since: float, caller: str | None) -> list[LedgerRow]:
    return [row for row in select_rows(sql, _RECENT, caller) if row.time >= since]


def _commonest(texts: Sequence[str]) -> dict[str, int]:
    """Texts that differ only in their figures count as one, and the newest stands for them."""
    kinds = [_POINTER_OR_NUMBER.sub("", text) for text in texts]
    newest = dict(zip(kinds, texts, strict=True))
    return {newest[kind]: number for kind, number in Counter(kinds).most_common(_SHOWN)}


def reasons_for_passing(rows: Sequence[LedgerRow]) -> dict[str, int]:
    untouched = (row for row in rows if row.decision in (Decision.PASS, Decision.FALLBACK))
    return _commonest([reason for row in untouched for reason in row.detail.reasons])


def _check_paths(rows: Sequence[LedgerRow]) -> Iterator[Finding]:
    posted = (found[1] for row in rows for reason in row.detail.reasons if (found := _RELAYED_POST.fullmatch(reason)))
    endings = tuple(wire.path for wire in WIRES.values())
    for path, number in Counter(path for path in posted if path.rstrip("/").endswith(endings)).most_common(_SHOWN):
        message = f"{count(number, 'request')} to {path} bypassed folding, checks and accounts"
        cure = "end the client's base URL with /v1 (for Anthropic clients, with the port); other paths go in upstream"
        yield Finding("base path", Level.PROBLEM, message, cure)


def _check_cache(rows: Sequence[LedgerRow]) -> Finding:
    """Judged on requests that only extend a prompt that the provider has just seen."""
    extending = [
        row
        for row in rows
        if row.status is Status.OK
        and row.input_tokens > _CACHEABLE_TOKENS
        and row.detail.features.get("rounds", 0) > 1
        and not row.detail.features.get("cache_cold")
        and (row.mode == "observe" or row.decision in (Decision.PASS, Decision.CARRY))
    ]
    if not (counted := [row for row in extending if not row.estimated]):
        if extending:
            return Finding("caching", Level.UNKNOWN, "the provider reports no cache counts")
        return Finding("caching", Level.UNKNOWN, "no long conversation has passed yet", "gateway doctor --probe")
    rate = sum(row.cache_read_tokens for row in counted) / sum(row.input_tokens for row in counted)
    message = f"{percent(rate)} of the input of {count(len(counted), 'continuing request')} came from the cache"
    return (
        Finding("caching", Level.WARNING, message, CACHE_CURE)
        if rate < _POOR_HIT_RATE
        else Finding("caching", Level.OK, message)
    )


def check_traffic(rows: Sequence[LedgerRow]) -> Iterator[Finding]:
    yield from _check_paths(rows)
    yield _check_cache(rows)
    for warning, number in _commonest([warning for row in rows for warning in row.detail.warnings]).items():
        message, _, cure = warning.partition("; ")
        yield Finding("requests", Level.WARNING, f"{number:,} × {message}", cure or "see gateway inspect --last 20")
    failed = [row for row in rows if row.status not in (Status.OK, Status.CANCELLED) and row.format]
    if len(failed) * 10 > len(rows):
        message = f"{len(failed):,} of the last {count(len(rows), 'request')} failed"
        yield Finding("requests", Level.WARNING, message, f"see gateway inspect {failed[-1].id}")
