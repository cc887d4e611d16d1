"""What the archive keeps. Age and quota both come down to one moment: whatever was last used before it goes.

A holder is a conversation, a capsule, or a link to a reply that the provider holds. A text is as young as the
youngest holder that points to it.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from archive.pointer import pointers_in
from archive.retention import UNHELD, delete_unheld, hold, write_gently
from archive.sql import Damaged, Row, Sql
from archive.store import unpack
from gateway.ledger.rollups import conditions
from gateway.settings import Settings
from gateway.storage.records import DAMAGED, Link, read_record
from gateway.storage.space import shrink
from gateway.storage.states import LINK_KEY

IN_USE_S = 3_600
"""What was used this recently is never deleted to meet the quota."""
_ROOM = 0.9
_PAGE = 100
_PARTS = {"holds": "holder", "states": "conversation", "turns": "conversation"}
_HOLDER = "conversations c ON c.scope = {0}.scope AND c.id = {0}.{1}"
# CROSS JOIN fixes the order in SQLite, which would otherwise read all of a scope's holds for each text.
_BYTES_BY_LAST_USE = f"""
    SELECT used, SUM(texts), SUM(bytes) FROM (
        SELECT MAX(COALESCE(c.last_used, t.stored_at)) AS used, 1 AS texts, MAX(LENGTH(t.body)) AS bytes
        FROM holds h LEFT JOIN {_HOLDER.format("h", "holder")} CROSS JOIN texts t
        WHERE t.pointer = h.pointer AND t.scope = h.scope GROUP BY h.pointer, h.scope
        UNION ALL SELECT stored_at, 1, LENGTH(body) FROM texts WHERE {UNHELD}
        UNION ALL SELECT c.last_used, 0, LENGTH(s.body) FROM states s JOIN {_HOLDER.format("s", "conversation")}
        UNION ALL SELECT c.last_used, 0, LENGTH(n.body) FROM turns n JOIN {_HOLDER.format("n", "conversation")}
    ) AS parts GROUP BY used ORDER BY used DESC
"""
_HELD_TEXTS = """
    SELECT h.pointer, t.body FROM holds h JOIN texts t ON t.pointer = h.pointer AND t.scope = h.scope
    WHERE h.scope = ? AND h.holder = ? AND h.pointer > ? ORDER BY h.pointer LIMIT ?
"""
_TEXT = "SELECT body FROM texts WHERE pointer = ? AND scope = ?"
# A conversation's own last use also tells how cold its cache is, so only capsules are renewed.
_RENEW_CAPSULES = """
    UPDATE conversations SET last_used = ? WHERE scope = ? AND SUBSTR(id, 1, 4) = 'cap_'
    AND id IN (SELECT holder FROM holds WHERE pointer = ? AND scope = ?)
"""
_DROP_OWNERLESS = """
    DELETE FROM holds
    WHERE NOT EXISTS (SELECT 1 FROM conversations c WHERE c.scope = holds.scope AND c.id = holds.holder)
    AND EXISTS (SELECT 1 FROM texts t WHERE t.pointer = holds.pointer AND t.scope = holds.scope AND t.stored_at < ?)
"""


@dataclass(frozen=True)
class Cleanup:
    before: float
    holders: list[tuple[str, str]]
    """Caller and id."""
    texts: int
    bytes: int
    bytes_kept: int


def _bodies_of(sql: Sql, scope: str, holder: str) -> Iterator[Row]:
    for table in ("states", "turns"):
        yield from sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", (scope, holder))
    after = ""
    while page := sql.query(_HELD_TEXTS, (scope, holder, after, _PAGE)):
        yield from page
        after = page[-1][0]


def _named_in(rows: Iterable[Row]) -> set[str]:
    named: set[str] = set()
    for *_, body in rows:
        with suppress(Damaged):
            if b"rc_" in (data := unpack(body)):
                # In JSON a line break is a backslash and a letter, which would run into the pointer after it.
                named.update(pointers_in(data.decode("latin-1").replace("rc_", " rc_")))
    return named


def hold_inherited(sql: Sql, used_since: float) -> None:
    """A conversation also holds what it only names, such as a capsule's index, and all that those texts name."""
    for scope, holder in sql.query("SELECT scope, id FROM conversations WHERE last_used >= ?", (used_since,)):
        named = _named_in(_bodies_of(sql, scope, holder))
        while named:
            new = hold(sql, scope, holder, named)
            named = _named_in(row for pointer in new for row in sql.query(_TEXT, (pointer, scope)))


