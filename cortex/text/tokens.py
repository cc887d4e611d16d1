"""Token estimates without a vocabulary: count kinds of characters and where words begin.

The weights are fitted to o200k on code, tool output, JSON and English chat. Other tokenizers differ by a
roughly constant factor, which the gateway learns from reported usage.
"""

from string import ascii_lowercase, ascii_uppercase, digits
from threading import Lock

from cachetools import LRUCache
from xxhash import xxh3_64_intdigest

from archive.pointer import encode

MESSAGE_TOKENS = 3
IMAGE_TOKENS = 1_500

_WEIGHTS = (
    (b"a", 0.104),
    (b"A", 0.62),
    (b"0", 0.95),
    (b".", 0.36),
    (b"n", 0.88),
    (b" a", 0.70),
    (b".a", 0.80),
    (b"0a", 1.0),
)
_WIDE_WEIGHTS = ((b"2", 0.4), (b"3", 1.0), (b"4", 1.5))
# Terminals draw rules and tables with these, and a vocabulary has one token for a long stretch.
_RULES = tuple(encode(character * 4) for character in "─━═")
_RULE_WEIGHT = -3.7


def _kind(byte: int) -> str:
    """One character that stands for all bytes of its kind."""
    if byte >= 0xC0:  # The lead byte of a UTF-8 sequence, which tells its length.
        if byte >= 0xF0:
            return "4"
        return "3" if byte >= 0xE0 else "2"
    if byte >= 0x80:
        return "-"
    for members, kind in ((ascii_lowercase, "a"), (ascii_uppercase, "A"), (digits, "0"), (" \t", " "), ("\r\n", "n")):
        if chr(byte) in members:
            return kind
    return "."


_KINDS = "".join(map(_kind, range(256))).encode()


_LONG_TEXT_BYTES = 1_000
_by_hash: LRUCache[int, int] = LRUCache(60_000)
"""Counts of long texts. Counting is most of what it costs to read a history again, and a hash is far quicker."""
_lock = Lock()


def estimate_tokens(text: str) -> int:
    data = encode(text)
    if len(data) < _LONG_TEXT_BYTES:
        return _count(data)
    key = xxh3_64_intdigest(data)
    with _lock:
        tokens = _by_hash.get(key)
    if tokens is None:
        tokens = _count(data)
        with _lock:
            _by_hash[key] = tokens
    return tokens


def _count(data: bytes) -> int:
    kinds = data.translate(_KINDS)
    total = sum([kinds.count(pattern) * weight for pattern, weight in _WEIGHTS])
    length = len(kinds)
    if not data.isascii():
        total += sum([kinds.count(pattern) * weight for pattern, weight in _WIDE_WEIGHTS])
        rules = sum([data.count(rule) for rule in _RULES])
        total += rules * _RULE_WEIGHT
        length -= rules * 8
    return int(max(total, length / 16) + 0.999)
