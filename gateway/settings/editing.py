"""Showing and editing settings. An edit is checked before it is written, and keeps the file's comments."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from cortex.settings.tuning import Tuning
from cortex.settings.units import format_duration, format_size
from gateway.errors import GatewayError, InputError
from gateway.files import read_text, write_text
from gateway.settings import (
    CONFIG_FILE,
    TABLES,
    Settings,
    file_values,
    load_settings,
    parse_config,
    problems_in,
    unknown_setting,
    validated,
    variable_for,
    variable_values,
)

PREVIOUS_FILE = f"{CONFIG_FILE}.previous"
_LAST_WRITTEN_FILE = f"{CONFIG_FILE}.written"
_FORMATS = {"size": format_size, "duration": format_duration}


@dataclass(frozen=True)
class Setting:
    """Values are as they would stand in the file."""

    name: str
    value: Any
    default: Any
    source: str
    """default, file, variable or flag."""
    description: str


def without_password(url: str) -> str:
    return re.sub(r"(://[^:/]*):.*@", r"\1:***@", re.sub(r"(?is)(password\s*=).*", r"\1***", url), flags=re.DOTALL)


def written(field: FieldInfo, value: Any) -> Any:
    if isinstance(field.json_schema_extra, dict) and value is not None:
        return _FORMATS[str(field.json_schema_extra["unit"])](value)
    return list(value) if isinstance(value, tuple) else str(value) if isinstance(value, Path) else value


def as_typed(value: Any) -> str:
    """The words that `config set` would take for this value."""
    if isinstance(value, list):
        return ", ".join(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _setting(key: str, owner: BaseModel, name: str, source: str) -> Setting:
    field = type(owner).model_fields[name]
    value, default = written(field, getattr(owner, name)), None if field.is_required() else field.default
    shown = without_password(value) if key == "database" and value else value
    return Setting(key, shown, written(field, default), source, field.description or "")


def describe_settings(home: Path, flags: Mapping[str, Any] | None = None) -> dict[str, Setting]:
    settings, given = load_settings(home, flags), [name for name, value in (flags or {}).items() if value is not None]
    layers = {"file": file_values(home), "variable": variable_values(), "flag": given}
    sources = {name: source for source, names in layers.items() for name in names}
    plain = [name for name in Settings.model_fields if name not in TABLES]
    found = [_setting(name, settings, name, sources.get(name, "default")) for name in plain]
    for table in TABLES:
        for entry, owner in getattr(settings, table).items():
            names = sorted(owner.model_fields_set)
            found += [_setting(f"{table}.{entry}.{name}", owner, name, "file") for name in names]
    return {setting.name: setting for setting in found}


def overruled(name: str, flags: Mapping[str, Any]) -> str:
    """What wins over the file for this setting, if anything."""
    if flags.get(name) is not None:
        return f"the flag --{name.replace('_', '-')}"
    return f"the variable {variable_for(name)}" if name in variable_values() else ""


def key_path(key: str) -> list[str]:
    """The middle of `profiles.gpt-4.1.window` is one name, dots and all."""
    table, _, rest = key.partition(".")
    if table not in TABLES or not rest:
        return [key.replace("-", "_")]
    entry, _, name = rest.rpartition(".")
    return [table, entry.strip("\"'"), name] if name in TABLES[table].model_fields else [table, rest.strip("\"'")]


def field_at(path: Sequence[str]) -> FieldInfo:
    if path[0] in TABLES and (len(path) != 3 or not path[1]):
        raise InputError(
            f"name it as {path[0]}.NAME.KEY, where KEY is one of {', '.join(TABLES[path[0]].model_fields)}"
        )
    if (field := TABLES.get(path[0], Settings).model_fields.get(path[-1])) is None:
        raise InputError(unknown_setting(path[0]))
    return field


@contextmanager
def _locked(home: Path) -> Iterator[Path]:
    """SQLite's lock works on every system, and ends with the process that holds it."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (lock := home / ".config.lock").touch(mode=0o600)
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


@contextmanager
def _editing(home: Path, key: str = "") -> Iterator[tomlkit.TOMLDocument]:
    """Faults that the file already has elsewhere do not stand in the way, or two of them could never be mended."""
    with _locked(home) as path:
        old = _text_of(path)
        known = problems_in(parse_config(old, path)).keys() - {key}
        yield (document := tomlkit.parse(old))
        new = tomlkit.dumps(document)
        if added := [problem for name, problem in problems_in(parse_config(new, path)).items() if name not in known]:
            raise InputError("; ".join(added))
        _replace(path, old, new)


def set_setting(home: Path, key: str, text: str) -> None:
    path = key_path(key)
    field, value = field_at(path), text.strip()
    if not value.isprintable():
        raise InputError(f"setting {key}: the value holds a control character")
    kind: Any = Annotated[field.annotation, None, *field.metadata]
    with suppress(ValidationError):  # The check of the whole file will name the fault.
        value = written(field, TypeAdapter(kind).validate_python(value))
    with _editing(home, ".".join(path)) as document:
        table: Any = document
        for depth, name in enumerate(path[:-1]):
            if name not in table:
                table[name] = {} if isinstance(table, tomlkit.items.InlineTable) else tomlkit.table(depth == 0)
            if not isinstance(table := table[name], dict):
                raise InputError(f"{name} in {CONFIG_FILE} is not a table; unset it first")
        table[path[-1]] = value


def unset_setting(home: Path, key: str) -> None:
    """Also removes a key that the gateway does not know, or a whole entry of a table."""
    if not (home / CONFIG_FILE).exists():
        field_at(key_path(key))
        return
    with _editing(home) as document:
        path = [key] if key in document else key_path(key)
        table: Any = document
        for name in path[:-1]:
            table = inner if isinstance(inner := table.get(name), dict) else {}
        if path[-1] in table:
            del table[path[-1]]
        else:
            field_at(path)


def reset_tuning(home: Path) -> list[str]:
    """Upstreams, keys and retention stay: their defaults could open a door or delete data."""
    if not (home / CONFIG_FILE).exists():
        return []
    with _editing(home) as document:
        for name in (names := [name for name in Tuning.model_fields if name in document]):
            del document[name]
    return names


def roll_back(home: Path) -> None:
    """Swaps the file with the one before the last edit, so a second call undoes the first.

    Edits by hand since the last command count as one edit.
    """
    if not (previous := home / PREVIOUS_FILE).exists():
        raise GatewayError("there is no earlier version of the settings")
    with _locked(home) as path:
        now, last_written = _text_of(path), home / _LAST_WRITTEN_FILE
        source = last_written if last_written.exists() and read_text(last_written) != now else previous
        validated(parse_config(earlier := read_text(source), source))
        _replace(path, now, earlier)
