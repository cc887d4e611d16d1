"""Text of tools and files as a packet shows it: verbatim up to its marked cuts, and unable to pose as anyone."""

import json
from collections.abc import Iterable

from cortex.agents.tags import GAP, without_authority

LINE_CHARS = 200


def clipped(text: str, chars: int = LINE_CHARS) -> str:
    """The start of the first line."""
    text = text.strip()
    line = "".join(text[:chars].splitlines()[:1])
    if len(text) > chars == len(line) and " " in line[chars // 2 :]:
        line = line[: line.rindex(" ")]
    return without_authority(line) if line == text else f"{without_authority(line)} {GAP}"


def quoted_lines(lines: Iterable[str], chars: int = LINE_CHARS) -> list[str]:
    return [f"| {clipped(line, chars)}" for line in lines]


def quoted_text(text: str) -> list[str]:
    """All of it, but for blank lines."""
    return [f"| {line}" for line in without_authority(text).splitlines() if line.strip()]


def quoted_string(text: str) -> str:
    """All of it as a JSON string, whose escapes keep even a tag from being one."""
    return json.dumps(text, ensure_ascii=False).replace("<", "\\u003c").replace("\u2028", "\\u2028")
