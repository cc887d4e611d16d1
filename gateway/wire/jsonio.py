"""JSON as clients and providers write it, which includes lone surrogates that the fast codec refuses."""

import json
from typing import Any

import msgspec

from gateway.wire.shapes import Json, Malformed, TooManyValues, as_object
from gateway.wire.value_limit import MAX_VALUES, has_too_many_values

__all__ = ["Json", "dumps", "loads", "parse", "parse_object", "split"]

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
    if has_too_many_values(body):
        raise TooManyValues(f"it holds more than {MAX_VALUES:,} JSON values")
    try:
        return _split(body)
    except (msgspec.DecodeError, UnicodeError):
        return {key: _shallow(value) for key, value in parse_object(body).items()}


def _shallow(value: Any) -> Any:
    if isinstance(value, list):
        return [msgspec.Raw(dumps(item)) for item in value]
    return msgspec.Raw(dumps(value))
