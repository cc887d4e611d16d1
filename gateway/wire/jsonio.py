"""JSON as clients and providers write it, which includes lone surrogates that the fast codec refuses."""

import json
from typing import Any

import msgspec

from gateway.wire.shapes import Json, Malformed, TooManyValues, as_object

__all__ = ["MAX_VALUES", "Json", "dumps", "loads", "parse", "parse_object", "split"]

MAX_VALUES = 1_000_000
"""Commas and opening brackets outside the strings of a request. Each can become an object of 100 times its size."""

_MOST_QUOTES = 4 * (MAX_VALUES + 1)  # A value and its key have two each.
_UNCOUNTED_BYTES = bytes(set(range(256)) - set(b',[{"'))
_BLOCK_BYTES = 16 << 10

_decode = msgspec.json.Decoder().decode
_Shallow = list[msgspec.Raw] | dict[str, msgspec.Raw] | str | int | float | bool | None
_split = msgspec.json.Decoder(dict[str, _Shallow]).decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data if isinstance(data, str) else bytes(data))


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeError:
        return json.dumps(value, separators=(",", ":"), default=loads).encode()  # `loads` for a `Raw`.


def parse(data: bytes | msgspec.Raw) -> Any:
    """`loads` for a part of a request."""
    try:
        return loads(data)
    except ValueError:
        raise Malformed("it is not JSON") from None


def parse_object(data: bytes | msgspec.Raw) -> Json:
    return as_object(parse(data))


def split(body: bytes) -> Json:
    """An object's fields, with what is inside its lists and objects left as `Raw` bytes."""
    if _has_too_many_values(body):
        raise TooManyValues(f"it holds more than {MAX_VALUES:,} JSON values")
    try:
        return _split(body)
    except (msgspec.DecodeError, UnicodeError):
        return {key: _shallow(value) for key, value in parse_object(body).items()}


def _has_too_many_values(body: bytes) -> bool:
    """Counts without parsing, and finds out what is inside strings only if the count with them is too high."""
    if len(body) <= MAX_VALUES or _count_marks(body) <= MAX_VALUES:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, _UNCOUNTED_BYTES)
    if marks.count(b'"') > _MOST_QUOTES:
        return True
    outside_strings = marks.split(b'"')[::2]
    return sum(map(len, outside_strings)) > MAX_VALUES


def _count_marks(body: bytes) -> int:
    """At least the commas and opening brackets, in strings too. Searching first is a quick way past base64."""
    count = 0
    for start in range(0, len(body), _BLOCK_BYTES):
        block = body[start : start + _BLOCK_BYTES]
        if b"," in block or b"[" in block or b"{" in block:
            count += len(block.translate(None, _UNCOUNTED_BYTES))
    return count


def _shallow(value: Any) -> Any:
    if isinstance(value, list):
        return [msgspec.Raw(dumps(item)) for item in value]
    return msgspec.Raw(dumps(value))
