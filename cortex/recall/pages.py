"""An archived text, a page at a time. Lines are counted from 1 and end at a line feed, here as in excerpts and hits."""

from bisect import bisect_right

from cortex.recall.request import RecallRequest
from cortex.text.tokens import estimate_tokens

_MOST_CHARS_PER_TOKEN = 16


def fitting(text: str, tokens: int) -> str:
    """The longest start of the text that is within so many tokens."""
    text = text[: max(tokens, 0) * _MOST_CHARS_PER_TOKEN]
    if estimate_tokens(text) <= tokens:
        return text
    too_long = bisect_right(range(len(text) + 1), tokens, key=lambda size: estimate_tokens(text[:size]))
    return text[: max(too_long - 1, 0)]


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _start_of(text: str, line: int) -> int:
    """The end of the text, if it has no such line."""
    lines = text.split("\n", line - 1)
    return len(text) - len(lines[-1]) if len(lines) == line else len(text)


def page(pointer: str, text: str, request: RecallRequest, page_tokens: int) -> str:
    """The lines asked for, as far as they fit `page_tokens` with their heading, which says how to read on."""
    if not text:
        return f"[Gateway: {pointer} is empty.]"
    total = line_at(text, len(text) - 1)
    start = _start_of(text, request.start_line or 1) if request.offset is None else request.offset
    stop = _start_of(text, request.end_line + 1) if request.end_line else len(text)
    if start >= stop:
        return f"[Gateway: {pointer} has lines 1-{total}.]"
    if (start, stop) == (0, len(text)) and fitting(text, page_tokens) == text:
        return text
    first = line_at(text, start)

    def heading(last: int, more: str = "") -> str:
        return f"[Gateway: {pointer}, lines {first}-{last} of {total}.{more}]\n"

    def inside_line(offset: int) -> str:
        return f" The line goes on at id {pointer}@{offset}."

    longest_heading = heading(total, inside_line(len(text)))
    shown = fitting(text[start:stop], page_tokens - estimate_tokens(longest_heading))
    if start + len(shown) < stop:
        if "\n" not in shown:
            return heading(first, inside_line(start + len(shown))) + shown
        shown = shown[: shown.rindex("\n") + 1]
    last = first + shown.count("\n", 0, -1)
    return heading(last, f" The next page starts at line {last + 1}." if last < total else "") + shown
