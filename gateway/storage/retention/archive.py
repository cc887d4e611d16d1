"""What the archive keeps. Age and quota both come down to one moment: whatever was last used before it goes.

A text is as young as the youngest holder that points to it.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from archive.sql import Damaged, Sql
from gateway.ledger.rollups import conditions
from gateway.settings import Settings
from gateway.storage.codec import read_record
from gateway.storage.conversations import LINK_PREFIX
from gateway.storage.records import Link
from gateway.storage.retention.holds import UNHELD, delete_unheld, hold_inherited
from gateway.storage.retention.vacuum import shrink, write_gently
from gateway.storage.states import LINK_KEY

IN_USE_S = 3_600
"""What was used this recently is never deleted to meet the quota."""
_SHARE_OF_QUOTA_KEPT = 0.9
_HOLDER_COLUMNS = {"holds": "holder", "states": "conversation", "turns": "conversation"}
# CROSS JOIN fixes the order in SQLite, which would otherwise read all of a scope's holds for each text.
_USES = f"""
    SELECT used, SUM(texts), SUM(bytes) FROM (
        SELECT MAX(COALESCE(c.last_used, t.stored_at)) AS used, 1 AS texts, MAX(LENGTH(t.body)) AS bytes
        FROM holds h LEFT JOIN conversations c ON c.scope = h.scope AND c.id = h.holder CROSS JOIN texts t
        WHERE t.pointer = h.pointer AND t.scope = h.scope GROUP BY h.pointer, h.scope
        UNION ALL SELECT stored_at, 1, LENGTH(body) FROM texts WHERE {UNHELD}
        UNION ALL SELECT c.last_used, 0, LENGTH(s.body)
        FROM states s JOIN conversations c ON c.scope = s.scope AND c.id = s.conversation
        UNION ALL SELECT c.last_used, 0, LENGTH(n.body)
        FROM turns n JOIN conversations c ON c.scope = n.scope AND c.id = n.conversation
    ) AS parts GROUP BY used ORDER BY used DESC
"""
_DROP_OWNERLESS = """
    DELETE FROM holds
    WHERE NOT EXISTS (SELECT 1 FROM conversations c WHERE c.scope = holds.scope AND c.id = holds.holder)
    AND EXISTS (SELECT 1 FROM texts t WHERE t.pointer = holds.pointer AND t.scope = holds.scope AND t.stored_at < ?)
"""


class _Use(NamedTuple):
    """All that was last used at one moment."""

    time: float
    texts: int
    bytes: int


@dataclass(frozen=True)
class Cleanup:
    before: float
    holders: list[tuple[str, str]]
    """Caller and id."""
    texts: int
    bytes: int
    bytes_kept: int


def _oldest_that_fits(newest_first: Sequence[_Use], room: float, now: float) -> float:
    oldest = now
    for use in newest_first:
        room -= use.bytes
        if room < 0:
            break
        oldest = use.time
    return oldest


def _plan(sql: Sql, settings: Settings, now: float) -> Cleanup:
    uses = [_Use(*row) for row in sql.query(_USES)]
    before = now - settings.retention
    if sum(use.bytes for use in uses if use.time >= before) > settings.quota:
        oldest_kept = _oldest_that_fits(uses, _SHARE_OF_QUOTA_KEPT * settings.quota, now)
        before = max(before, min(oldest_kept, now - IN_USE_S))
    return Cleanup(
        before=before,
        holders=sql.query("SELECT scope, id FROM conversations WHERE last_used < ? ORDER BY last_used", (before,)),
        texts=sum(use.texts for use in uses if use.time < before),
        bytes=sum(use.bytes for use in uses if use.time < before),
        bytes_kept=sum(use.bytes for use in uses if use.time >= before),
    )


def plan_cleanup(sql: Sql, settings: Settings, inherited_until: float = 0) -> Cleanup:
    """Deletes nothing. `inherited_until` is the time of the last plan that found texts to delete, if known."""
    now = time.time()
    plan = _plan(sql, settings, now)
    if not plan.texts:
        return plan
    hold_inherited(sql, max(plan.before, inherited_until))
    return _plan(sql, settings, now)


def _delete_holders(sql: Sql, holders: list[tuple[str, str]], before: float = math.inf) -> int:
    """One that has been used again since `before` stays whole. Gives the number of texts that went with them."""
    unused = "FROM conversations WHERE scope = ? AND id = ? AND last_used < ?"
    statements = [
        f"DELETE FROM {table} WHERE (scope, {column}) IN (SELECT scope, id {unused})"
        for table, column in _HOLDER_COLUMNS.items()
    ]
    write_gently(sql, [*statements, f"DELETE {unused}"], [(*holder, before) for holder in holders], batch=20)
    texts = delete_unheld(sql)
    shrink(sql)
    return texts


def apply_cleanup(sql: Sql, plan: Cleanup) -> None:
    if plan.holders or plan.texts:
        sql.write([(_DROP_OWNERLESS, [(plan.before,)])])
        _delete_holders(sql, plan.holders, plan.before)


def find_holders(sql: Sql, holder: str | None, caller: str | None) -> list[tuple[str, str]]:
    """Caller and id of each. None stands for any."""
    where, values = conditions(None, ("id = ?", holder), ("scope = ?", caller))
    return sql.query(f"SELECT scope, id FROM conversations WHERE {where}", values)


def _links_to(sql: Sql, scope: str, conversation: str) -> Iterator[str]:
    for name, body in sql.query("SELECT conversation, body FROM states WHERE scope = ? AND key = ?", (scope, LINK_KEY)):
        with suppress(Damaged):
            if isinstance(link := read_record(body), Link) and link.conversation == conversation:
                yield name


def forget(sql: Sql, scope: str, holder: str) -> tuple[int, int]:
    """How many of its texts were deleted, and how many stay because something else points to them."""
    hold_inherited(sql, used_since=0)
    [(held,)] = sql.query("SELECT COUNT(*) FROM holds WHERE scope = ? AND holder = ?", (scope, holder))
    deleted = _delete_holders(sql, [(scope, name) for name in (holder, *_links_to(sql, scope, holder))])
    return deleted, max(held - deleted, 0)


def forget_caller(sql: Sql, caller: str) -> tuple[int, int]:
    """Deletes all that a caller has stored, which no other can point to. Gives how many conversations and texts."""
    holders = find_holders(sql, None, caller)
    [(texts,)] = sql.query("SELECT COUNT(*) FROM texts WHERE scope = ?", (caller,))
    if holders or texts:
        sql.write([(f"{_DROP_OWNERLESS} AND scope = ?", [(math.inf, caller)])])
        _delete_holders(sql, holders)
    return len([name for _, name in holders if not name.startswith(LINK_PREFIX)]), texts
