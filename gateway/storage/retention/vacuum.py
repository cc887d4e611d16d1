"""Deleting without holding up requests, and giving the room back."""

import time
from collections.abc import Sequence
from typing import Any

from archive.sql import Sql
from gateway.storage.sqlite import Sqlite

_BATCH = 200
_PAUSE_S = 0.02
_PAGES_AT_ONCE = 2_000


def write_gently(sql: Sql, statements: Sequence[str], rows: Sequence[Sequence[Any]], batch: int = _BATCH) -> None:
    """In short transactions with pauses between, so that no request waits long for the database."""
    for start in range(0, len(rows), batch):
        time.sleep(_PAUSE_S)
        sql.write([(statement, rows[start : start + batch]) for statement in statements])


def shrink(sql: Sql) -> None:
    """Give a file's free pages back, and empty its journal, which still holds what was deleted.

    A database server looks after its own room.
    """
    if not isinstance(sql, Sqlite):
        return
    [(free_pages,)] = sql.query("PRAGMA freelist_count")
    # Python's driver steps this pragma once, and each step frees one page.
    write_gently(sql, ["PRAGMA incremental_vacuum(1)"], [()] * free_pages, _PAGES_AT_ONCE)
    sql.query("PRAGMA wal_checkpoint(TRUNCATE)")
