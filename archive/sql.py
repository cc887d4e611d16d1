"""The little that a store needs from a database. Statements are plain SQL with `?` placeholders."""

from collections.abc import Sequence
from typing import Any, Protocol

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Sequence[Any]]]
"""SQL, and the parameters of each time that it runs."""


class StorageError(Exception):
    """The database cannot be read or written just now."""


class BadValue(StorageError):
    """The database refuses a value, and would refuse it again."""


class Sql(Protocol):
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def write(self, statements: Sequence[Statement]) -> None:
        """Commit all of the statements or none. One writer runs at a time, and a write must be safe to repeat."""


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
