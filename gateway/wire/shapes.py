"""JSON may hold anything anywhere, so each value's type is checked where it is read, and trusted from there on.

The wire layer raises `Malformed` for what a client or an upstream got wrong. Any other exception is our own fault.
Servers write "nothing" as null, "", [] or not at all, so the `as_` functions take any empty value for an absent one.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Json = dict[str, Any]

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

MOST_TOKENS = 1 << 32


class Malformed(ValueError):
    """This is not JSON of the shape that the format has. The message holds none of the content."""


class TooDeep(Malformed):
    pass


class TooManyValues(Malformed):
    pass


def depth_limited(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For a function that walks through JSON of any shape, and so reaches Python's own limit on deep nesting."""

    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        try:
            return function(*arguments, **options)
        except RecursionError:
            raise TooDeep("the JSON is nested too deeply") from None

    return limited


def required(fields: Any, key: str, kind: type[Value]) -> Value:
    value = fields.get(key) if isinstance(fields, dict) else None
    if not isinstance(value, kind):
        raise Malformed(f"`{key}` is missing or of the wrong type")
    return value


def as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if value:
        raise Malformed("a string was expected")
    return ""


def as_object(value: Any) -> Json:
    if type(value) is dict:
        return value
    if value:
        raise Malformed("an object was expected")
    return {}


def as_list(value: Any) -> list[Any]:
    if type(value) is list:
        return value
    if value:
        raise Malformed("a list was expected")
    return []


def as_objects(value: Any) -> list[Json]:
    entries = as_list(value)
    for entry in entries:
        if type(entry) is not dict:
            raise Malformed("a list of objects was expected")
    return entries


def optional_number(value: Any) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | float) or not abs(value) < float("inf"):
        raise Malformed("a number was expected")
    return int(value)


def optional_count(value: Any) -> int | None:
    """A number of tokens that can be true."""
    count = optional_number(value)
    if count is not None and not 0 <= count < MOST_TOKENS:
        raise Malformed("a count of tokens is impossible")
    return count


def as_count(value: Any) -> int:
    return optional_count(value) or 0
