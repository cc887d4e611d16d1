"""Parses JSON and Python, without running it. An excerpt need not parse, so what looks like one is left alone."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress

from cortex.check.draft import DraftText, Evidence
from cortex.check.jsontext import JsonError, read_strict
from cortex.check.patterns import Unmeasurable

_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_JSON_SKETCH = re.compile(r"\.\.\.|…|//|/\*|#|<\w|\{\{|\||\b(?:string|number|boolean)\b")
_PYTHON_SKETCH = re.compile(
    r"^[ \t]*+(?:>>>|[-+!%$] ?\w|[-+] |@@|\d+[:\t]|Traceback)|\.\.\.|…|[→←]|<[a-z][\w ]*+>|\A\s*+(?:elif"
    r"|else|except|finally|case)\b",
    re.MULTILINE,
)
# What only a newer interpreter can parse.
_NEW_PYTHON = re.compile(
    r"""^\s*(?:type \w+|(?:async def|def|class) \w+\[|except [\w.]+,)|\bt["']|\bf(["'])[^{]*+\{[^}]*?(?:\1|\\)"""
)
_FRAGMENT = re.compile(r"""\A\s*(?:["']?[\w.-]+["']?\s*[:=].*,\s*(?:#.*)?$|["'].*["']\s*:|@)""", re.MULTILINE)
_SHOWN_AS_WRONG = re.compile(r"\b(?:invalid|incorrect|wrong|broken|malformed|syntax ?error|not valid)\b", re.IGNORECASE)
_NEARBY_CHARS = 120


def _json_error(code: str) -> tuple[int, str] | None:
    if not code.lstrip().startswith(("{", "[")) or _JSON_SKETCH.search(_JSON_STRING.sub("", code)):
        return None
    try:
        with suppress(Unmeasurable):
            read_strict(code)
    except JsonError as error:
        if error.reason != "extra data":  # JSON Lines, or several examples.
            return error.at, f"the JSON does not parse: {error.reason}"
    return None


def _python_error(code: str) -> tuple[int, str] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(textwrap.dedent(code))
    except (RecursionError, MemoryError, ValueError):
        return None
    except SyntaxError as error:
        lines = code.split("\n")
        above = lines[: min(error.lineno or 1, len(lines)) - 1]
        line = lines[len(above)]
        is_excerpt = _PYTHON_SKETCH.search(code) or _FRAGMENT.match(code) or "expected 'except'" in error.msg
        if isinstance(error, IndentationError):
            # An excerpt may open indented or end on a header, but a header's body is never flush with it.
            is_flush = error.msg.startswith("expected an indented block") and not re.fullmatch(r".*:|\s*(#.*)?", line)
            is_excerpt = is_excerpt or not is_flush or any(each.lstrip().startswith("#") for each in above[-2:])
        if not is_excerpt and not _NEW_PYTHON.search(line):
            return sum(len(each) + 1 for each in above), f"the Python does not parse: {error.msg}"
    return None


_PARSERS = {"json": _json_error, "python": _python_error, "python3": _python_error, "py": _python_error}


def find(draft: DraftText) -> Iterator[Evidence]:
    pieces = [(block.language, block.code, block.code_at) for block in draft.blocks if block.closed]
    if re.match(r'\s*+\[?\s*+\{\s*+"', draft.text):
        pieces = [("json", draft.text.rstrip(), 0)]
    for language, code, code_at in pieces:
        # Code that the source holds is being shown, perhaps for the very fault.
        error = _PARSERS[language](code) if language in _PARSERS else None
        if not error or code.strip() in draft.source:
            continue
        nearby = max(code_at - _NEARBY_CHARS, 0), code_at + len(code) + _NEARBY_CHARS
        if code_at and _SHOWN_AS_WRONG.search(draft.prose, *nearby):
            continue
        offset, detail = error
        at = code_at + min(offset, len(code.rstrip()) - 1)
        line_end = draft.text.find("\n", at + 1)
        yield Evidence(at, len(draft.text) if line_end < 0 else line_end, detail)
