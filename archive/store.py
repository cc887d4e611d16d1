"""Immutable, compressed, verified text. A scope sees only its own, and a holder's texts outlive retention."""

import time
from collections.abc import Iterable, Sequence

from archive.compression import zstd
from archive.pointer import Pointer, decode, encode, pointer_of, sha256
from archive.sql import BadValue, Damaged, Sql, Statement, placeholders

_BATCH = 500
# The same hash means the same text, so writing it again can only mend a damaged copy.
_PUT = """
    INSERT INTO texts (scope, pointer, sha256, size, stored_at, body) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, pointer) DO UPDATE SET body = excluded.body
    WHERE texts.sha256 = excluded.sha256 AND texts.body <> excluded.body
"""
_HOLD = "INSERT INTO holds (scope, holder, pointer) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


class DamagedText(Damaged):
    def __init__(self, pointer: str) -> None:
        super().__init__(f"the stored text of {pointer} fails its SHA-256 check")


def pack(data: bytes) -> bytes:
    return zstd.compress(data, level=1)


def unpack(body: bytes) -> bytes:
    try:
        return zstd.decompress(body)
    except (zstd.ZstdError, MemoryError) as error:
        raise Damaged("stored bytes cannot be decompressed") from error


def verified(pointer: str, digest: bytes, body: bytes) -> str:
    try:
        text = decode(unpack(body))
    except (Damaged, UnicodeError) as error:
        raise DamagedText(pointer) from error
    if sha256(text) != digest:
        raise DamagedText(pointer)
    return text


class Archive:
    def __init__(self, sql: Sql, scope: str) -> None:
        self._sql = sql
        self._scope = scope

    def put(self, texts: Iterable[str], holder: str, along_with: Sequence[Statement] = ()) -> list[Pointer]:
        """Store texts in one transaction with the statements that will refer to them."""
        by_digest = {sha256(text): text for text in texts}
        digests = {pointer_of(digest): digest for digest in by_digest}
        for pointer, digest in self.digests(list(digests)).items():
            if digest != digests[pointer]:
                raise BadValue(f"{pointer} already names another text")
        now = time.time()
        rows = []
        for pointer, digest in digests.items():
            data = encode(by_digest[digest])
            rows.append((self._scope, pointer, digest, len(data), now, pack(data)))
        holds = [(self._scope, holder, pointer) for pointer in digests]
        self._sql.write([(_PUT, rows), (_HOLD, holds), *along_with])
        return list(digests)

    def get(self, pointer: str) -> str | None:
        rows = self._sql.query("SELECT sha256, body FROM texts WHERE scope = ? AND pointer = ?", (self._scope, pointer))
        return verified(pointer, *rows[0]) if rows else None

    def digests(self, pointers: Sequence[Pointer]) -> dict[Pointer, bytes]:
        """The hashes of those pointers that are stored."""
        found: dict[Pointer, bytes] = {}
        for start in range(0, len(pointers), _BATCH):
            batch = pointers[start : start + _BATCH]
            sql = f"SELECT pointer, sha256 FROM texts WHERE scope = ? AND pointer IN ({placeholders(batch)})"
            found.update(self._sql.query(sql, (self._scope, *batch)))
        return found


def scopes_holding(sql: Sql, pointer: str) -> list[str]:
    return [scope for (scope,) in sql.query("SELECT scope FROM texts WHERE pointer = ?", (pointer,))]
