"""JSON Schemas that clients supply. Nothing is fetched, and the work of a validation is bounded before it starts."""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from jsonschema_rs import ValidationError, ValidationErrorKind

from cortex.check.patterns import Allowance, Unmeasurable, compile_pattern
from cortex.check.verdict import excerpt

MAX_DEPTH = 64
_MAX_SCHEMA_VALUES = 50_000
_MAX_PATTERNS = 500
_MAX_STEPS = 5_000_000
_MAX_STEPS_WITH_REASONS = 20_000  # Explaining a failure costs a hundred times more than finding it.
_MAX_VIOLATIONS = 1_000
_KEY_PATTERNS = jsonschema_rs.RegexOptions(size_limit=1 << 16)

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_INNER_VALUES = ("items", "additionalItems", "contains", "additionalProperties", "propertyNames")
_UNEVALUATED = ("unevaluatedItems", "unevaluatedProperties")

_NULL = {"type": "null"}

_allowance: ContextVar[Allowance] = ContextVar("allowance")

Location = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Violation:
    location: Location
    message: str
    keyword: str = ""
    mistyped: tuple[tuple[Location, str], ...] = ()
    """Places where a value of another type would do, each with that type."""

    def __str__(self) -> str:
        return f"at /{excerpt('/'.join(map(str, self.location)))}: {self.message}" if self.location else self.message


