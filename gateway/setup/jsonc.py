"""Change one member of a JSON file, which may have comments and trailing commas, and leave every other byte alone."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_SEPARATORS = re.compile(r"[\s,:]*")
_FIRST_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_INDENT = re.compile(r"[ \t]*")


@dataclass(frozen=True)
class _Member:
    name: str
    start: int
    value_start: int
    end: int


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces take the place of the pattern's group, so that offsets and line numbers still hold."""
    return pattern.sub(lambda found: re.sub(r".", " ", found[0]) if found[1] else found[0], text)


def parse(text: str) -> Any:
    """Raises ValueError, with the line, for what is not JSON."""
    return json.loads(_Source(text).plain)


class _Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self.uncommented = _blanked(_STRING_OR_COMMENT, text)
        self.plain = _blanked(_STRING_OR_TRAILING_COMMA, self.uncommented)

    def _skip(self, at: int) -> int:
        separators = _SEPARATORS.match(self.plain, at)
        return separators.end() if separators else at

    def members(self, opening: int) -> tuple[list[_Member], int]:
        """Of the object that opens here, with the place of its closing brace."""
        decoder, members = json.JSONDecoder(), []
        at = self._skip(opening + 1)
        while self.plain[at] != "}":
            name, name_end = decoder.raw_decode(self.plain, at)
            value_start = self._skip(name_end)
            _, end = decoder.raw_decode(self.plain, value_start)
            members.append(_Member(name, at, value_start, end))
            at = self._skip(end)
        return members, at

    def member(self, opening: int, name: str) -> _Member | None:
        """Of two with one name, the last counts."""
        members, _ = self.members(opening)
        return {member.name: member for member in members}.get(name)

    def indent_at(self, at: int) -> str:
        indent = _INDENT.match(self.text, self.text.rfind("\n", 0, at) + 1)
        return indent[0] if indent else ""

    @property
    def indent_step(self) -> str:
        first = _FIRST_INDENT.search(self.plain)
        return first[1] if first else "  "

    def with_member(self, opening: int, name: str, value: object) -> str:
        """The text with a new last member in the object, laid out as its neighbours are."""
        text, (members, closing) = self.text, self.members(opening)
        at = len(text[:closing].rstrip())
        if members and "\n" not in text[opening:closing]:
            added = f" {_written(name)}: {_written(value)}"
        else:
            outer = self.indent_at(opening)
            indent = self.indent_at(members[-1].start) if members else outer + self.indent_step
            added = f"\n{_written(name)}: {_written(value, self.indent_step)}".replace("\n", f"\n{indent}")
            if "\n" not in text[opening:closing]:
                added += f"\n{outer}"
        if not members:
            return text[:at] + added + text[at:]
        last_end = members[-1].end
        if "," in self.uncommented[last_end:closing]:
            return f"{text[:at]}{added},{text[at:]}"
        return f"{text[:last_end]},{text[last_end:at]}{added}{text[at:]}"

    def without_member(self, member: _Member) -> str:
        """Comments beside it stay."""
        text, start, end = self.text, member.start, member.end
        before, after = self.uncommented[:start].rstrip(), self.uncommented[end:].lstrip()
        if after.startswith(","):
            comma = len(text) - len(after)
            head, tail = text[:start], text[end:comma] + text[comma + 1 :]
        elif before.endswith(","):
            head, tail = text[: len(before) - 1] + text[len(before) : start], text[end:]
        else:
            head, tail = text[:start], text[end:]
        head = head.rstrip(" \t")
        # Its line goes too, unless something else stands on it.
        return head.removesuffix("\n") + tail if tail.startswith("\n") else head + tail


def _written(value: object, indent: str | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _nested(keys: Sequence[str], value: object) -> object:
    for key in reversed(keys):
        value = {key: value}
    return value


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """The text, which must hold an object, with the value at these keys. Objects on the way are made."""
    source = _Source(text)
    opening = source.plain.index("{")
    for depth, key in enumerate(keys, 1):
        inner = _nested(keys[depth:], value)
        member = source.member(opening, key)
        if member is None:
            return source.with_member(opening, key, inner)
        if depth == len(keys) or source.plain[member.value_start] != "{":
            return text[: member.value_start] + _written(inner) + text[member.end :]
        opening = member.value_start
    return text


def without(text: str, keys: Sequence[str]) -> str:
    source = _Source(text)
    opening, member = source.plain.index("{"), None
    for key in keys:
        member = source.member(opening, key) if source.plain[opening] == "{" else None
        if member is None:
            return text
        opening = member.value_start
    return source.without_member(member) if member else text
