"""Whether streamed text may go to the client yet. It waits only while it could be a call or a recall line."""

import re
from enum import Enum, auto
from functools import cache

from cortex.check.markup import OPENERS
from cortex.model.recall_tool import RECALL_LINE

# Stands before a reply's first visible character, so that "at the start" is an ordinary pattern.
_START = "\0"
_BARE_CALLS = tuple(_START + opening for opening in ("{", "[{", "[\n", "```json", "```xml", "```tool", "```\n{"))
_RECALL_LINES = (_START + RECALL_LINE, "\n" + RECALL_LINE)


class Hold(Enum):
    FREE = auto()
    UNDECIDED = auto()
    HELD = auto()


@cache
def _patterns(calls: bool, recall_lines: bool) -> tuple[re.Pattern[str], re.Pattern[str], int]:
    """For a whole opener, for the beginning of one at the end of the text, and the length of the longest."""
    openers = [*OPENERS, *_BARE_CALLS] if calls else []
    if recall_lines:
        openers += _RECALL_LINES
    beginnings = {opener[:size] for opener in openers for size in range(1, len(opener))} - {"\n"}
    whole, partial = ("|".join(map(re.escape, sorted(texts))) for texts in (openers, beginnings))
    return re.compile(whole), re.compile(rf"(?:{partial})\Z"), max(map(len, openers), default=0)


def compile_patterns() -> None:
    """Ahead of the first reply, which would wait for it."""
    _patterns(calls=True, recall_lines=False)


class TextWatch:
    def __init__(self, calls: bool, recall_lines: bool, all_text: bool) -> None:
        """Each argument says whether that must be held back."""
        self._all_text = all_text
        self._whole, self._partial, self._longest = _patterns(calls=calls, recall_lines=recall_lines)
        self._tail = _START

    def feed(self, text: str) -> Hold:
        if self._all_text:
            return Hold.HELD
        if not self._longest:
            return Hold.FREE
        seen = self._tail + (text.lstrip() if self._tail == _START else text)
        self._tail = seen[-self._longest :]
        if self._whole.search(seen):
            return Hold.HELD
        return Hold.UNDECIDED if self._partial.search(self._tail) else Hold.FREE
