"""Where to cut a text so that each piece stands on its own: a function, an error, a hunk, a paragraph.

It goes by blank lines and indentation alone, so it knows no language. Long texts are first cut roughly into blocks,
which is quick, and only the blocks that match a query are cut into units.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_BLOCK_CHARS = 3_000
_LONGEST_UNIT_CHARS = 1_500
_SHORTEST_UNIT_CHARS = 250
_SHORTEST_RUN_CHARS = 450
"""Of lines that no blank line parts, as in a list or a log."""
_LINE_PIECE_CHARS = 500
_DEEPEST_INDENT = 24

_NUMBER = r" {0,8}\d{1,7}(?:\t|→|[:|] ?)"
LINE_NUMBER = re.compile(f"^{_NUMBER}", re.MULTILINE)
"""As the tools that read files put it before each line."""
_BLANK_LINE = rf"\n(?:{_NUMBER})?+\r?\n"
_BLOCK_ENDS = (
    re.compile(rf"{_BLANK_LINE}(?=(?:{_NUMBER})?+\S)"),
    re.compile(rf"{_BLANK_LINE}(?=(?:{_NUMBER})?+(?: {{1,4}}|\t)\S)"),
    re.compile("\n"),
    re.compile(" "),
)
_SECTION_STARTS = ("--- result ---", "diff --git ", "@@", "*** ", "--- FAIL", "Traceback (")
_CLOSERS = ("}", ")", "]", "</", "end", "else", "elif ", "except", "finally")
_PIECE_ENDS = ("}, ", "},", ". ", "。", "\\n", ", ", " ")


class Span(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class _Seam(NamedTuple):
    """The start of a line. The lower its hold on the line before, the better a place it is for a cut."""

    hold: int
    at: int


def blocks(text: str) -> Iterator[Span]:
    """Spans that cover the text, and end between its outermost parts where those are not too long."""
    start = 0
    while len(text) - start > 2 * _BLOCK_CHARS:
        earliest, latest = start + _BLOCK_CHARS, start + 2 * _BLOCK_CHARS
        ends = (pattern.search(text, earliest, latest) for pattern in _BLOCK_ENDS)
        end = next((found.end() for found in ends if found), latest)
        yield Span(start, end)
        start = end
    yield Span(start, len(text))


def _seams(text: str, block: Span) -> list[_Seam]:
    seams = []
    at, after_blank = block.start, False
    for line in text[block.start : block.end].split("\n"):
        code = line[number.end() :] if (number := LINE_NUMBER.match(line)) else line
        # A diff's mark counts as indentation, like the space before an unchanged line.
        if words := (code[1:] if code.startswith(("+", "-")) else code).lstrip():
            hold = min(len(code) - len(words), _DEEPEST_INDENT)
            if code.startswith(_SECTION_STARTS):
                hold = 0
            elif words.startswith(_CLOSERS):
                hold += 2 * (_DEEPEST_INDENT + 1)
            elif not after_blank:
                hold += _DEEPEST_INDENT + 1
            seams.append(_Seam(hold, at))
        after_blank = not words
        at += len(line) + 1
    return seams


def _cut(span: Span, places: Sequence[int], least_chars: int) -> list[Span]:
    """A piece too short to stand alone, such as a title, joins the next."""
    cuts = [span.start]
    for at in places:
        if at - cuts[-1] >= least_chars and span.end - at >= least_chars // 2:
            cuts.append(at)
    return [Span(start, end) for start, end in pairwise([*cuts, span.end])]


def _pieces_of_line(text: str, span: Span) -> Iterator[Span]:
    start = span.start
    while span.end - start > _LINE_PIECE_CHARS:
        earliest, latest = start + _SHORTEST_UNIT_CHARS, start + _LINE_PIECE_CHARS
        ends = (at + len(mark) for mark in _PIECE_ENDS if (at := text.rfind(mark, earliest, latest)) >= 0)
        end = next(ends, latest)
        yield Span(start, end)
        start = end
    yield Span(start, span.end)


def _within_size(text: str, span: Span, seams: Sequence[_Seam]) -> Iterator[Span]:
    """Cuts what is too long at its weakest seams, and so on with the pieces."""
    inner = [seam for seam in seams if span.start < seam.at < span.end]
    if span.size <= _LONGEST_UNIT_CHARS:
        yield span
    elif not inner:
        yield from _pieces_of_line(text, span)
    else:
        weakest = min(inner).hold
        stronger = [seam for seam in inner if seam.hold > weakest]
        least_chars = _SHORTEST_UNIT_CHARS if weakest <= _DEEPEST_INDENT else _SHORTEST_RUN_CHARS
        for piece in _cut(span, [seam.at for seam in inner if seam.hold == weakest], least_chars):
            yield from _within_size(text, piece, stronger)


def units(text: str, block: Span) -> list[Span]:
    """Spans that cover the block."""
    seams = _seams(text, block)
    outermost = _cut(block, [seam.at for seam in seams if seam.hold == 0], _SHORTEST_UNIT_CHARS)
    return [unit for span in outermost for unit in _within_size(text, span, seams)]


def opening(text: str, start: int) -> Span:
    """The first few lines from `start` on."""
    end = start + _SHORTEST_RUN_CHARS
    if end >= len(text):
        return Span(start, len(text))
    return Span(start, text.rfind("\n", start + _SHORTEST_UNIT_CHARS, end) + 1 or end)


def halves(text: str, span: Span) -> tuple[Span, Span]:
    """Cut near the middle, between lines or else between words."""
    middle = span.start + span.size // 2
    ends = (text.rfind(mark, span.start + span.size // 4, middle) + 1 for mark in "\n ")
    cut = next((end for end in ends if end), middle)
    return Span(span.start, cut), Span(cut, span.end)
