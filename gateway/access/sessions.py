"""Signed-in browsers. A session lives beside the access keys, so every worker and replica knows it, and its end.

The cookie holds a random token and never a key. Neither the token nor the key can be worked out from what is stored.
"""

import hmac
import secrets
import time
from dataclasses import dataclass

from archive.pointer import encode, sha256
from archive.sql import Sql

COOKIE_PREFIX = "cortexgate_session"
LIFETIME_S = 30 * 86_400


def _seal(token: str, key_digest: bytes) -> bytes:
    return hmac.digest(encode(token), key_digest, "sha256")


@dataclass(frozen=True)
class Session:
    token: str
    caller: str
    seal: bytes

    def was_opened_with(self, key_digest: bytes) -> bool:
        return hmac.compare_digest(self.seal, _seal(self.token, key_digest))


def open_session(sql: Sql, caller: str, key: str) -> str:
    """Gives the token for the browser's cookie."""
    token, now = secrets.token_hex(24), time.time()
    insert = "INSERT INTO sessions (sha256, caller, seal, expires) VALUES (?, ?, ?, ?) ON CONFLICT (sha256) DO NOTHING"
    sql.write(
        [
            ("DELETE FROM sessions WHERE expires < ?", [(now,)]),
            (insert, [(sha256(token), caller, _seal(token, sha256(key)), now + LIFETIME_S)]),
        ]
    )
    return token


def find_session(sql: Sql, token: str) -> Session | None:
    rows = sql.query("SELECT caller, seal FROM sessions WHERE sha256 = ? AND expires > ?", (sha256(token), time.time()))
    return Session(token, *rows[0]) if rows else None


def end_session(sql: Sql, token: str) -> None:
    sql.write([("DELETE FROM sessions WHERE sha256 = ?", [(sha256(token),)])])


def without_session_cookies(cookie_header: bytes) -> bytes:
    """The other cookies of a Cookie header, as they were sent."""
    pairs = cookie_header.split(b";")
    return b";".join(pair for pair in pairs if not pair.lstrip().startswith(COOKIE_PREFIX.encode())).lstrip()
