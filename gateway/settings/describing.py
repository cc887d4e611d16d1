"""Every setting with its value and where that comes from, fit to be shown: no password is in it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cortex.settings.units import written
from gateway.settings import TABLES, Settings, file_values, load_settings, variable_values


@dataclass(frozen=True)
class Setting:
    """Values are as they would stand in the file."""

    name: str
    value: Any
    default: Any
    source: str
    """default, file or variable."""
    description: str


def without_password(url: str) -> str:
    url = re.sub(r"(?is)(password\s*=).*", r"\1***", url)
    return re.sub(r"(?s)(://[^:/]*):.*@", r"\1:***@", url)


def as_typed(value: Any) -> str:
    """The words that `config set` would take for a value of the file."""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _setting(key: str, owner: BaseModel, name: str, source: str) -> Setting:
    field = type(owner).model_fields[name]
    value = written(field, getattr(owner, name))
    if key == "database" and value:
        value = without_password(value)
    default = None if field.is_required() else written(field, field.default)
    return Setting(key, value, default, source, field.description or "")


def describe_settings(home: Path) -> dict[str, Setting]:
    settings = load_settings(home)
    sources = dict.fromkeys(file_values(home), "file") | dict.fromkeys(variable_values(), "variable")
    plain = [name for name in Settings.model_fields if name not in TABLES]
    found = [_setting(name, settings, name, sources.get(name, "default")) for name in plain]
    for table in TABLES:
        for entry, owner in getattr(settings, table).items():
            names = sorted(owner.model_fields_set)
            found += [_setting(f"{table}.{entry}.{name}", owner, name, "file") for name in names]
    return {setting.name: setting for setting in found}
