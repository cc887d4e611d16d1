"""Distinctive names: identifiers and hashes that a model can only copy, never guess."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Za-z0-9_]{6,}")
_JOINED = re.compile(r"[^_]_[^_]|[a-z][A-Z]")
_MIXED = re.compile(r"(?=.*[A-Za-z])(?:\D*\d){2}")
_LONGEST_NAME = 80


@lru_cache(maxsize=1 << 15)
def _is_distinctive(word: str) -> bool:
    return bool(_JOINED.search(word) or _MIXED.match(word))


def names_in(text: str) -> list[str]:
    """Each distinctive name once, in order of first appearance."""
    words = dict.fromkeys(_WORD.findall(text))
    return [word for word in words if len(word) <= _LONGEST_NAME and _is_distinctive(word)]
