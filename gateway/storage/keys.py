"""Named access keys. Only a key's SHA-256 is stored: with 192 random bits, a slow hash would add nothing."""

import re
import secrets
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from archive.pointer import sha256
from archive.sql import BadValue, Sql, StorageError
from gateway.errors import InputError
from gateway.logs import log
from gateway.storage.databases import HOME_CALLER, exists

REFRESH_S = 1.0
TRUSTED_S = 900
"""How long the keys that were last read still count while they cannot be read again."""

_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_LIST = "SELECT name, created, revoked, sha256, monthly_usd, rpm, expires FROM access_keys ORDER BY created"
_INSERT = """
    INSERT INTO access_keys (sha256, name, created, monthly_usd, rpm, expires) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (sha256) DO NOTHING
"""


@dataclass(frozen=True, slots=True)
class KeyLimits:
    """None stands for no limit."""

    monthly_usd: float | None = None
    rpm: int | None = None
    expires: float | None = None


NO_LIMITS = KeyLimits()


@dataclass(frozen=True, slots=True)
class AccessKey:
    name: str
    created: float
    revoked: float | None
    sha256: bytes
    limits: KeyLimits

    @property
    def has_expired(self) -> bool:
        return self.limits.expires is not None and self.limits.expires <= time.time()

    @property
    def has_ended(self) -> bool:
        return self.revoked is not None or self.has_expired


def list_keys(sql: Sql) -> list[AccessKey]:
    """The oldest first, revoked ones included."""
    if not exists(sql):
        return []
    return [
        AccessKey(name, created, revoked, digest, KeyLimits(*limits))
        for name, created, revoked, digest, *limits in sql.query(_LIST)
    ]


def latest_key(sql: Sql, name: str) -> AccessKey | None:
    """The name's key in use, or else the one that it had last."""
    keys = [key for key in list_keys(sql) if key.name == name]
    return max(keys, key=lambda key: (key.revoked is None, key.created), default=None)


def _require_key(sql: Sql, name: str) -> AccessKey:
    if (key := latest_key(sql, name)) is None:
        raise InputError(f"no key is named {name!r}; see gateway key list")
    return key


def create_key(sql: Sql, name: str, limits: KeyLimits = NO_LIMITS) -> str:
    if not _NAME.fullmatch(name):
        raise InputError("a key's name is up to 64 lower-case letters, digits and . _ @ -, such as alice or ci-bot")
    if name == HOME_CALLER:
        raise InputError(f"the name {HOME_CALLER} is taken: it stands for requests without a named key")
    key = "cg_" + secrets.token_hex(24)
    try:
        sql.write([(_INSERT, [(sha256(key), name, time.time(), limits.monthly_usd, limits.rpm, limits.expires)])])
    except BadValue:
        cure = "change its limits with gateway key set, or revoke it first to replace it"
        raise InputError(f"{name} already has a key; {cure}") from None
    return key


def change_limits(sql: Sql, name: str, changes: Mapping[str, float | None]) -> KeyLimits:
    """Sets the named fields of `KeyLimits` and leaves the others. Gives the limits that now hold."""
    key = _require_key(sql, name)
    if key.revoked is not None:
        raise InputError(f"the key of {name} is revoked; make a new one with gateway key create {name}")
    sql.write(
        [
            (f"UPDATE access_keys SET {column} = ? WHERE sha256 = ?", [(changes[column], key.sha256)])
            for column in asdict(key.limits)
            if column in changes
        ]
    )
    return _require_key(sql, name).limits


def revoke_key(sql: Sql, name: str) -> None:
    _require_key(sql, name)
    sql.write([("UPDATE access_keys SET revoked = ? WHERE name = ? AND revoked IS NULL", [(time.time(), name)])])


class KeyRing:
    """A process's copy of the keys, so that no request waits for the database and a wrong key costs it nothing."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._stopping = threading.Event()
        self._by_digest: dict[bytes, AccessKey] = {}
        self._limits: dict[str, KeyLimits] = {}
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
        in_use = [key for key in keys if key.revoked is None]
        # Limits come first and outlast their key, so that no request finds a key without them.
        self._limits.update({key.name: key.limits for key in in_use})
        self._by_digest = {key.sha256: key for key in in_use}
        if keys:
            self._has_seen_keys = True  # Losing the table must not open the gateway.
        self._read_at = time.monotonic()
        self.problem = ""

    @property
    def may_have_keys(self) -> bool:
        return self._has_seen_keys or self._read_at is None

    @property
    def is_trusted(self) -> bool:
        return self._read_at is not None and (not self.problem or time.monotonic() - self._read_at < TRUSTED_S)

    def find(self, key: str) -> AccessKey | None:
        """A key that is not revoked. It may have expired."""
        return self._by_digest.get(sha256(key)) if self.is_trusted else None

    def name_of(self, key: str) -> str | None:
        """The name of a key that is valid now."""
        found = self.find(key)
        return found.name if found and not found.has_expired else None

    def is_valid(self, caller: str) -> bool:
        return self.is_trusted and any(key.name == caller and not key.has_expired for key in self._by_digest.values())

    def limits_of(self, caller: str) -> KeyLimits | None:
        """None for a caller without a named key."""
        return self._limits.get(caller)

    def start(self) -> None:
        threading.Thread(target=self._follow, name="keys", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _follow(self) -> None:
        while not self._stopping.wait(REFRESH_S):
            self.refresh()
