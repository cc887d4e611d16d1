"""The little that a store needs from a database. Statements are plain SQL with `?` placeholders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Sequence[Any]]]
"""SQL, and the parameters of each time that it runs."""


class StorageError(Exception):
    """The database cannot be read or written just now."""


class BadValue(StorageError):
    """The database refuses a value, and would refuse it again."""


class Damaged(StorageError):
    """Stored bytes are not what was written."""


class Sql(Protocol):
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def write(self, statements: Sequence[Statement]) -> None:
        """Commit all of the statements or none. One writer runs at a time, and a write must be safe to repeat."""


@dataclass(frozen=True)
class Schema:
    """A database's tables, as numbered migrations. A released migration never changes; add another."""

    name: str
    migrations: dict[str, tuple[str, ...]]
    """Statements by migration name. `{blob}` stands for the engine's type for bytes."""

    def pending(self, applied: set[str]) -> list[str]:
        if newer := applied - self.migrations.keys():
            raise StorageError(f"the {self.name} was written by a newer version (migration {min(newer)}); upgrade")
        return [name for name in self.migrations if name not in applied]


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join(["?"] * len(values))
