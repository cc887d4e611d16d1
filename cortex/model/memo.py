"""Work that is done once for each round or call, and forgotten with it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from cortex.model.conversation import Call, Round

Value = TypeVar("Value")


def per_round(compute: Callable[[Round], Value]) -> Callable[[Round], Value]:
    """The value must not refer to its round, or both would wait for the garbage collector."""

    @wraps(compute)
    def remembered(round_: Round) -> Value:
        try:
            value: Value = round_.memo[compute]
        except KeyError:
            value = round_.memo.setdefault(compute, compute(round_))
        return value

    return remembered


def per_call(compute: Callable[[Call], Value]) -> Callable[[Call], Value]:
    @wraps(compute)
    def remembered(call: Call) -> Value:
        try:
            value: Value = call.memo[compute]
        except KeyError:
            value = call.memo.setdefault(compute, compute(call))
        return value

    return remembered
