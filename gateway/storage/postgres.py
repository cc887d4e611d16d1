"""PostgreSQL, made to behave as SQLite does: opened on first use, with one writer at a time for each schema.

A single writer cannot deadlock, and retention cannot delete a text while another replica comes to hold it.
While the server is away every call fails at once, and only a background thread waits for it.
"""

import re
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from archive.sql import BadValue, Row, Schema, Statement, StorageError
from gateway.errors import InputError
from gateway.storage.schema import LOCK_WAIT_MS, SHORT_LOCK_WAIT_MS

Value = TypeVar("Value")

_CONNECTIONS = 8
_SILENCE_S = 1.0
"""After this long without an answer or a free connection, we ask whether the server is still there."""
_RETRY_S = 1.0
_DEFAULTS = {
    "application_name": "cortexgate",
    "connect_timeout": 2,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# A replica that freezes inside a transaction must not keep the others from writing.
_SESSION = f"SET lock_timeout = {LOCK_WAIT_MS}; SET idle_in_transaction_session_timeout = '10s'"
_LOCK = "SELECT set_config('lock_timeout', $1, true), pg_advisory_xact_lock($2)"
_MIGRATIONS_LOCK, _MIGRATIONS_WAIT_MS = "migrations", 30_000
_APPLIED = "SELECT name FROM migrations WHERE schema_name = $1"


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """With $1, $2 and so on for each `?` outside quotes."""
    numbers = count(1)

    def replacement(found: re.Match[str]) -> str:
        return f"${next(numbers)}" if found[0] == "?" else found[0]

    return re.sub(r"'[^']*'|\?", replacement, sql).encode()


def _parameters(url: str) -> dict[str, Any]:
    """libpq's errors quote the URL, and it reads part of a password with @ or / in it as a host or database."""
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        given = None
    if given is None or "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
        raise InputError("setting database: not a URL such as postgresql://user@host/name; percent-encode a password")
    return _DEFAULTS | given | {"client_encoding": "UTF8"}


def _cause(error: psycopg.Error) -> str:
    """The first line only: the details quote rows."""
    return error.diag.message_primary or str(error).partition("\n")[0]


class _NumberLoader(Loader):
    """The SUM of integers is NUMERIC here, and an integer in SQLite."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


class _Connection(psycopg.Connection[Row]):
    """A statement may take as long as it needs, provided that the server still answers a new connection.

    No timeout can tell a slow statement from a frozen server. psycopg does not document `wait`, which is why
    pyproject.toml gives it a ceiling.
    """

    target: dict[str, Any]

    def wait(self, gen: Generator[Any, Any, Value], *arguments: Any, **options: Any) -> Value:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Generator[Any, Any, Value]) -> Generator[Any, Any, Value]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > _SILENCE_S:
                    self._require_server()
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as done:
            value: Value = done.value
            return value

    def _require_server(self) -> None:
        try:
            psycopg.connect(**self.target).close()
        except psycopg.errors.ConnectionTimeout:
            self.close()
            raise
        except psycopg.OperationalError:
            pass  # A refusal is an answer too.


def _take_lock(connection: _Connection, name: str, wait_ms: int) -> None:
    connection.execute(_LOCK, (str(wait_ms), zlib.crc32(f"cortexgate {name}".encode())))


def _migrate(connection: _Connection, schema: Schema) -> None:
    with connection.transaction():
        _take_lock(connection, _MIGRATIONS_LOCK, _MIGRATIONS_WAIT_MS)
        if connection.execute("SELECT to_regclass('migrations')").fetchone() == (None,):
            connection.execute("CREATE TABLE migrations (schema_name TEXT, name TEXT, PRIMARY KEY (schema_name, name))")
        for name in schema.pending({name for (name,) in connection.execute(_APPLIED, (schema.name,))}):
            for statement in schema.migrations[name]:
                connection.execute(statement.format(blob="BYTEA").encode())
            connection.execute("INSERT INTO migrations VALUES ($1, $2)", (schema.name, name))


def _configure(target: dict[str, Any], connection: _Connection) -> None:
    connection.target = target
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    connection.adapters.register_loader("numeric", _NumberLoader)
    connection.execute(_SESSION)


class _ConnectionLost(StorageError):
    pass


class Server:
    """The connections of one process.

    The pool would let callers wait for a server that is away, and it hides the cause. So whenever there is doubt,
    one connection of our own finds out.
    """

    def __init__(self, url: str) -> None:
        self._target = _parameters(url)
        self._options: dict[str, Any] = self._target | {"autocommit": True, "cursor_factory": psycopg.RawCursor}
        self._pool = ConnectionPool(
            connection_class=_Connection,
            kwargs=self._options,
            configure=partial(_configure, self._target),
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_SILENCE_S,
            reconnect_timeout=0,  # Its growing pauses would delay recovery. It connects again when it is next asked.
            open=False,
        )
        weakref.finalize(self, self._pool.close)
        self._why_away = ""
        self._looking = threading.Lock()

    def run(self, work: Callable[[_Connection], Value]) -> Value:
        """The work must be safe to repeat: a connection may have died while it was idle."""
        if self._pool.closed and not self._why_away:
            self._look()
        try:
            return self._attempt(work)
        except _ConnectionLost:
            return self._attempt(work)

    def _attempt(self, work: Callable[[_Connection], Value]) -> Value:
        connection = self._take()
        try:
            return work(connection)
        except (psycopg.DataError, psycopg.IntegrityError, UnicodeError) as error:
            raise BadValue(f"PostgreSQL refused a value ({type(error).__name__})") from error
        except psycopg.Error as error:
            if not connection.closed:
                raise StorageError(f"PostgreSQL: {_cause(error)}") from error
            self._pool.drain()  # The idle connections are likely dead too.
            if isinstance(error, psycopg.errors.ConnectionTimeout):
                self._why_away = _cause(error)
            else:
                self._look()
            raise _ConnectionLost(f"PostgreSQL: {_cause(error)}") from error
        finally:
            self._pool.putconn(connection)

    def _take(self) -> _Connection:
        """Waits for a free connection for as long as the server is there."""
        while not (cause := self._why_away):
            try:
                return self._pool.getconn()
            except PoolTimeout:
                self._look()
            except PoolClosed:
                raise StorageError("PostgreSQL: the process is ending") from None
        if self._looking.acquire(blocking=False):
            threading.Thread(target=self._look_in_background, name="postgres", daemon=True).start()
        raise StorageError(f"PostgreSQL cannot be reached: {cause}")

    def _look(self) -> None:
        """Finds out whether the server is there, and opens the pool the first time that it is."""
        try:
            with _Connection.connect(**self._options) as connection:
                _configure(self._target, connection)
            self._pool.open()
            self._why_away = ""
        except psycopg.Error as error:
            self._why_away = _cause(error)

    def _look_in_background(self) -> None:
        try:
            self._look()
            if self._why_away:
                time.sleep(_RETRY_S)
        finally:
            self._looking.release()


class Postgres:
    def __init__(self, server: Server, schema: Schema) -> None:
        self._server = server
        self._schema = schema
        self._is_migrated = False
        self._lock_wait_ms = LOCK_WAIT_MS

    def _run(self, work: Callable[[_Connection], Value]) -> Value:
        def prepared(connection: _Connection) -> Value:
            if not self._is_migrated:
                _migrate(connection, self._schema)
                self._is_migrated = True
            try:
                return work(connection)
            except psycopg.errors.UndefinedTable:  # The server has come back with an empty database.
                self._is_migrated = False
                raise

        return self._server.run(prepared)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._run(lambda connection: connection.execute(_numbered(sql), parameters).fetchall())

    def write(self, statements: Sequence[Statement]) -> None:
        def commit(connection: _Connection) -> None:
            with connection.transaction(), connection.cursor() as cursor:
                try:
                    _take_lock(connection, self._schema.name, self._lock_wait_ms)
                    for sql, rows in statements:
                        if len(rows) == 1:
                            cursor.execute(_numbered(sql), rows[0])
                        elif rows:
                            cursor.executemany(_numbered(sql), rows)
                except psycopg.errors.LockNotAvailable:
                    self._lock_wait_ms = SHORT_LOCK_WAIT_MS
                    raise
            self._lock_wait_ms = LOCK_WAIT_MS

        self._run(commit)
