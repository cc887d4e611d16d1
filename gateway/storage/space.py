"""The room that a database takes on this machine. A database server looks after its own."""

from archive.retention import write_gently
from archive.sql import Sql
from gateway.storage.sqlite import Sqlite

_PAGES_AT_ONCE = 2_000


def exists(sql: Sql) -> bool:
    return not isinstance(sql, Sqlite) or sql.path.exists()


def file_size(sql: Sql) -> int | None:
    if not isinstance(sql, Sqlite):
        return None
    return sum(path.stat().st_size for path in (sql.path, sql.path.with_name(f"{sql.path.name}-wal")) if path.exists())


def shrink(sql: Sql) -> None:
    """Give free pages back, and empty the journal, which still holds what was deleted."""
    if isinstance(sql, Sqlite):
        for _ in range(0, sql.query("PRAGMA freelist_count")[0][0], _PAGES_AT_ONCE):
            # Python's driver steps this pragma once, and each step frees one page.
            write_gently(sql, ["PRAGMA incremental_vacuum(1)"], [()] * _PAGES_AT_ONCE, _PAGES_AT_ONCE)
        sql.query("PRAGMA wal_checkpoint(TRUNCATE)")


def probe(sql: Sql, name: str) -> None:
    """Raises StorageError unless the ledger or archive can be read and written. It changes nothing."""
    table = {"ledger": "requests", "archive": "texts"}[name]
    sql.query(f"SELECT 1 FROM {table} LIMIT 1")
    sql.write([(f"DELETE FROM {table} WHERE 1 = ?", [(0,)])])
