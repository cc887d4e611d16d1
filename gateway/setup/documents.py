"""A JSON or TOML settings file, edited by key. Comments, layout, line endings and permissions stay as they are."""

import codecs
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway.errors import InputError
from gateway.files import as_text, read_bytes, write_text
from gateway.launch.base import table
from gateway.settings import parse_config
from gateway.setup import jsonc

Keys = tuple[str, ...]
Edits = Mapping[Keys, Any]
"""The value to put at each place. None removes what is there."""

_MARK = codecs.BOM_UTF8.decode()


@dataclass(frozen=True)
class Document:
    path: Path
    text: str | None
    """Exactly as it is stored. None stands for no file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls(path, None)
        data = read_bytes(path)
        as_text(data, path)  # It names the line that is not UTF-8.
        return cls(path, data.decode())

    def save(self) -> None:
        """In one step, and through a symbolic link."""
        if self.text is None:
            self.path.resolve().unlink(missing_ok=True)
            return
        mode = stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else 0o600
        write_text(self.path, self.text)
        self.path.chmod(mode)

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    @property
    def _body(self) -> str:
        body = (self.text or "").removeprefix(_MARK)
        return body if self._is_toml or body.strip() else "{}\n"

    def values(self) -> dict[str, Any]:
        if self._is_toml:
            return parse_config(self._body, self.path)
        try:
            values = jsonc.parse(self._body)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path}: not JSON: {error}") from error
        if not isinstance(values, dict):
            raise InputError(f"{self.path}: not a JSON object")
        return values

    def get(self, *keys: str) -> Any:
        return table(self.values(), *keys[:-1]).get(keys[-1])

    def edited(self, edits: Edits) -> Self:
        """Raises InputError unless the result, read again, differs by exactly these edits."""
        document = self
        for keys, value in edits.items():
            if document.get(*keys) != value:
                document = document._with(keys, value)
        return document

    def _with(self, keys: Keys, value: Any) -> Self:
        body, expected = self._body, self.values()
        _put(expected, keys, value)
        has_crlf = body.count("\r\n") == body.count("\n") > 0
        with suppress(InputError, TOMLKitError):
            new = self._edit(body.replace("\r\n", "\n") if has_crlf else body, keys, value)
            new = new.replace("\n", "\r\n") if has_crlf else new
            result = replace(self, text=_MARK + new if (self.text or "").startswith(_MARK) else new)
            if _without_empty_tables(result.values()) == _without_empty_tables(expected):
                return result
        raise InputError(f"{self.path}: {'.'.join(keys)} cannot be changed without changing more; is it there twice?")

    def _edit(self, body: str, keys: Keys, value: Any) -> str:
        if self._is_toml:
            document = tomlkit.parse(body)
            _put(document, keys, value)
            return tomlkit.dumps(document)
        return jsonc.without(body, keys) if value is None else jsonc.with_value(body, keys, value)


def _put(values: Any, keys: Keys, value: Any) -> None:
    for depth, key in enumerate(keys[:-1], 1):
        if not isinstance(values.get(key), dict):
            inner: dict[str, Any] = {}
            _put(inner, keys[depth:], value)
            values[key] = inner
            return
        values = values[key]
    if value is None:
        del values[keys[-1]]
    else:
        values[keys[-1]] = value


def _without_empty_tables(values: dict[str, Any]) -> dict[str, Any]:
    """In TOML, a table without a header of its own goes with its last key."""
    inner = {key: _without_empty_tables(it) if isinstance(it, dict) else it for key, it in values.items()}
    return {key: it for key, it in inner.items() if it != {}}
