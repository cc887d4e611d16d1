"""The databases of a home. The ledger holds no content, so it can be shared; the archive is private.

Access keys are apart from both, so that losing or deleting either cannot open the gateway.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from archive.sql import Schema, Sql
from gateway.errors import InputError
from gateway.ledger.schema import LEDGER
from gateway.settings import Settings, find_home, load_settings
from gateway.storage.schema import ARCHIVE, KEYS
from gateway.storage.sqlite import MemorySqlite, Sqlite

HOME_CALLER = "local"
"""The caller of every request that comes without a named access key."""


@dataclass(frozen=True)
class Databases:
    ledger: Sql
    archive: Sql
    keys: Sql


def _each(open_one: Callable[[Schema], Sql]) -> Databases:
    return Databases(ledger=open_one(LEDGER), archive=open_one(ARCHIVE), keys=open_one(KEYS))


def in_files(home: Path) -> Databases:
    return _each(lambda schema: Sqlite(home / f"{schema.name}.db", schema))


def in_memory() -> Databases:
    """Empty databases that any thread may use. They write no file, and end with the object."""
    return _each(MemorySqlite)


def on_server(url: str) -> Databases:
    try:
        from gateway.storage.postgres import Postgres, Server
    except ImportError as error:
        raise InputError("PostgreSQL needs an extra: pip install 'cortexgate[postgres]'") from error
    server = Server(url)
    return _each(lambda schema: Postgres(server, schema))


def open_databases(home: Path, settings: Settings) -> Databases:
    return on_server(settings.database) if settings.database else in_files(home)


def databases_of(home_option: Path | None) -> Databases:
    """For a command that was given `--home`, or not."""
    home = find_home(home_option)
    return open_databases(home, load_settings(home))


def exists(sql: Sql) -> bool:
    """False for a file that nothing has written yet. Looking at one must not make it."""
    return not isinstance(sql, Sqlite) or sql.path.exists()


def file_size(sql: Sql) -> int | None:
    """With its journal. None for a database that is no file."""
    if not isinstance(sql, Sqlite):
        return None
    journal = sql.path.with_name(f"{sql.path.name}-wal")
    return sum(path.stat().st_size for path in (sql.path, journal) if path.exists())


def probe(sql: Sql, name: str) -> None:
    """Raises StorageError unless the ledger or archive can be read and written. It changes nothing."""
    table = {"ledger": "requests", "archive": "texts"}[name]
    sql.query(f"SELECT 1 FROM {table} LIMIT 1")
    sql.write([(f"DELETE FROM {table} WHERE 1 = ?", [(0,)])])
