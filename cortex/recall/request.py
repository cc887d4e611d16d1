"""What a model asks to recall, read from a call to the tool or from a line of its text."""

import re
from dataclasses import dataclass
from typing import Any

from archive.pointer import pointers_in
from cortex.model.recall_tool import RECALL_LINE

_RECALL_LINE = re.compile(rf"^{RECALL_LINE}[ \t]*(\S.*)$", re.MULTILINE)
_LABELLED = re.compile(r"^[A-Z0-9_ ]{2,30}:", re.MULTILINE)
_ASIDE_CHARS = 200
_LINE_RANGE = re.compile(r"\b(\d{1,9})(?:\s*-\s*(\d{1,9}))?\b")
_OFFSET = re.compile(r"rc_[0-9a-z]+@(\d{1,10})")


@dataclass(frozen=True, slots=True)
class RecallRequest:
    id: str = ""
    query: str = ""
    start_line: int | None = None
    end_line: int | None = None
    offset: int | None = None
    """The character to read on from, written `ID@OFFSET`, after a text was cut inside a line."""


def _line_number(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) and int(value) else None


def _offset_in(text: str) -> int | None:
    return int(found[1]) if (found := _OFFSET.search(text)) else None


def _pointer_in(text: str) -> str:
    return next(iter(pointers_in(text)), "")


def request_of_call(arguments: Any) -> RecallRequest:
    """Any arguments make a request. One that asks for nothing is answered with advice."""
    if not isinstance(arguments, dict):
        return RecallRequest(_pointer_in(str(arguments)))
    named = str(arguments.get("id") or "").strip()
    return RecallRequest(
        id=_pointer_in(named) or named,
        query=str(arguments.get("query") or "").strip(),
        start_line=_line_number(arguments.get("start_line")),
        end_line=_line_number(arguments.get("end_line")),
        offset=_offset_in(named),
    )


def _request_of_line(asked: str) -> RecallRequest:
    if not (pointer := _pointer_in(asked)):
        return RecallRequest(query=asked)
    if (offset := _offset_in(asked)) is not None:
        return RecallRequest(pointer, offset=offset)
    if lines := _LINE_RANGE.search(asked):
        return RecallRequest(pointer, start_line=_line_number(lines[1]), end_line=_line_number(lines[2]))
    return RecallRequest(pointer)


def request_of_text(text: str) -> tuple[str, RecallRequest] | None:
    """The text before a recall line, and what the line asks for. In the middle of an answer it is only a word."""
    body = text.lstrip()
    for found in _RECALL_LINE.finditer(body):
        after = body[found.end() :].strip()
        only_an_aside_follows = found.start() == 0 and len(after) < _ASIDE_CHARS and not _LABELLED.search(after)
        if not after or only_an_aside_follows or pointers_in(found[1]):
            line_start = len(text) - len(body) + found.start()
            return text[:line_start], _request_of_line(found[1].strip())
    return None
