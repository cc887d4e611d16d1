"""Search the archive: for every place where a phrase stands, or for the texts that best match its words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from archive.sql import Damaged, Sql
from archive.store import Archive, DamagedText, verified
from cortex.recall.corpus import SearchedText
from cortex.recall.pages import line_at
from cortex.recall.search import best_hits
from cortex.text.ranking import best, rank
from gateway.storage.codec import stored_strings
from gateway.storage.inventory import of_caller, stored_texts

_AROUND = 60
_RELATED_TEXTS = 30
_RELATED_CHARS = 160


@dataclass(frozen=True)
class Match:
    pointer: str | None
    """None in a conversation's stored history or state, which has no pointer and no lines."""
    caller: str
    line: int | None
    excerpt: str
    held_by: list[str]
    """The conversations and capsules that would have to be forgotten to remove it."""


@dataclass(frozen=True, slots=True)
class _Name:
    pointer: str
    scope: str


def _texts(sql: Sql, caller: str | None) -> Iterator[tuple[_Name, str]]:
    for pointer, scope, digest, body in stored_texts(sql, caller):
        with suppress(DamagedText):
            yield _Name(pointer, scope), verified(pointer, digest, body)


def _text_of(sql: Sql, name: _Name) -> str:
    """Empty if a cleanup has deleted it in the meantime."""
    return Archive(sql, name.scope).get(name.pointer) or ""


def _match(sql: Sql, name: _Name, line: int, excerpt: str) -> Match:
    rows = sql.query("SELECT holder FROM holds WHERE pointer = ? AND scope = ?", (name.pointer, name.scope))
    return Match(name.pointer, name.scope, line, excerpt, sorted(holder for (holder,) in rows))


def _ranked(words: str, texts: Iterator[tuple[_Name, str]]) -> tuple[list[_Name], list[float]]:
    """Only one text is in memory at a time."""
    names = []

    def each_text() -> Iterator[str]:
        for name, text in texts:
            names.append(name)
            yield text

    return names, rank(words, each_text())


def _holds(text: str, phrase: str) -> bool:
    return phrase.casefold() in text.casefold()


def _places(text: str, phrase: str) -> Iterator[tuple[int, str]]:
    """The line number and an excerpt of each place, whatever the case of its letters."""
    if not _holds(text, phrase):  # This is far quicker than the pattern.
        return
    line, counted_to, shown_to = 1, 0, 0
    for found in re.finditer(re.escape(phrase), text, re.IGNORECASE):
        if found.end() > shown_to:
            line += text.count("\n", counted_to, found.start())
            before = text[max(found.start() - _AROUND, 0) : found.start()].rpartition("\n")[2]
            after = text[found.end() : found.end() + _AROUND].partition("\n")[0]
            counted_to, shown_to = found.start(), found.end() + len(after)
            yield line, " ".join((before + found[0] + after).split())


def _history_of(sql: Sql, scope: str, holder: str) -> Iterator[str]:
    for table in ("turns", "states"):
        for (body,) in sql.query(f"SELECT body FROM {table} WHERE scope = ? AND conversation = ?", (scope, holder)):
            with suppress(Damaged):
                yield from stored_strings(body)


def _in_history(sql: Sql, scope: str, holder: str, phrase: str) -> Iterator[Match]:
    seen = set()
    for text in _history_of(sql, scope, holder):
        for _, excerpt in _places(text, phrase):
            if excerpt not in seen:
                seen.add(excerpt)
                yield Match(None, scope, None, excerpt, [holder])


def _in_text(sql: Sql, name: _Name, phrase: str) -> Iterator[Match]:
    return (_match(sql, name, line, excerpt) for line, excerpt in _places(_text_of(sql, name), phrase))


def find_phrase(sql: Sql, caller: str | None, phrase: str) -> Iterator[Match]:
    """Every place where the phrase stands.

    First comes one place in each text, the best text first, and one in each stored history. The others follow, so
    that a text which is full of the phrase hides no other holder.
    """
    names, scores = _ranked(phrase, ((name, text) for name, text in _texts(sql, caller) if _holds(text, phrase)))
    names = [names[at] for at in sorted(range(len(names)), key=scores.__getitem__, reverse=True)]
    for name in names:
        yield from islice(_in_text(sql, name, phrase), 1)
    where, values = of_caller(caller)
    histories = []
    for scope, holder in sql.query(f"SELECT scope, id FROM conversations WHERE {where} ORDER BY scope, id", values):
        if first := next(_in_history(sql, scope, holder, phrase), None):
            histories.append((scope, holder))
            yield first
    for name in names:
        yield from islice(_in_text(sql, name, phrase), 1, None)
    for scope, holder in histories:
        yield from islice(_in_history(sql, scope, holder, phrase), 1, None)


def _best_line(words: str, lines: Sequence[str]) -> int:
    return next(iter(best(rank(words, lines), 1)), 0)


def find_related(sql: Sql, caller: str | None, words: str) -> list[Match]:
    """The best place in each of the texts that match the words best, ranked as for a model's recall."""
    names, scores = _ranked(words, _texts(sql, caller))
    names = [names[at] for at in best(scores, _RELATED_TEXTS)]
    texts = [SearchedText(name.pointer, _text_of(sql, name)) for name in names]
    matches: dict[int, Match] = {}
    for hit in best_hits(words, texts):
        if hit.text not in matches:
            text = texts[hit.text].text
            lines = text[hit.span.start : hit.span.end].split("\n")
            at = _best_line(words, lines)
            excerpt = " ".join(lines[at].split())[:_RELATED_CHARS]
            matches[hit.text] = _match(sql, names[hit.text], line_at(text, hit.span.start) + at, excerpt)
    return list(matches.values())
