"""Deleting text. A text goes only when nothing holds it, and that is checked again as it is deleted."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from archive.sql import Sql

_BATCH = 200
_PAUSE_S = 0.02
UNHELD = "NOT EXISTS (SELECT 1 FROM holds h WHERE h.pointer = texts.pointer AND h.scope = texts.scope)"
_HOLD_IF_STORED = """
    INSERT INTO holds (scope, holder, pointer) SELECT scope, ?, pointer FROM texts WHERE pointer = ? AND scope = ?
    ON CONFLICT DO NOTHING
"""


def write_gently(sql: Sql, statements: Sequence[str], rows: Sequence[Sequence[Any]], batch: int = _BATCH) -> None:
    """In short transactions with pauses between, so that no request waits long for the database."""
    for start in range(0, len(rows), batch):
        time.sleep(_PAUSE_S)
        sql.write([(statement, rows[start : start + batch]) for statement in statements])


def hold(sql: Sql, scope: str, holder: str, pointers: Iterable[str]) -> list[str]:
    """Keep texts that someone else stored. Gives the pointers that are new to the holder; some may name nothing."""
    held = {row[0] for row in sql.query("SELECT pointer FROM holds WHERE scope = ? AND holder = ?", (scope, holder))}
    new = sorted(set(pointers) - held)
    write_gently(sql, [_HOLD_IF_STORED], [(holder, pointer, scope) for pointer in new])
    return new


def delete_unheld(sql: Sql) -> int:
    unheld = sql.query(f"SELECT pointer, scope FROM texts WHERE {UNHELD}")
    write_gently(sql, [f"DELETE FROM texts WHERE pointer = ? AND scope = ? AND {UNHELD}"], unheld)
    return len(unheld)
