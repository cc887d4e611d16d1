"""Terminal output that was pasted into a message without a code fence. It is evidence, and nobody's statement."""

import re
from itertools import groupby

from cortex.agents.tags import GAP

_TIMESTAMP = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d|\d\d:\d\d:\d\d[.,]\d{3})"
_LOG_LINE = re.compile(
    rf"\s*+(?:(?:\[|\w++=\"?)?{_TIMESTAMP}|\[(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\]|[$❯] [a-z./]"
    r"|\[[a-z]+:[a-z:-]+\] )"
)
_HAS_TIMESTAMP = re.compile(_TIMESTAMP)
_TROUBLE = re.compile(r"error|fatal|fail|panic|exception", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\n\s*\n")


def is_log_line(line: str) -> bool:
    """It starts with a timestamp, a log level, a task's name or a shell's prompt."""
    return bool(_LOG_LINE.match(line))


def introduces_log(sentence: str, text: str) -> bool:
    """The paragraph that follows this sentence of the text is terminal output, though not each line may show it."""
    following = _BLANK_LINE.split(text.partition(sentence)[2].lstrip(), maxsplit=1)[0]
    return bool(_HAS_TIMESTAMP.search(following)) or any(map(is_log_line, following.split("\n")))


def without_routine_log(text: str) -> str:
    """With a cut in place of the log lines that report no trouble. Of a text that has only those, the first is kept."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) == 1:
        return text
    if lines and all(map(_is_routine, lines)):
        return f"{lines[0]} {GAP}"
    kept: list[str] = []
    for is_routine, run in groupby(lines, _is_routine):
        kept += [GAP] if is_routine else run
    return "\n".join(kept)


def _is_routine(line: str) -> bool:
    return is_log_line(line) and not _TROUBLE.search(line)
