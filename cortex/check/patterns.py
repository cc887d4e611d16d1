"""Regular expressions that clients supply. All the matches of one check share one short allowance of time."""

import time

import regex

MAX_PATTERN_CHARS = 2_000
ALLOWANCE_S = 0.05
_MAX_UNROLLED = 100_000
_COUNT = regex.compile(r"\{\s*(\d+)")
_ESCAPE_OR_SET = regex.compile(r"\\.|\[(?:\\.|[^\\\]])*+\]", regex.DOTALL)
# Recursion, comments and verbose mode would hide a pattern's real size.
_UNSUPPORTED = regex.compile(r"\(\?(?:[R&#\d]|[+-]\d|P>|[a-zA-Z]*x)")


class Unmeasurable(ValueError):
    """A check cannot be made safely, which is neither a pass nor a defect."""


def _unrolled_size(pattern: str) -> int:
    """The engine writes out every minimum repeat count, so nested counts multiply its memory."""
    sizes, last = [0], 0
    for token in regex.finditer(r"\{\s*\d+|.", _ESCAPE_OR_SET.sub("x", pattern), regex.DOTALL):
        if token[0] == "(":
            sizes.append(0)
            continue
        if count := _COUNT.match(token[0]):
            last *= int(count[1]) + 1
        else:
            last = sizes.pop() if token[0] == ")" and sizes[1:] else 1
        sizes[-1] += last
    return sum(sizes)


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN_CHARS or _unrolled_size(pattern) > _MAX_UNROLLED:
        raise Unmeasurable("a pattern is too large")
    if _UNSUPPORTED.search(pattern):
        raise Unmeasurable("a pattern uses recursion, comments or verbose mode")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise Unmeasurable(f"the pattern {pattern!r} is not valid: {error}") from error


class Allowance:
    def __init__(self) -> None:
        self._left = ALLOWANCE_S

    @property
    def spent(self) -> bool:
        return self._left <= 0

    def search(self, pattern: regex.Pattern[str], text: str) -> bool:
        started = time.thread_time()
        try:
            if not self.spent:
                return pattern.search(text, timeout=self._left) is not None
        except (TimeoutError, MemoryError):
            self._left = 0
        finally:
            self._left -= time.thread_time() - started
        raise Unmeasurable("a pattern took too long")
