"""What every reader returns, and the steps that several logs share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cortex.model.conversation import Message
from gateway.errors import InputError
from gateway.wire.jsonio import Json

_LATEST_SECONDS = 1e11  # Larger numbers are milliseconds.


@dataclass(frozen=True)
class Compaction:
    """From `messages[at]` on, the client sent `history` in place of everything earlier."""

    at: int
    history: tuple[Message, ...]


@dataclass(frozen=True)
class Transcript:
    name: str
    format: str
    messages: tuple[Message, ...]
    """The branch that the conversation ended on, from its very start. What a client adds by itself is system text."""
    tools: tuple[Json, ...] = ()
    model: str | None = None
    first_input_tokens: int | None = None
    """What the provider counted for the first request, which includes the system text that logs leave out."""
    compactions: tuple[Compaction, ...] = ()

    def history_before(self, at: int) -> tuple[Message, ...]:
        """What the model had been sent when it wrote `messages[at]`."""
        last = next((each for each in reversed(self.compactions) if each.at <= at), Compaction(0, ()))
        return last.history + self.messages[last.at : at]


@dataclass(frozen=True)
class Document:
    """A parsed file: a value for each line of JSON Lines or each item of a list, or else its one value."""

    name: str
    values: Sequence[Any]
    numbers: Sequence[int]
    unit: str = "line"

    def entries(self) -> Iterator[tuple[str, Json]]:
        """Each object with its place, for error messages."""
        for number, value in zip(self.numbers, self.values, strict=True):
            place = f"{self.name}, {self.unit} {number}"
            if not isinstance(value, dict):
                raise InputError(f"{place}: expected a JSON object")
            yield place, value

    def has(self, test: Callable[[Json], object]) -> bool:
        return any(isinstance(value, dict) and test(value) for value in self.values)


Reader = Callable[[Document], list[Transcript] | None]
"""Gives None for a document that is not in its format."""


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Turns a record of the wrong shape into a message that says where it is."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place}: the field {error} is missing") from error
    except (AttributeError, IndexError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: not a valid message ({error})") from error


def epoch(stamp: object) -> float | None:
    if stamp is None:
        return None
    if isinstance(stamp, int | float):
        return stamp / 1000 if stamp > _LATEST_SECONDS else float(stamp)
    try:
        moment = datetime.fromisoformat(str(stamp))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """The ids from the root of a tree down to `leaf`."""
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:
        path[leaf], leaf = None, parents[leaf]
    return list(reversed(path))
