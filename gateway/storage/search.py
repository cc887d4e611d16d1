"""Where a phrase stands in the archive."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from archive.sql import Damaged, Sql
from archive.store import DamagedText, verified
from gateway.storage.codec import stored_strings
from gateway.storage.inventory import of_caller, stored_texts

_AROUND = 60


@dataclass(frozen=True)
class Match:
    pointer: str | None
    """None in a conversation's stored history or state, which has no pointer and no lines."""
    caller: str
    line: int | None
    excerpt: str
    held_by: list[str]
    """The conversations and capsules that would have to be forgotten to remove it."""


def _find(text: str, phrase: str) -> tuple[int, str] | None:
    """The line number and an excerpt of the first place, whatever the case of its letters."""
    if (at := (lowered := text.lower()).find(phrase.lower())) < 0:
        return None
    number, column = lowered.count("\n", 0, at), at - lowered.rfind("\n", 0, at) - 1
    line = text.split("\n", number + 1)[number]
    return number + 1, " ".join(line[max(column - _AROUND, 0) : column + len(phrase) + _AROUND].split())


def _history_of(sql: Sql, scope: str, holder: str) -> Iterator[str]:
    for table in ("turns", "states"):
        for (body,) in sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", (scope, holder)):
            with suppress(Damaged):
                yield from stored_strings(body)


def search(sql: Sql, caller: str | None, phrase: str) -> Iterator[Match]:
    """The first place in each text, and then in each conversation's history."""
    for pointer, scope, digest, body in stored_texts(sql, caller):
        with suppress(DamagedText):
            if found := _find(verified(pointer, digest, body), phrase):
                rows = sql.query("SELECT holder FROM holds WHERE pointer = ? AND scope = ?", (pointer, scope))
                yield Match(pointer, scope, *found, sorted(holder for (holder,) in rows))
    where, values = of_caller(caller)
    for scope, holder in sql.query(f"SELECT scope, id FROM conversations WHERE {where} ORDER BY scope, id", values):
        if found := next(filter(None, (_find(text, phrase) for text in _history_of(sql, scope, holder))), None):
            yield Match(None, scope, None, found[1], [holder])
