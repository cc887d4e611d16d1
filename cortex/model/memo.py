"""Work that is done once for each round, and forgotten with it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from cortex.model.conversation import Round

Value = TypeVar("Value")


def per_round(compute: Callable[[Round], Value]) -> Callable[[Round], Value]:
    """The value must not refer to its round, or neither would ever be freed."""
    values: WeakKeyDictionary[Round, Value] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(round_: Round) -> Value:
        try:
            return values[round_]
        except KeyError:
            return values.setdefault(round_, compute(round_))

    return remembered
