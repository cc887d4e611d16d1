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
