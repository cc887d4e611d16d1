"""Who holds a text. A text goes only when nothing holds it, and that is checked again as it is deleted."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from archive.pointer import pointers_in
from archive.sql import Damaged, Sql
from archive.store import unpack
from gateway.storage.retention.vacuum import write_gently

UNHELD = "NOT EXISTS (SELECT 1 FROM holds h WHERE h.pointer = texts.pointer AND h.scope = texts.scope)"
_HOLD_IF_STORED = """
    INSERT INTO holds (scope, holder, pointer) SELECT scope, ?, pointer FROM texts WHERE pointer = ? AND scope = ?
    ON CONFLICT DO NOTHING
"""
_HELD_TEXTS = """
    SELECT h.pointer, t.body FROM holds h JOIN texts t ON t.pointer = h.pointer AND t.scope = h.scope
    WHERE h.scope = ? AND h.holder = ? AND h.pointer > ? ORDER BY h.pointer LIMIT 100
"""


def _bodies_of_holder(sql: Sql, scope: str, holder: str) -> Iterator[bytes]:
    for table in ("states", "turns"):
        for (body,) in sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", (scope, holder)):
            yield body
    after = ""
    while page := sql.query(_HELD_TEXTS, (scope, holder, after)):
        for pointer, body in page:
            after = pointer
            yield body


def _bodies_of_texts(sql: Sql, scope: str, pointers: Iterable[str]) -> Iterator[bytes]:
    for pointer in pointers:
        for (body,) in sql.query("SELECT body FROM texts WHERE pointer = ? AND scope = ?", (pointer, scope)):
            yield body


def _pointers_named_in(bodies: Iterable[bytes]) -> set[str]:
    named: set[str] = set()
    for body in bodies:
        with suppress(Damaged):
            if b"rc_" in (data := unpack(body)):
                # In JSON a line break is a backslash and a letter, which would run into the pointer after it.
                named.update(pointers_in(data.decode("latin-1").replace("rc_", " rc_")))
    return named


def _hold(sql: Sql, scope: str, holder: str, pointers: set[str]) -> list[str]:
    """Keep texts that someone else stored. Gives the pointers that are new to the holder; some may name nothing."""
    rows = sql.query("SELECT pointer FROM holds WHERE scope = ? AND holder = ?", (scope, holder))
    new = sorted(pointers - {pointer for (pointer,) in rows})
    write_gently(sql, [_HOLD_IF_STORED], [(holder, pointer, scope) for pointer in new])
    return new


def hold_inherited(sql: Sql, used_since: float) -> None:
    """A conversation also holds what it only names, such as a capsule's index, and all that those texts name."""
    for scope, holder in sql.query("SELECT scope, id FROM conversations WHERE last_used >= ?", (used_since,)):
        named = _pointers_named_in(_bodies_of_holder(sql, scope, holder))
        while named:
            new = _hold(sql, scope, holder, named)
            named = _pointers_named_in(_bodies_of_texts(sql, scope, new))


def delete_unheld(sql: Sql) -> int:
    unheld = sql.query(f"SELECT pointer, scope FROM texts WHERE {UNHELD}")
    write_gently(sql, [f"DELETE FROM texts WHERE pointer = ? AND scope = ? AND {UNHELD}"], unheld)
    return len(unheld)
