"""Work that is done once for each round or call, and forgotten with it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from cortex.model.conversation import Call, Round

Owner = TypeVar("Owner", bound=Round | Call)
Value = TypeVar("Value")


def _once_for_each(compute: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """The value must not refer to its round or call, or both would wait for the garbage collector."""

    @wraps(compute)
    def remembered(owner: Owner) -> Value:
        try:
            value: Value = owner.memo[compute]
        except KeyError:
            value = owner.memo.setdefault(compute, compute(owner))
        return value

    return remembered


per_round = per_call = _once_for_each