class _TimedPattern:
    """Takes the place of the `pattern` keyword, whose own engine has either no look-around or no clock."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._pattern = compile_pattern(value)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not _allowance.get().search(self._pattern, instance):
            raise ValueError(f"{excerpt(instance)!r} does not match {self._pattern.pattern!r}")


def _levels(value: Any) -> Iterator[list[Any]]:
    """The values at each depth of nesting."""
    level = [value]
    for _ in range(MAX_DEPTH):
        yield level
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)]
        if not (level := [inner for container in containers for inner in container]):
            return
    raise Unmeasurable(f"nested more than {MAX_DEPTH} deep")


def _rewritten(node: Any, change: Callable[[dict[str, Any]], None]) -> Any:
    """A copy of a schema, with `change` applied to each object from the inside out."""
    if isinstance(node, list):
        return [_rewritten(inner, change) for inner in node]
    if not isinstance(node, dict):
        return node
    node = {key: inner if key in ("const", "enum") else _rewritten(inner, change) for key, inner in node.items()}
    change(node)
    return node


def _spell_out_nullable(node: dict[str, Any]) -> None:
    """OpenAPI's `nullable`, which many tool definitions use, in JSON Schema's own terms."""
    if node.get("nullable") is not True:
        return
    for key, null in (("type", "null"), ("enum", None), ("anyOf", _NULL), ("oneOf", _NULL)):
        if key in node and null not in (choices := _listed(node, key)):
            node[key] = [*choices, null]
    # These are moved only where needed, since a reference may lead through the keywords that stay.
    if others := {key: node.pop(key) for key in ("$ref", "allOf", "const") if key in node}:
        node["allOf"] = [{"anyOf": [others, _NULL]}]


def _may_be_unset(member: Any) -> bool:
    return isinstance(member, dict) and (
        "default" in member or "null" in _listed(member, "type") or _NULL in _listed(member, "anyOf")
    )


def _loosen(node: dict[str, Any]) -> None:
    """Schemas are generated from types, and often say less than the type accepts."""
    if isinstance(node.get("oneOf"), list) and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    members, required = node.get("properties"), node.get("required", [])
    if isinstance(members, dict) and isinstance(required, list):
        for name, member in members.items():
            if name not in required and isinstance(member, dict):
                member["nullable"] = True
        if required:
            node["required"] = [name for name in required if not _may_be_unset(members.get(name))]


def _listed(node: dict[str, Any], *keys: str) -> list[Any]:
    found = [node[key] for key in keys if key in node]
    return [inner for value in found for inner in (value if isinstance(value, list) else [value])]


def _named(node: dict[str, Any], *keys: str) -> list[Any]:
    return [inner for key in keys if isinstance(node.get(key), dict) for inner in node[key].values()]


def _mistyped(error: ValidationError) -> Iterator[tuple[Location, str]]:
    match error.kind:
        case ValidationErrorKind.Type(types):
            yield from ((tuple(error.instance_path), name) for name in types)
        case ValidationErrorKind.AnyOf(branches) | ValidationErrorKind.OneOfNotValid(branches):
            yield from (found for branch in branches for inner in branch for found in _mistyped(inner))


def _violation(error: ValidationError) -> Violation:
    return Violation(tuple(error.instance_path), excerpt(error.message, 240), error.kind.name, tuple(_mistyped(error)))


class Schema:
    """Raises Unmeasurable for a schema that cannot be used."""

    def __init__(self, source: dict[str, Any], check_formats: bool = False) -> None:
        values = [value for level in _levels(source) for value in level]
        patterns = sum(isinstance(value, dict) and isinstance(value.get("pattern"), str) for value in values)
        if len(values) > _MAX_SCHEMA_VALUES or patterns > _MAX_PATTERNS:
            raise Unmeasurable("the schema is too large")
        self.source = source
        self._root = _rewritten(source, _spell_out_nullable)
        self._visits_memo: dict[tuple[int, int], int] = {}
        self._steps([[None]])
        # A list under `items` is a tuple in the drafts before 2020, and generators write it without naming a draft.
        has_tuples = any(isinstance(value, dict) and isinstance(value.get("items"), list) for value in values)
        draft = {"$schema": "http://json-schema.org/draft-07/schema#"} if has_tuples else {}
        try:
            self._validator = jsonschema_rs.validator_for(
                draft | self._root,
                validate_formats=check_formats,
                pattern_options=_KEY_PATTERNS,
                keywords={"pattern": _TimedPattern},
                offline=True,
            )
        except ValueError as error:
            raise Unmeasurable(excerpt(str(error).partition("\n")[0], 240)) from error

    def violations(self, value: Any) -> list[Violation]:
        """Empty for a valid value. Raises Unmeasurable where the answer would cost too much."""
        steps = self._steps(list(_levels(value)))
        _allowance.set(allowance := Allowance())
        try:
            if self._validator.is_valid(value):
                found = []
            elif steps > _MAX_STEPS_WITH_REASONS:
                found = [Violation((), "the value does not fit the schema")]
            else:
                found = list(map(_violation, islice(self._validator.iter_errors(value), _MAX_VIOLATIONS)))
        except ValueError as error:  # A lone surrogate is JSON, but not a string that the validator can hold.
            raise Unmeasurable("the validator cannot read the value") from error
        if allowance.spent:
            raise Unmeasurable("a pattern took too long")
        return found

    def tolerates(self, value: Any) -> bool:
        """Whether the program behind the schema may well accept a value that the schema does not.

        That is null for an optional member, no value for one with a default, or a fit to two branches of `oneOf`.
        """
        return self._loose is not None and not self._loose.violations(value)

    @cached_property
    def _loose(self) -> "Schema | None":
        return usable_schema(_rewritten(self.source, _loosen))

    def _steps(self, levels: list[list[Any]]) -> int:
        try:
            steps = sum([len(level) * self._visits(self._root, depth) for depth, level in enumerate(levels)])
        except RecursionError as error:
            raise Unmeasurable("the schema's references go round in a circle") from error
        if steps > _MAX_STEPS:
            raise Unmeasurable("the schema branches too much")
        return steps

    def _visits(self, node: Any, depth: int) -> int:
        """At most how many subschemas of `node` apply to one value, `depth` levels below the one that it describes."""
        if not isinstance(node, dict):
            return 0
        if (known := self._visits_memo.get((id(node), depth))) is not None:
            return known
        same = _listed(node, *_SAME_VALUE) + _named(node, "dependentSchemas", "dependencies") + self._targets(node)
        visits = sum([self._visits(inner, depth) for inner in same])
        if depth == 0:
            visits += 1
        else:
            shared = _listed(node, *_INNER_VALUES, *_UNEVALUATED) + _named(node, "patternProperties")
            own = _named(node, "properties") + _listed(node, "prefixItems")
            visits += sum([self._visits(inner, depth - 1) for inner in shared])
            visits += max([self._visits(inner, depth - 1) for inner in own], default=0)
        # To learn what was left unevaluated, a validator goes through the siblings again.
        if any(key in node for key in _UNEVALUATED):
            visits *= 3
        self._visits_memo[id(node), depth] = visits
        return visits

    def _targets(self, node: dict[str, Any]) -> list[Any]:
        if "$dynamicRef" in node or "$recursiveRef" in node:
            raise Unmeasurable("dynamic references are not supported")
        if "$id" in node and node is not self._root:
            raise Unmeasurable("a nested $id is not supported")
        if "$ref" not in node:
            return []
        reference, target = str(node["$ref"]), self._root
        if reference != "#" and not reference.startswith("#/"):
            raise Unmeasurable(f"the reference {excerpt(reference)!r} is not of the form #/path within the schema")
        try:
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError) as error:
            raise Unmeasurable(f"the reference {excerpt(reference)!r} leads nowhere") from error
        return [target]


@lru_cache(maxsize=512)
def _compiled(source: str) -> Schema | None:
    try:
        return Schema(value) if isinstance(value := json.loads(source), dict) else None
    except Unmeasurable:
        return None


def usable_schema(source: dict[str, Any]) -> Schema | None:
    """Compiled once for all the requests that carry it."""
    try:
        return _compiled(json.dumps(source))
    except RecursionError:
        return None
