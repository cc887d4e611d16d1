"""JSON as clients and providers write it, which includes lone surrogates that the fast codec refuses."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_VALUES = 1_000_000
"""Commas and opening brackets in a request that is read. Each can become an object of a hundred times its size."""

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
        return json.dumps(value, separators=(",", ":")).encode()


def split(body: bytes) -> Json:
    """An object's fields, with what is inside its lists and objects left as `Raw` bytes."""
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise ValueError("too many values")
    try:
        return _split(body)
    except (msgspec.DecodeError, UnicodeError):
        return {key: _shallow(value) for key, value in json.loads(body).items()}


def _shallow(value: Any) -> Any:
    return [msgspec.Raw(dumps(item)) for item in value] if isinstance(value, list) else msgspec.Raw(dumps(value))
