"""The JSON in a file, as readers get it: a whole `Document`, or a `Log` that is read a line at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from cortex.model.prompt import Usage
from gateway.errors import InputError
from gateway.files import as_text
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, loads

_LATEST_SECONDS = 1e11  # Larger numbers are milliseconds.
_OPENS_DATE = re.compile(r"\d{4}-|\d{8}[T ]")
_MOST_TOKENS = 1 << 32
_MOST_NOTICES = 20
_WRONG_SHAPE = (KeyError, AttributeError, IndexError, TypeError, ValueError, OverflowError, RecursionError)
_PADDING = " \t\r\n\0\ufeff"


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


@dataclass
class Log:
    """A file that a client appends to. A crash can tear any line of it, which costs that line and gives a notice."""

    name: str
    entries: Iterable[tuple[str, Json]] = ()
    """Each record with its place. They can be gone through once."""
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of_lines(cls, name: str, lines: Iterable[bytes]) -> "Log":
        log = cls(name)
        log.entries = log._parse(lines)
        return log

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """Leaves out a record of the wrong shape."""
        try:
            yield
        except InputError as error:
            self._notice(f"{error}; left out")
        except _WRONG_SHAPE as error:
            self._notice(f"{_fault_at(place, error)}; left out")

    def _notice(self, text: str) -> None:
        if len(self.notices) < _MOST_NOTICES:
            self.notices.append(text)
        elif len(self.notices) == _MOST_NOTICES:
            self.notices.append(f"{self.name}: more lines are damaged")

    def _parse(self, lines: Iterable[bytes]) -> Iterator[tuple[str, Json]]:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            place = f"{self.name}, line {number}"
            if (record := record_in(line)) is not None:
                yield place, record
                continue
            records, is_whole = _salvage(line)
            if is_whole and len(records) == 1:
                as_text(line, self.name, number)  # Nothing is torn: refuses a file that was saved in another encoding.
            outcome = f"read {len(records)} whole record(s) in it" if records else "left out"
            self._notice(f"{place}: damaged or unfinished; {outcome}")
            yield from ((place, record) for record in records)


def record_in(line: bytes) -> Json | None:
    try:
        value = loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _salvage(line: bytes) -> tuple[list[Json], bool]:
    """The whole records at the start of a damaged line, and whether they are all of it."""
    text, decoder = line.decode(errors="replace"), json.JSONDecoder()
    records: list[Json] = []
    at = 0
    while at < len(text):
        if text[at] in _PADDING:
            at += 1
            continue
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            return records, False
        if not isinstance(value, dict):
            return records, False
        records.append(value)
    return records, True


def parse_document(name: str, data: bytes) -> Document:
    """JSON or JSON Lines. Any fault is an error, but for a last line that is still being written."""
    values, numbers = [], []
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        if line.isspace():
            continue
        try:
            values.append(loads(line))
            numbers.append(number)
        except (ValueError, RecursionError):
            if not values:
                values, numbers = [parse_json(name, data)], [number]
                break
            if line.endswith((b"\n", b"\r")):
                values.append(parse_json(name, line.rstrip(), number))
                numbers.append(number)
    if not values:
        raise InputError(f"{name}: the file is empty")
    if len(values) == 1 and isinstance(items := values[0], list) and items:
        return Document(name, items, range(1, len(items) + 1), "item")
    return Document(name, values, numbers)


def parse_json(name: str, data: bytes, first_line: int = 1) -> Any:
    try:
        return loads(as_text(data, name, first_line))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, line {first_line}: JSON nested too deeply, or a number too long") from error


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Turns a record of the wrong shape into a message that says where it is."""
    try:
        yield
    except _WRONG_SHAPE as error:
        raise InputError(_fault_at(place, error)) from error


def _fault_at(place: str, error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{place}: the field {error} is missing"
    return f"{place}: not a valid message ({error})"


def epoch(stamp: object) -> float | None:
    """Seconds, from seconds, milliseconds or ISO 8601. None for what is no time."""
    if stamp is None:
        return None
    text = str(stamp)
    try:
        if _OPENS_DATE.match(text):
            moment = datetime.fromisoformat(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        else:
            number = float(text)
            seconds = number / 1000 if number > _LATEST_SECONDS else number
    except ValueError:
        return None
    return seconds if 0 <= seconds <= _LATEST_SECONDS else None


def count_in(record: Json, key: str) -> int:
    """A count of tokens, which is 0 where the record has none."""
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= (count := int(record.get(key) or 0)) < _MOST_TOKENS:
            return count
    raise ValueError(f"{key} is no count of tokens")


def usage_in(reply: Json, wire: Wire) -> Usage | None:
    """Of a provider's reply that a file holds. A tool that saved the file again may have put its numbers in quotes."""
    return wire.usage_in(reply) or wire.usage_in(reply | {"usage": _unquoted(reply.get("usage"))})


def _unquoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unquoted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def text_in(record: Json, key: str) -> str:
    """A name or an id, which is empty where the record has none."""
    value = record.get(key)
    return value if isinstance(value, str) else ""
