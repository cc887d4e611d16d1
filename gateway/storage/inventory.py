"""Looking through the archive: what it holds, where a phrase stands, and whether all of it is intact."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from archive.sql import Damaged, Sql
from archive.store import DamagedText, unpack, verified
from gateway.ledger.rollups import conditions
from gateway.wire.jsonio import loads

_PAGE = 100
_AROUND = 60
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


@dataclass(frozen=True)
class Match:
    pointer: str | None
    """None in a conversation's stored history or state, which has no pointer and no lines."""
    caller: str
    line: int | None
    excerpt: str
    held_by: list[str]
    """The conversations and capsules that would have to be forgotten to remove it."""


def _scoped(caller: str | None) -> tuple[str, list[str]]:
    return conditions(None, ("scope = ?", caller))


def holders(sql: Sql, caller: str | None, last: int) -> list[Holder]:
    """Conversations and capsules, the most recently used first."""
    where, values = _scoped(caller)
    query = f"""
        SELECT id, scope, last_used, model, turns FROM conversations WHERE {where} AND SUBSTR(id, 1, 3) <> 'rs_'
        ORDER BY last_used DESC LIMIT ?
    """
    size = f"SELECT COUNT(*), COALESCE(SUM(t.size), 0) {_OWN}"
    return [Holder(*row, *sql.query(size, (row[1], row[0]))[0]) for row in sql.query(query, [*values, last])]


def text_totals(sql: Sql, caller: str | None) -> dict[str, int]:
    where, values = _scoped(caller)
    query = f"SELECT COUNT(*), COALESCE(SUM(size), 0), COALESCE(SUM(LENGTH(body)), 0) FROM texts WHERE {where}"
    return dict(zip(("texts", "bytes", "stored_bytes"), sql.query(query, values)[0], strict=True))


def _stored(sql: Sql, caller: str | None) -> Iterator[tuple[str, str, bytes, bytes]]:
    (where, values), after = _scoped(caller), ("", "")
    query = f"""
        SELECT pointer, scope, sha256, body FROM texts WHERE (pointer, scope) > (?, ?) AND {where}
        ORDER BY pointer, scope LIMIT {_PAGE}
    """
    while page := sql.query(query, [*after, *values]):
        yield from page
        after = page[-1][:2]


def _find(text: str, phrase: str) -> tuple[int, str] | None:
    """The line number and an excerpt of the first place, whatever the case of its letters."""
    if (at := (lowered := text.lower()).find(phrase.lower())) < 0:
        return None
    number, column = lowered.count("\n", 0, at), at - lowered.rfind("\n", 0, at) - 1
    line = text.split("\n", number + 1)[number]
    return number + 1, " ".join(line[max(column - _AROUND, 0) : column + len(phrase) + _AROUND].split())


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


def _history_of(sql: Sql, scope: str, holder: str) -> Iterator[str]:
    for table in ("turns", "states"):
        for (body,) in sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", (scope, holder)):
            with suppress(Damaged, ValueError):
                yield from _strings_in(loads(unpack(body)))


def search(sql: Sql, caller: str | None, phrase: str) -> Iterator[Match]:
    """The first place in each text, and then in each conversation's history."""
    for pointer, scope, digest, body in _stored(sql, caller):
        with suppress(DamagedText):
            if found := _find(verified(pointer, digest, body), phrase):
                rows = sql.query("SELECT holder FROM holds WHERE pointer = ? AND scope = ?", (pointer, scope))
                yield Match(pointer, scope, *found, sorted(holder for (holder,) in rows))
    where, values = _scoped(caller)
    for scope, holder in sql.query(f"SELECT scope, id FROM conversations WHERE {where} ORDER BY scope, id", values):
        if found := next(filter(None, (_find(text, phrase) for text in _history_of(sql, scope, holder))), None):
            yield Match(None, scope, None, found[1], [holder])


def verify(sql: Sql, caller: str | None) -> tuple[int, list[str]]:
    """The number of texts checked, and what is wrong."""
    checked, faults = 0, []
    for pointer, _, digest, body in _stored(sql, caller):
        checked += 1
        try:
            verified(pointer, digest, body)
        except DamagedText as error:
            faults.append(str(error))
    where, values = _scoped(caller)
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
