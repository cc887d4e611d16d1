"""A text with its prose and code told apart, at positions that hold for the original."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_FENCE_LINE = re.compile(r"^[ \t>]*+(?:[-*] |\d+\. )?(?P<marks>`{3,}+|~{3,}+)(?P<label>[^`\n]*+)$", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2}+)[^`\n]++\1")
_MASK = "\ufffc"


@dataclass(frozen=True, slots=True)
class CodeBlock:
    language: str
    code: str
    fence_at: int
    code_at: int
    end: int
    """After the closing fence, or at the end of the text."""
    closed: bool


@dataclass(frozen=True)
class Markdown:
    text: str

    def _block(self, opening: re.Match[str], closing: re.Match[str] | None) -> CodeBlock:
        label = opening["label"].lower().split()
        code_at = opening.end() + 1
        code_end, end = closing.span() if closing else (len(self.text), len(self.text))
        return CodeBlock(
            language=label[0] if label else "",
            code=self.text[code_at:code_end],
            fence_at=opening.start(),
            code_at=code_at,
            end=end,
            closed=closing is not None,
        )

    @cached_property
    def blocks(self) -> list[CodeBlock]:
        blocks: list[CodeBlock] = []
        opening: re.Match[str] | None = None
        for fence in _FENCE_LINE.finditer(self.text):
            if opening is None:
                opening = fence
            elif fence["marks"].startswith(opening["marks"]) and not fence["label"].strip():
                blocks.append(self._block(opening, fence))
                opening = None
        if opening:
            blocks.append(self._block(opening, None))
        return blocks

    def pieces(self) -> Iterator[str | CodeBlock]:
        """The whole text in order."""
        at = 0
        for block in self.blocks:
            yield self.text[at : block.fence_at]
            yield block
            at = block.end
        yield self.text[at:]

    @cached_property
    def prose(self) -> str:
        """The text with each character of code masked."""
        pieces, at = [], 0
        for block in self.blocks:
            end = min(block.code_at + len(block.code), len(self.text))
            pieces += [self.text[at : block.fence_at], _MASK * (end - block.fence_at)]
            at = end
        pieces.append(self.text[at:])
        return _INLINE_CODE.sub(lambda code: _MASK * len(code[0]), "".join(pieces))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def position(self, at: int) -> tuple[int, int]:
        """Line and column, counted from 1."""
        line = bisect_right(self._line_starts, at)
        return line, at - self._line_starts[line - 1] + 1
