"""A `cached_property` for objects that exist by the hundred thousand and are read from several threads.

The standard one gives each object a dictionary, which outweighs the object. On Python 3.11 it also has one lock for a
whole class, so that counting one huge message holds up every other request.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """Two threads may both work the value out, so that must have no other effect."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        # CPython keeps an attribute without a dictionary only if one of the class's first objects had it too.
        object.__setattr__(object.__new__(owner), name, None)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...

    def __get__(self, instance: object, owner: type | None = None) -> Self | Value:
        if instance is None:
            return self
        value = self._compute(instance)
        object.__setattr__(instance, self._compute.__name__, value)  # Frozen dataclasses refuse plain `setattr`.
        return value
