"""JSON as clients and providers write it, which includes lone surrogates that the fast codec refuses."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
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
