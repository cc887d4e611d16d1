"""Named access keys. Only a key's SHA-256 is stored: with 192 random bits, a slow hash would add nothing."""

import re
import secrets
import threading
import time
from dataclasses import dataclass

from archive.pointer import sha256
from archive.sql import BadValue, Sql, StorageError
from gateway.errors import InputError
from gateway.logs import log
from gateway.storage.databases import HOME_CALLER, exists

REFRESH_S = 1.0
TRUSTED_S = 900
"""How long the keys that were last read still count while they cannot be read again."""

_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")


@dataclass(frozen=True, slots=True)
class AccessKey:
    name: str
    created: float
    revoked: float | None
    sha256: bytes


def list_keys(sql: Sql) -> list[AccessKey]:
    query = "SELECT name, created, revoked, sha256 FROM access_keys ORDER BY created"
    return [AccessKey(*row) for row in sql.query(query)] if exists(sql) else []


def create_key(sql: Sql, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError("a key's name is up to 64 lower-case letters, digits and . _ @ -, such as alice or ci-bot")
    if name == HOME_CALLER:
        raise InputError(f"the name {HOME_CALLER} is taken: it stands for requests without a named key")
    key = "cg_" + secrets.token_hex(24)
    insert = "INSERT INTO access_keys (sha256, name, created) VALUES (?, ?, ?) ON CONFLICT (sha256) DO NOTHING"
    try:
        sql.write([(insert, [(sha256(key), name, time.time())])])
    except BadValue:
        raise InputError(f"{name} already has a key; revoke it first to replace it") from None
    return key


def revoke_key(sql: Sql, name: str) -> None:
    if name not in {key.name for key in list_keys(sql)}:
        raise InputError(f"no key is named {name!r}; see gateway key list")
    sql.write([("UPDATE access_keys SET revoked = ? WHERE name = ? AND revoked IS NULL", [(time.time(), name)])])


class KeyRing:
    """A process's copy of the keys, so that no request waits for the database and a wrong key costs it nothing."""

    def __init__(self, sql: Sql) -> None:
        self._sql, self._stopping = sql, threading.Event()
        self._names: dict[bytes, str] = {}
        self._read_at: float | None = None
        self._has_seen_keys = False
        self.problem = ""
        self.refresh()

    def refresh(self) -> None:
        try:
            keys = list_keys(self._sql)
        except StorageError as error:
            if self.problem != str(error):
                log.error("keys_unreadable", cause=str(error))
            self.problem = str(error)
            return
        self._names = {key.sha256: key.name for key in keys if key.revoked is None}
        self._has_seen_keys |= bool(keys)  # Losing the table must not open the gateway.
        self._read_at, self.problem = time.monotonic(), ""

    @property
    def may_have_keys(self) -> bool:
        return self._has_seen_keys or self._read_at is None

    @property
    def is_trusted(self) -> bool:
        return self._read_at is not None and (not self.problem or time.monotonic() - self._read_at < TRUSTED_S)

    def name_of(self, key: str) -> str | None:
        return self._names.get(sha256(key)) if self.is_trusted else None

    def start(self) -> None:
        threading.Thread(target=self._follow, name="keys", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _follow(self) -> None:
        while not self._stopping.wait(REFRESH_S):
            self.refresh()
