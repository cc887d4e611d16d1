"""JSON without its layout. Only the space between tokens goes, so every key, string and number keeps its spelling."""

import ast
import json
import re

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s+')
_OPENS_JSON = re.compile(r'"(?:\\[nt]|\s)*+[{\[]')
# Agents written in Python often pass on the repr of an MCP result, with JSON in one of its strings.
_PYTHON_TEXT = re.compile(r"""(?<=\btext=)'[{\[](?:[^'\\\n]++|\\[\\'nrt])*+'""")


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _token(match: re.Match[str]) -> str:
    """A string may hold JSON in its turn."""
    if not (string := match[1]) or not _OPENS_JSON.match(string) or not _is_json(inner := json.loads(string)):
        return string or ""
    return json.dumps(_TOKEN.sub(_token, inner), ensure_ascii=string.isascii())


def _python_text(match: re.Match[str]) -> str:
    inner = ast.literal_eval(match[0]) if match[0].isprintable() else ""
    return repr(_TOKEN.sub(_token, inner)) if _is_json(inner) else match[0]


def compact_json(text: str) -> str:
    return _TOKEN.sub(_token, text) if _is_json(text) else _PYTHON_TEXT.sub(_python_text, text)
