"""Looking through the archive: what it holds and whether all of it is intact."""

from collections.abc import Iterator
from dataclasses import dataclass

from archive.sql import Damaged, Sql
from archive.store import DamagedText, unpack, verified
from gateway.ledger.rollups import conditions
from gateway.storage.conversations import LINK_PREFIX

_PAGE = 100
_OWN = "FROM holds h JOIN texts t ON t.pointer = h.pointer AND t.scope = h.scope WHERE h.scope = ? AND h.holder = ?"
_MISSING = "NOT EXISTS (SELECT 1 FROM texts t WHERE t.pointer = holds.pointer AND t.scope = holds.scope)"


@dataclass(frozen=True)
class Holder:
    id: str
    caller: str
    last_used: float
    model: str
    turns: int
    texts: int
    bytes: int
    """Before compression. A text that several hold counts for each."""


def of_caller(caller: str | None) -> tuple[str, list[str]]:
    """A WHERE clause with its parameters. None stands for every caller."""
    return conditions(None, ("scope = ?", caller))


def holders(sql: Sql, caller: str | None, last: int) -> list[Holder]:
    """Conversations and capsules, the most recently used first."""
    where, values = of_caller(caller)
    query = f"""
        SELECT id, scope, last_used, model, turns FROM conversations WHERE {where}
        AND SUBSTR(id, 1, {len(LINK_PREFIX)}) <> '{LINK_PREFIX}'
        ORDER BY last_used DESC LIMIT ?
    """
    size = f"SELECT COUNT(*), COALESCE(SUM(t.size), 0) {_OWN}"
    found = []
    for name, scope, last_used, model, turns in sql.query(query, [*values, last]):
        [(texts, total_bytes)] = sql.query(size, (scope, name))
        found.append(Holder(name, scope, last_used, model, turns, texts, total_bytes))
    return found


def text_totals(sql: Sql, caller: str | None) -> dict[str, int]:
    where, values = of_caller(caller)
    query = f"SELECT COUNT(*), COALESCE(SUM(size), 0), COALESCE(SUM(LENGTH(body)), 0) FROM texts WHERE {where}"
    return dict(zip(("texts", "bytes", "stored_bytes"), sql.query(query, values)[0], strict=True))


def stored_texts(sql: Sql, caller: str | None) -> Iterator[tuple[str, str, bytes, bytes]]:
    """The pointer, scope, SHA-256 and packed body of each, read a page at a time."""
    where, values = of_caller(caller)
    after = "", ""
    query = f"""
        SELECT pointer, scope, sha256, body FROM texts WHERE (pointer, scope) > (?, ?) AND {where}
        ORDER BY pointer, scope LIMIT {_PAGE}
    """
    while page := sql.query(query, [*after, *values]):
        yield from page
        after = page[-1][:2]


def verify(sql: Sql, caller: str | None) -> tuple[int, list[str]]:
    """The number of texts checked, and what is wrong."""
    checked, faults = 0, []
    for pointer, _, digest, body in stored_texts(sql, caller):
        checked += 1
        try:
            verified(pointer, digest, body)
        except DamagedText as error:
            faults.append(str(error))
    where, values = of_caller(caller)
    missing = sql.query(f"SELECT holder, pointer FROM holds WHERE {where} AND {_MISSING}", values)
    faults += [f"{holder} points to {pointer}, which is missing" for holder, pointer in missing]
    for owner in sql.query(f"SELECT scope, id FROM conversations WHERE {where}", values):
        for table in ("states", "turns"):
            try:
                for (body,) in sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", owner):
                    unpack(body)
            except Damaged:
                faults.append(f"the stored {table} of {owner[1]} cannot be read")
    return checked, faults
