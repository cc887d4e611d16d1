"""What an answer must look like (a contract) and what it must say (the expected content)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar

import regex

from cortex.check.patterns import Unmeasurable, compile_pattern
from cortex.check.schema import Schema

MAX_FIELDS = 500
_LINE_KEYS = ("required_output_fields", "fields")
_CONTRACT_KEYS = (*_LINE_KEYS, "order_required", "no_extra_lines", "forbidden", "exact_format", "final_line")
_FIELD_KEYS = ("name", "format", "expected", "pattern", "required")
_EXPECTED_KEYS = ("must_contain", "must_not_contain", "field_values")
_SCHEMA_KEYS = (
    "$schema",
    "$ref",
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "const",
    "allOf",
    "anyOf",
    "oneOf",
)
_TYPE_NAMES = {bool: "true or false", str: "a string", list: "a list", dict: "an object"}

T = TypeVar("T")


class ContractError(ValueError):
    """A contract or a file of expected content is malformed."""


@dataclass(frozen=True)
class ContractField:
    name: str
    format: str | None = None
    expected: str | None = None
    pattern: regex.Pattern[str] | None = None
    """What the field's line must match. Without one, the line opens with `NAME:`."""
    required: bool = True

    def instruction(self) -> str:
        line = f"a line matching {self.pattern.pattern}" if self.pattern else f"{self.name}: <{self.format or 'value'}>"
        return line if self.required else f"{line} (optional)"


@dataclass(frozen=True, eq=False)
class Contract:
    """Either named lines or one JSON value."""

    fields: tuple[ContractField, ...] = ()
    ordered: bool = False
    no_extra_lines: bool = False
    exact: bool = False
    """Lines start at column 0 and carry no Markdown."""
    forbidden: tuple[str, ...] = ()
    final_line: str | None = None
    schema: Schema | None = None

    def instructions(self) -> str:
        """The contract in words for a model. Expected values are the answer key, so they are left out."""
        if self.schema:
            return f"Answer with JSON only, valid under this schema: {json.dumps(self.schema.source, default=float)}"
        demands = ["Include these lines"]
        if self.ordered:
            demands.append("in this order")
        if self.no_extra_lines:
            demands.append("and nothing else")
        lines = [f"{', '.join(demands)}:", *(each.instruction() for each in self.fields)]
        if self.exact:
            lines.append("Start each at column 0, without Markdown.")
        if self.final_line:
            lines.append(f"End with the {self.final_line} line.")
        if self.forbidden:
            lines.append(f"Never write: {', '.join(map(repr, self.forbidden))}.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Expected:
    must_contain: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()
    field_values: Mapping[str, str] = field(default_factory=dict)


def _object(value: Any, what: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """Other keys may describe the contract, but one that is nearly a rule's name would switch that rule off unseen."""
    if not isinstance(value, dict):
        raise ContractError(f"{what} must be a JSON object")
    for key in value:
        if key not in keys and (close := get_close_matches(key[:40].lower(), keys, 1, 0.85)):
            raise ContractError(f"{what} has the unknown key {key!r}; did you mean {close[0]!r}?")
    return value


def _get(source: dict[str, Any], key: str, kind: type[T]) -> T:
    value = source.get(key)
    if value is not None and not isinstance(value, kind):
        raise ContractError(f"{key!r} must be {_TYPE_NAMES[kind]}")
    return kind() if value is None else value


def _strings(source: dict[str, Any], key: str) -> tuple[str, ...]:
    strings = _get(source, key, list)
    if len(strings) > MAX_FIELDS or not all(isinstance(string, str) and string for string in strings):
        raise ContractError(f"{key!r} must be a list of at most {MAX_FIELDS} strings, none of them empty")
    return tuple(strings)


def _scalar(value: Any, name: str) -> str:
    if value is None or isinstance(value, list | dict):
        raise ContractError(f"the expected value of {name} must be a string, a number, true or false")
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _field(entry: Any) -> ContractField:
    entry = _object({"name": entry} if isinstance(entry, str) else entry, "a field", _FIELD_KEYS)
    if not (name := _get(entry, "name", str).strip().removesuffix(":")):
        raise ContractError("every field needs a 'name'")
    pattern = _get(entry, "pattern", str)
    return ContractField(
        name,
        format=_get(entry, "format", str).strip() or None,
        expected=None if entry.get("expected") is None else _scalar(entry["expected"], name),
        pattern=compile_pattern(pattern) if pattern else None,
        required=entry.get("required") is None or _get(entry, "required", bool),
    )


def _line_contract(value: dict[str, Any]) -> Contract:
    entries = [entry for key in _LINE_KEYS for entry in _get(value, key, list)]
    if not 0 < len(entries) <= MAX_FIELDS:
        raise ContractError(f"a contract must list between 1 and {MAX_FIELDS} fields")
    fields = tuple(map(_field, entries))
    names = [each.name for each in fields]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ContractError(f"the field {twice} is listed twice")
    if (final_line := _get(value, "final_line", str)) and final_line not in names:
        raise ContractError(f"'final_line' names {final_line}, which is not one of the fields")
    ordered, no_extra_lines = _get(value, "order_required", bool), _get(value, "no_extra_lines", bool)
    forbidden = _strings(value, "forbidden")
    exact = _get(value, "exact_format", bool) or ordered or no_extra_lines or bool(forbidden)
    return Contract(fields, ordered, no_extra_lines, exact, forbidden, final_line or None)


def parse_contract(value: Any) -> Contract:
    """Reads `required_output_fields`, `fields` or a JSON Schema."""
    value = _object(value, "a contract", _CONTRACT_KEYS)
    try:
        if any(key in value for key in _LINE_KEYS):
            return _line_contract(value)
        if any(key in value for key in _SCHEMA_KEYS):
            return Contract(schema=Schema(value, check_formats=True))
    except Unmeasurable as error:
        raise ContractError(f"the contract cannot be used: {error}") from error
    raise ContractError("a contract needs 'required_output_fields' or 'fields', or must be a JSON Schema")


def parse_expected(value: Any) -> Expected:
    value = _object(value, "the expected content", _EXPECTED_KEYS)
    if not any(value.get(key) for key in _EXPECTED_KEYS):
        raise ContractError("the expected content needs 'must_contain', 'must_not_contain' or 'field_values'")
    values = {name: _scalar(inner, name) for name, inner in _get(value, "field_values", dict).items()}
    return Expected(_strings(value, "must_contain"), _strings(value, "must_not_contain"), values)
