"""Count a request's JSON values without parsing it. A request repeats the last, so each block is counted once."""

import re
import secrets
import threading
from collections.abc import Iterator
from typing import NamedTuple

from cachetools import LRUCache, cached
from xxhash import xxh3_128_intdigest

MAX_VALUES = 1_000_000
"""Commas and opening brackets outside the strings of a request. Each can become an object of 100 times its size."""

_MOST_QUOTES = 4 * (MAX_VALUES + 1)  # A value and its key have two each.
_UNCOUNTED_BYTES = bytes(set(range(256)) - set(b',[{"'))
_BLOCK_BYTES = 256 << 10
_REMEMBERED_BLOCKS = 2_000
_NOT_BACKSLASH = re.compile(rb"[^\\]")
_SEED = secrets.randbits(64)


class _Marks(NamedTuple):
    """What a block holds, if it begins outside a string. If it begins in one, `outside` and `inside` change places."""

    outside: int
    inside: int
    quotes: int


def has_too_many_values(body: bytes) -> bool:
    """Finds out what is inside strings only if the count with them is too high."""
    if len(body) <= MAX_VALUES or sum(map(_count_all_marks, _blocks(body))) <= MAX_VALUES:
        return False
    values = quotes = 0
    for marks in map(_sort_marks, _blocks(body)):
        values += marks.inside if quotes % 2 else marks.outside
        quotes += marks.quotes
        if values > MAX_VALUES or quotes > _MOST_QUOTES:
            return True
    return False


def _blocks(body: bytes) -> Iterator[memoryview]:
    """None ends in the middle of an escape."""
    start = 0
    while start < len(body):
        last = _NOT_BACKSLASH.search(body, start + _BLOCK_BYTES - 1)
        end = last.end() if last else len(body)
        yield memoryview(body)[start:end]
        start = end


def _hash(block: memoryview) -> int:
    return xxh3_128_intdigest(block, _SEED)


@cached(LRUCache(_REMEMBERED_BLOCKS), key=_hash, lock=threading.Lock())
def _count_all_marks(block: memoryview) -> int:
    return len(bytes(block).translate(None, _UNCOUNTED_BYTES))


@cached(LRUCache(_REMEMBERED_BLOCKS), key=_hash, lock=threading.Lock())
def _sort_marks(block: memoryview) -> _Marks:
    unescaped = bytes(block).replace(b"\\\\", b"").replace(b'\\"', b"")
    between_quotes = unescaped.translate(None, _UNCOUNTED_BYTES).split(b'"')
    return _Marks(
        outside=sum(map(len, between_quotes[::2])),
        inside=sum(map(len, between_quotes[1::2])),
        quotes=len(between_quotes) - 1,
    )
