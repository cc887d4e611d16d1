"""A draft as the detectors see it: prose and code apart, with positions that hold for the original text."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

_FENCE_LINE = re.compile(r"^[ \t>]*+(?:[-*] |\d+\. )?(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2}+)[^`\n]++\1")
_MASK = "\ufffc"


@dataclass(frozen=True, slots=True)
class Block:
    language: str
    code: str
    fence_at: int
    code_at: int
    closed: bool


@dataclass(frozen=True, slots=True)
class Evidence:
    start: int
    end: int
    detail: str


@dataclass(frozen=True)
class Draft:
    text: str
    source: str
    """The task and whatever else the author was given."""

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        opening: re.Match[str] | None = None

        def add(fence: re.Match[str], end: int, closed: bool) -> None:
            language = "".join(fence[2].lower().split()[:1])
            blocks.append(Block(language, self.text[fence.end() + 1 : end], fence.start(), fence.end() + 1, closed))

        for fence in _FENCE_LINE.finditer(self.text):
            if opening is None:
                opening = fence
            elif fence[1].startswith(opening[1]) and not fence[2].strip():
                add(opening, fence.start(), closed=True)
                opening = None
        if opening:
            add(opening, len(self.text), closed=False)
        return blocks

    @cached_property
    def prose(self) -> str:
        """The text with each character of code masked."""
        pieces, at = [], 0
        for block in self.blocks:
            end = min(block.code_at + len(block.code), len(self.text))
            pieces += [self.text[at : block.fence_at], _MASK * (end - block.fence_at)]
            at = end
        return _INLINE_CODE.sub(lambda code: _MASK * len(code[0]), "".join(pieces) + self.text[at:])

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def position(self, at: int) -> tuple[int, int]:
        """Line and column, counted from 1."""
        line = bisect_right(self._line_starts, at)
        return line, at - self._line_starts[line - 1] + 1
