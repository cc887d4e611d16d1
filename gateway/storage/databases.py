"""The two databases of a home. The ledger holds no content, so it can be shared; the archive is private."""

from dataclasses import dataclass
from pathlib import Path

from archive.sql import Sql
from gateway.ledger.schema import LEDGER
from gateway.settings import Settings, find_home, load_settings
from gateway.storage.schema import ARCHIVE
from gateway.storage.sqlite import Sqlite

HOME_CALLER = "local"
"""The caller of every request that comes without a named access key."""


@dataclass(frozen=True)
class Databases:
    ledger: Sql
    archive: Sql


def open_databases(home: Path, settings: Settings) -> Databases:
    return Databases(Sqlite(home / "ledger.db", LEDGER), Sqlite(home / "archive.db", ARCHIVE))


def databases_of(home_option: Path | None) -> Databases:
    """For a command that was given `--home`, or not."""
    home = find_home(home_option)
    return open_databases(home, load_settings(home))
