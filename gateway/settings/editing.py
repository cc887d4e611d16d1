"""Editing the settings file. An edit is checked before it is written, and keeps the file's comments."""

import difflib
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

import tomlkit
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from cortex.settings.tuning import Tuning
from cortex.settings.units import NameList, shown, unit_of, written
from gateway.errors import GatewayError, InputError
from gateway.files import read_text, write_text
from gateway.settings import (
    CONFIG_FILE,
    TABLES,
    field_at,
    parse_config,
    problems_in,
    validated,
)
from gateway.settings.describing import without_password

PREVIOUS_FILE = f"{CONFIG_FILE}.previous"
_LAST_WRITTEN_FILE = f"{CONFIG_FILE}.written"
_STRING_OR_COMMENT = re.compile(r"""["](?:\\.|[^"\\])*"|'[^']*'|(#.*)""")


class ChangedMeanwhile(GatewayError):
    """The file no longer holds the value that the editor saw."""


def key_path(key: str) -> list[str]:
    """The middle of `profiles.gpt-4.1.window` is one name, dots and all."""
    table, _, rest = key.partition(".")
    if table not in TABLES or not rest:
        return [key.replace("-", "_")]
    entry, _, name = rest.rpartition(".")
    if name in TABLES[table].model_fields:
        return [table, entry.strip("\"'"), name]
    return [table, rest.strip("\"'")]


@contextmanager
def _locked(home: Path) -> Iterator[Path]:
    """SQLite's lock works on every system, and ends with the process that holds it."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = home / ".config.lock"
    lock.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(lock, timeout=10)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield home / CONFIG_FILE
    except sqlite3.Error as error:
        raise GatewayError(f"{lock}: {error}") from error


def _text_of(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _replace(path: Path, old: str, new: str) -> None:
    if new != old:
        write_text(path.with_name(PREVIOUS_FILE), old)
        write_text(path, new)
        write_text(path.with_name(_LAST_WRITTEN_FILE), new)


def _comments_in(lines: Sequence[str]) -> list[str]:
    return [comment.rstrip() for line in lines for comment in _STRING_OR_COMMENT.findall(line) if comment]


def _with_comments_kept(old: str, new: str, key: str) -> str:
    """A comment leaves with the value that it stands beside. It is put back on a line of its own."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines = []
    for _, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        remaining = _comments_in(new_lines[new_from:new_to])
        lost = [comment for comment in _comments_in(old_lines[old_from:old_to]) if comment not in remaining]
        lines += [f"{comment} (was beside {key})\n" for comment in lost]
        lines += new_lines[new_from:new_to]
    return "".join(lines)


class _Edit:
    """The text of the settings file, as it is being changed."""

    def __init__(self, text: str) -> None:
        self.text = text

    def set(self, path: Sequence[str], value: Any) -> None:
        document = tomlkit.parse(self.text)
        table: Any = document
        for depth, name in enumerate(path[:-1]):
            if name not in table:
                is_inline = isinstance(table, tomlkit.items.InlineTable)
                table[name] = {} if is_inline else tomlkit.table(is_super_table=depth == 0)
            table = table[name]
            if not isinstance(table, dict):
                raise InputError(f"{name} in {CONFIG_FILE} is not a table; unset it first")
        table[path[-1]] = value
        self.text = _with_comments_kept(self.text, tomlkit.dumps(document), ".".join(path))

    def remove(self, path: Sequence[str]) -> bool:
        """Whether it was there."""
        document = tomlkit.parse(self.text)
        table: Any = document
        for name in path[:-1]:
            table = table.get(name)
            if not isinstance(table, dict):
                return False
        if path[-1] not in table:
            return False
        del table[path[-1]]
        self.text = _with_comments_kept(self.text, tomlkit.dumps(document), ".".join(path))
        return True


def version_of(values: Mapping[str, Any], name: str) -> str:
    """Changes whenever the file's value for this setting does."""
    return repr(values.get(name))


@contextmanager
def _editing(home: Path, key: str = "", seen_version: str | None = None) -> Iterator[_Edit]:
    """Faults that the file already has elsewhere do not stand in the way, or two of them could never be mended."""
    with _locked(home) as path:
        old = _text_of(path)
        values = parse_config(old, path)
        if seen_version is not None and seen_version != version_of(values, key):
            raise ChangedMeanwhile(f"setting {key} was changed meanwhile")
        known = problems_in(values).keys() - {key}
        edit = _Edit(old)
        yield edit
        problems = problems_in(parse_config(edit.text, path))
        if added := [problem for name, problem in problems.items() if name not in known]:
            raise InputError("; ".join(added))
        _replace(path, old, edit.text)


def _read_typed(field: FieldInfo, text: str) -> Any:
    unit = unit_of(field)
    if not text and not isinstance(unit, NameList):
        raise ValueError("the value is empty; to return to the default, unset it")
    if any(unicodedata.category(character) in ("Cc", "Cf", "Cs") for character in text):
        raise ValueError("the value holds a control character")
    if get_origin(field.annotation) is Literal:
        return text.lower()
    value = unit.read(text)
    unit.check_typed(text, value)
    kind: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(kind).validate_python(value)


def set_setting(home: Path, key: str, text: str, seen_version: str | None = None) -> str:
    """Saves what a person typed, and gives it as it was understood. A refused value changes nothing."""
    path = key_path(key)
    field, name, text = field_at(path), ".".join(path), text.strip()
    try:
        value = _read_typed(field, text)
    except ValidationError:  # The check of the whole file names the fault.
        value = stored = text
    except ValueError as error:
        raise InputError(f"setting {name}: {error}") from None
    else:
        stored = written(field, value)
    with _editing(home, name, seen_version) as edit:
        edit.set(path, stored)
    return without_password(value) if name == "database" else shown(field, value)


def unset_setting(home: Path, key: str, seen_version: str | None = None) -> None:
    """Also removes a key that the gateway does not know, or a whole entry of a table."""
    path = key_path(key)
    if not (home / CONFIG_FILE).exists():
        field_at(path)
        return
    with _editing(home, key, seen_version) as edit:
        if not (edit.remove([key]) or edit.remove(path)):
            field_at(path)


def reset_tuning(home: Path) -> list[str]:
    """Upstreams, keys and retention stay: their defaults could open a door or delete data."""
    if not (home / CONFIG_FILE).exists():
        return []
    with _editing(home) as edit:
        return [name for name in Tuning.model_fields if edit.remove([name])]


def roll_back(home: Path) -> None:
    """Swaps the file with the one before the last edit, so a second call undoes the first.

    Edits by hand since the last command count as one edit.
    """
    if not (previous := home / PREVIOUS_FILE).exists():
        raise GatewayError("there is no earlier version of the settings")
    with _locked(home) as path:
        now, last_written = _text_of(path), home / _LAST_WRITTEN_FILE
        was_edited_by_hand = last_written.exists() and read_text(last_written) != now
        source = last_written if was_edited_by_hand else previous
        earlier = read_text(source)
        validated(parse_config(earlier, source))
        _replace(path, now, earlier)
