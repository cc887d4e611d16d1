"""SQLite, opened on first use, with a connection for each thread. After a fault the next use opens it afresh.

A file that is moved, deleted or replaced is noticed at the next use. One that was found damaged is left as it is.
The first write makes the file; until then a query finds empty tables.
"""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from archive.sql import BadValue, Row, Schema, Statement, StorageError
from gateway.storage.schema import LOCK_WAIT_MS, SHORT_LOCK_WAIT_MS

_JOURNAL_BYTES = 16 << 20
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CURE = "it is left as it is: move it away and a new one is made"
_BAD_VALUES = (OverflowError, UnicodeError, sqlite3.IntegrityError)
# Every release reads this table, which is how an older one knows to refuse a newer file.
_CREATE_MIGRATIONS = """
    CREATE TABLE IF NOT EXISTS _sqlite_migrations (
        id INTEGER PRIMARY KEY, migration_set TEXT, name TEXT, applied_at TEXT)
"""
_RECORD_MIGRATION = "INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES (?, ?, datetime('now'))"


def _pending(connection: sqlite3.Connection, schema: Schema) -> list[str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchall():
        return schema.pending(set())
    rows = connection.execute("SELECT name FROM _sqlite_migrations WHERE migration_set = ?", (schema.name,))
    return schema.pending({name for (name,) in rows})


def _migrate(connection: sqlite3.Connection, schema: Schema) -> None:
    """All pending migrations or none. They are looked up under the lock: several processes may start together."""
    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    with _transaction(connection):
        connection.execute(_CREATE_MIGRATIONS)
        for name in _pending(connection, schema):
            for statement in schema.migrations[name]:
                connection.execute(statement.format(blob="BLOB"))
            connection.execute(_RECORD_MIGRATION, (schema.name, name))


def _prepare(connection: sqlite3.Connection, schema: Schema) -> None:
    if _pending(connection, schema):
        _migrate(connection, schema)
    # SQLite does not wait for a lock here, so the switch is tried until one process has made it.
    for attempts_left in range(20, -1, -1):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError:
            if not attempts_left:
                raise
            connection.execute("BEGIN IMMEDIATE").execute("COMMIT")
    connection.execute("PRAGMA user_version")  # The first read opens the journal.


def _in_memory(schema: Schema) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA temp_store = MEMORY")  # A large sort would otherwise spill into a file.
    _migrate(connection, schema)
    return connection


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _commit(connection: sqlite3.Connection, statements: Sequence[Statement]) -> None:
    with _transaction(connection):
        for sql, rows in statements:
            connection.executemany(sql, rows)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _is_missing(path: Path) -> bool:
    """Any other reason why the file cannot be seen is raised, and never taken for an empty database."""
    try:
        path.stat()
    except FileNotFoundError:
        return True
    return False


def _is_still(path: Path, earlier: os.stat_result | None) -> bool:
    now = _status(path)
    return earlier is not None and now is not None and os.path.samestat(now, earlier)


class _File:
    """One file under a path. Its first connection stays open, so no other file can take its inode numbers."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self._path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its journal the permissions of the database.
        self._status = path.stat()
        self._first = self.connect()
        _prepare(self._first, schema)
        self._journals = {name: _status(name) for name in (Path(f"{path}-wal"), Path(f"{path}-shm"))}

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, LOCK_WAIT_MS / 1_000, isolation_level=None, check_same_thread=False)
        # In WAL mode a commit then survives a killed process. A power cut may lose the last ones, whole.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
        return connection

    @property
    def is_in_place(self) -> bool:
        return _is_still(self._path, self._status)

    def give_way(self, is_damaged: bool) -> None:
        """The journal keeps its name when its file moves, and would be replayed into the next one."""
        for journal, status in self._journals.items():
            if _is_still(journal, status):
                if journal.name.endswith("-wal") and not is_damaged:
                    with suppress(sqlite3.Error):
                        self._first.execute("PRAGMA wal_checkpoint")
                journal.unlink(missing_ok=True)


class Sqlite:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self._schema = schema
        self._local = threading.local()
        self._opening = threading.Lock()
        self._file: _File | None = None
        self._damaged_at: int | None = None
        """The file's modification time when it was found damaged."""
        self._lock_wait_ms = LOCK_WAIT_MS

    def _of_this_thread(self) -> sqlite3.Connection:
        file: _File | None = getattr(self._local, "file", None)
        if file is None or not file.is_in_place:
            file = self._current_file()
            self._local.connection = file.connect()
            self._local.file = file
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _current_file(self) -> _File:
        with self._opening:
            if self._file and not self._file.is_in_place:
                from gateway.logs import log  # Slow to load, and a short command seldom has anything to log.

                log.warning("database_replaced", what=self._schema.name)
                self._file.give_way(self._damaged_at is not None)
                self._file = self._damaged_at = None
            self._file = self._file or _File(self.path, self._schema)
            return self._file

    @contextmanager
    def _connection(self, only_reads: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if only_reads and not self._file and _is_missing(self.path):
                with closing(_in_memory(self._schema)) as connection:
                    yield connection
                return
            yield self._of_this_thread()
        except _BAD_VALUES as error:
            raise BadValue(f"{self.path}: a value was refused ({type(error).__name__})") from error
        except (sqlite3.Error, OSError) as error:
            self._local.file = self._local.connection = None
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The low byte is the kind of fault.
            if code == sqlite3.SQLITE_BUSY:
                self._lock_wait_ms = SHORT_LOCK_WAIT_MS
            if code in _DAMAGED and (status := _status(self.path)):
                self._damaged_at = status.st_mtime_ns
                raise self._damage() from error
            raise StorageError(f"{self.path}: {error}") from error

    def _damage(self) -> StorageError:
        return StorageError(f"{self.path} is damaged or not a database; {_CURE}")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._connection(only_reads=True) as connection:
            return connection.execute(sql, parameters).fetchall()

    def write(self, statements: Sequence[Statement]) -> None:
        with self._connection() as connection:
            if self._damaged_at is not None and self._damaged_at == self.path.stat().st_mtime_ns:
                raise self._damage()
            connection.execute(f"PRAGMA busy_timeout = {self._lock_wait_ms}")
            _commit(connection, statements)
            self._lock_wait_ms = LOCK_WAIT_MS
            self._damaged_at = None


class MemorySqlite:
    """A database that writes no file and ends with this object. Threads take turns on its one connection."""

    def __init__(self, schema: Schema) -> None:
        self._name = schema.name
        self._shared = _in_memory(schema)
        self._turn = threading.Lock()
        weakref.finalize(self, self._shared.close).atexit = False  # A writer may still flush at exit.

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._turn:
                yield self._shared
        except _BAD_VALUES as error:
            raise BadValue(f"the {self._name} in memory: a value was refused ({type(error).__name__})") from error
        except sqlite3.Error as error:
            raise StorageError(f"the {self._name} in memory: {error}") from error

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def write(self, statements: Sequence[Statement]) -> None:
        with self._connection() as connection:
            _commit(connection, statements)