def renew_capsules(sql: Sql, scope: str, recalled: Iterable[str]) -> None:
    """A recall uses a capsule. That keeps it alive for a conversation that leaves no transcript here."""
    if rows := [(time.time(), scope, pointer, scope) for pointer in set(recalled)]:
        sql.write([(_RENEW_CAPSULES, rows)])


def _plan(sql: Sql, settings: Settings, now: float) -> Cleanup:
    uses, before = sql.query(_BYTES_BY_LAST_USE), now - settings.retention
    if sum(size for used, _, size in uses if used >= before) > settings.quota:
        kept, oldest_kept = 0, now
        for used, _, size in uses:
            if (kept := kept + size) > _ROOM * settings.quota:
                break
            oldest_kept = used
        before = max(before, min(oldest_kept, now - IN_USE_S))
    return Cleanup(
        before,
        sql.query("SELECT scope, id FROM conversations WHERE last_used < ? ORDER BY last_used", (before,)),
        texts=sum(texts for used, texts, _ in uses if used < before),
        bytes=sum(size for used, _, size in uses if used < before),
        bytes_kept=sum(size for used, _, size in uses if used >= before),
    )


def plan_cleanup(sql: Sql, settings: Settings, inherited_until: float = 0) -> Cleanup:
    """Deletes nothing. `inherited_until` is the time of the last plan that found texts to delete, if known."""
    now = time.time()
    if not (plan := _plan(sql, settings, now)).texts:
        return plan
    hold_inherited(sql, max(plan.before, inherited_until))
    return _plan(sql, settings, now)


def _delete_holders(sql: Sql, holders: list[tuple[str, str]], before: float) -> int:
    """One that has been used again since it was chosen stays whole."""
    unused = "FROM conversations WHERE scope = ? AND id = ? AND last_used < ?"
    statements = [
        f"DELETE FROM {table} WHERE (scope, {column}) IN (SELECT scope, id {unused})"
        for table, column in _PARTS.items()
    ]
    write_gently(sql, [*statements, f"DELETE {unused}"], [(*holder, before) for holder in holders], batch=20)
    texts = delete_unheld(sql)
    shrink(sql)
    return texts


def apply_cleanup(sql: Sql, plan: Cleanup) -> None:
    if plan.holders or plan.texts:
        sql.write([(_DROP_OWNERLESS, [(plan.before,)])])
        _delete_holders(sql, plan.holders, plan.before)


def find_holders(sql: Sql, holder: str, caller: str | None) -> list[tuple[str, str]]:
    where, values = conditions(None, ("id = ?", holder), ("scope = ?", caller))
    return sql.query(f"SELECT scope, id FROM conversations WHERE {where}", values)


def _links_to(sql: Sql, scope: str, conversation: str) -> Iterator[str]:
    for name, body in sql.query("SELECT conversation, body FROM states WHERE scope = ? AND key = ?", (scope, LINK_KEY)):
        with suppress(Damaged, *MALFORMED):
            if isinstance(link := read_record(body), Link) and link.conversation == conversation:
                yield name


def forget(sql: Sql, scope: str, holder: str) -> tuple[int, int]:
    """How many of its texts were deleted, and how many stay because something else points to them."""
    hold_inherited(sql, 0)
    [(held,)] = sql.query("SELECT COUNT(*) FROM holds WHERE scope = ? AND holder = ?", (scope, holder))
    deleted = _delete_holders(sql, [(scope, name) for name in (holder, *_links_to(sql, scope, holder))], float("inf"))
    return deleted, max(held - deleted, 0)
