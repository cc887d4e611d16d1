"""An archived text, a page at a time."""

from bisect import bisect_right
from itertools import accumulate

from cortex.recall.request import RecallRequest
from cortex.text.tokens import estimate_tokens

_LONGEST_LINE = 2_000
_MOST_CHARS_PER_TOKEN = 16


def lines_of(text: str) -> list[str]:
    """Lines with their ends. One that is too long for a page counts as several, so that paging reaches all of it."""
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    return [line[at : at + _LONGEST_LINE] for line in lines for at in range(0, len(line), _LONGEST_LINE)]


def fitting(text: str, tokens: int) -> str:
    """The longest start of the text that is within so many tokens."""
    text = text[: max(tokens, 0) * _MOST_CHARS_PER_TOKEN]
    if estimate_tokens(text) <= tokens:
        return text
    too_long = bisect_right(range(len(text) + 1), tokens, key=lambda size: estimate_tokens(text[:size]))
    return text[: max(too_long - 1, 0)]


def page(pointer: str, text: str, request: RecallRequest, page_tokens: int) -> str:
    """The lines asked for, as far as they fit `page_tokens` with their heading, which says how to read on."""
    lines = lines_of(text)
    if not lines:
        return f"[Gateway: {pointer} is empty.]"
    starts = [0, *accumulate(map(len, lines))]
    first = (request.start_line or 1) if request.offset is None else bisect_right(starts, request.offset)
    wanted = min(request.end_line or len(lines), len(lines))
    if first > wanted:
        return f"[Gateway: {pointer} has lines 1-{len(lines)}.]"
    start = request.offset or starts[first - 1]
    if start == 0 and wanted == len(lines) and fitting(text, page_tokens) == text:
        return text

    def heading(last: int, more: str) -> str:
        return f"[Gateway: {pointer}, lines {first}-{last} of {len(lines)}.{more}]\n"

    def read_on(offset: int) -> str:
        return f" The line goes on at id {pointer}@{offset}."

    room = page_tokens - estimate_tokens(heading(len(lines), read_on(len(text))))
    end = start + len(fitting(text[start : starts[wanted]], room))
    last = bisect_right(starts, end) - 1
    if last < first:
        return heading(first, read_on(end)) + text[start:end]
    more = f" The next page starts at line {last + 1}." if last < len(lines) else ""
    return heading(last, more) + text[start : starts[last]]
