"""SQLite, opened on first use, with a connection for each thread. After a fault the next use opens it afresh."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archive.sql import Row, Statement, StorageError
from gateway.storage.schema import Schema

_BUSY_S = 2.0


def _migrate(connection: sqlite3.Connection, schema: Schema) -> None:
    from sqlite_utils import Database, Migrations

    def migration(statements: Sequence[str]) -> Callable[[Database], None]:
        def run(database: Database) -> None:
            for statement in statements:
                database.execute(statement.format(blob="BLOB"))

        return run

    migrations, database = Migrations(schema.name), Database(connection, execute_plugins=False)
    for name, statements in schema.migrations.items():
        migrations(name=name)(migration(statements))
    if newer := {applied.name for applied in migrations.applied(database)} - schema.migrations.keys():
        raise StorageError(f"the {schema.name} was written by a newer version (migration {min(newer)}); upgrade")
    if migrations.pending(database):
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        with _transaction(connection):  # Several processes may start on one new home.
            migrations.apply(database)


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


class Sqlite:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path, self._schema = path, schema
        self._local = threading.local()
        self._opening = threading.Lock()

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._opening:
            # SQLite gives its journal the permissions of the database.
            if not self.path.exists():
                self.path.touch(mode=0o600)
            connection = sqlite3.connect(self.path, timeout=_BUSY_S, isolation_level=None)
            # In WAL mode a commit then survives a killed process. A power cut may lose the last ones, whole.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")
            _migrate(connection, self._schema)
        return connection

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if (connection := getattr(self._local, "connection", None)) is None:
                connection = self._local.connection = self._connect()
            yield connection
        except (sqlite3.Error, OSError) as error:
            self._local.connection = None
            raise StorageError(f"{self.path}: {error}") from error

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def write(self, statements: Sequence[Statement]) -> None:
        with self._connection() as connection, _transaction(connection):
            for sql, rows in statements:
                connection.executemany(sql, rows)
