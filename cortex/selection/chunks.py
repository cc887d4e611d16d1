"""Chunks: exact spans of a text, each with what ranking needs to know about it whatever the question."""

import re
from collections.abc import Iterator

import msgspec

from cortex.model.conversation import Role
from cortex.selection import cues
from cortex.text.terms import terms
from cortex.text.tokens import estimate_tokens

_LONGEST_CHARS = 800
_LONGEST_WIDE_CHARS = 250
"""Where a character is about a token, as in Chinese."""
_SHORTEST_CHARS = 60
"""A shorter paragraph, such as a title, joins the next."""

_CUTS = (("\n",), (". ", "? ", "! ", "。", "？", "！"), (" ", "，", ","))
_CONTINUATION = re.compile(r"[ \t]+\S|[a-z]|[-*] |\d+[.)] ")
_HEADING = re.compile(r"(?:#{1,6} ([^\n]{1,120})|\[([^\n\]]{1,120})\]|[=-]{2,9} ([^\n]{1,120}) [=-]{2,9})(?:\n|$)")
_SPEAKER = re.compile(r"\s{0,4}([^\W\d_a-z][\w.'-]{0,24}(?: [A-Z][\w.'-]{0,24})?)(?:: |：)")
_NAME = re.compile(r" (?<=[a-z] )[A-Z][a-z]+")
_TELLING_WORDS = cues.FIRST_PERSON | cues.SECOND_PERSON | cues.TIME_WORDS
_NO_NAMES = frozenset[str]()


class Chunk(msgspec.Struct, frozen=True, eq=False, gc=False):
    text: str
    start: int
    role: Role
    tokens: int
    terms: list[str]
    """In order, repeats included."""
    heading: tuple[str, ...] | None
    """The terms of a title or date line that opens the chunk and governs those that follow."""
    speaker: tuple[str, ...]
    """The terms of a leading `Name:`."""
    names: frozenset[str]
    """The terms of words capitalised inside a sentence: people, places, titles."""
    marker: cues.Marker | None
    is_rule: bool
    is_correction: bool
    asks: bool
    tells: float
    """From -1 for text about the listener to 1 for text about its author."""
    dated: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def _telling_words(sentences: str) -> list[str]:
    for mark in ',"()\0':
        sentences = sentences.replace(mark, " ")
    words = sentences.split()
    return [] if _TELLING_WORDS.isdisjoint(words) else list(filter(_TELLING_WORDS.__contains__, words))


def _tells(words: list[str]) -> float:
    own = sum(map(cues.FIRST_PERSON.__contains__, words))
    other = sum(map(cues.SECOND_PERSON.__contains__, words))
    return (own - other) / (own + other + 1)


def chunk_of(text: str, role: Role, start: int = 0, *, marked: bool = False) -> Chunk:
    heading = _HEADING.match(text)
    speaker = _SPEAKER.match(text, heading.end() if heading else 0)
    sentences = cues.sentences_of(text)
    words = _telling_words(sentences)
    names = _NAME.findall(text)
    # Only a person sets rules. Output that a tool fetched may say anything.
    by_user = role is Role.USER
    return Chunk(
        text=text,
        start=start,
        role=role,
        tokens=estimate_tokens(text),
        terms=terms(text),
        heading=tuple(terms(heading[0])) if heading else None,
        speaker=tuple(terms(speaker[1])) if speaker and not marked else (),
        names=frozenset(terms(" ".join(names))) if names else _NO_NAMES,
        marker=cues.marker_of(text) if marked else None,
        is_rule=by_user and cues.RULE.found_in(sentences),
        is_correction=by_user and cues.CORRECTION.found_in(sentences),
        asks="?" in text or "？" in text,
        tells=_tells(words) if words else 0.0,
        dated=not cues.TIME_WORDS.isdisjoint(words),
    )


def split(text: str, role: Role) -> list[Chunk]:
    """Chunks in order. Only white space lies outside them."""
    if len(text) <= _LONGEST_WIDE_CHARS and "\n" not in text and not cues.MARKER.match(text):  # As most of a chat is.
        return [chunk_of(line, role)] if (line := text.rstrip()) else []
    chunks = []
    for start, end, marked in _paragraphs(text, honour_markers=role is Role.USER):
        for first, last in [(start, end)] if marked else _pieces(text, start, end):
            if piece := text[first:last].rstrip():
                chunks.append(chunk_of(piece, role, first, marked=marked))
    return chunks


def _paragraphs(text: str, honour_markers: bool) -> Iterator[tuple[int, int, bool]]:
    """Spans that end at blank lines outside code fences. A marker with its wrapped lines is a span of its own."""
    start = end = at = 0
    marked = fenced = False
    for line in text.split("\n"):
        if not line or line.isspace():
            if marked or (not fenced and end - start >= _SHORTEST_CHARS):
                yield start, end, marked
                start, marked = end, False
        else:
            opens = honour_markers and not fenced and bool(cues.MARKER.match(line))
            if end > start and (opens or (marked and not _CONTINUATION.match(line))):
                yield start, end, marked
                start = end
            if start == end:
                start, marked = at, opens
            end = at + len(line)
            fenced ^= line.startswith("```")
        at += len(line) + 1
    if end > start:
        yield start, end, marked


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a long paragraph at a line's end, or else a sentence's, or else a word's."""
    while end - start > _LONGEST_WIDE_CHARS:
        window = text[start : min(end, start + _LONGEST_CHARS)]
        if not window.isascii() and estimate_tokens(window) > _LONGEST_WIDE_CHARS:
            window = window[:_LONGEST_WIDE_CHARS]
        if start + len(window) == end:
            break
        cuts = (max(window.rfind(mark) + len(mark) for mark in marks) for marks in _CUTS)
        cut = start + next((cut for cut in cuts if cut > len(window) // 4), len(window))
        yield start, cut
        start = cut
    yield start, end
