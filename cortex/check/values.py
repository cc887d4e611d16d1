"""Mends JSON that should fit a schema. A mend changes how a value is written, never what it says."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from cortex.check.defects import Defect, DefectKind
from cortex.check.jsontext import JsonError, read_loose
from cortex.check.jsontext import write as write_json
from cortex.check.schema import Location, Schema, Violation

_MAX_PASSES = 4
_LARGEST_EXACT = 2**50
_MAX_NAMED_VIOLATIONS = 5
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "integer": (int,),
    "number": (int, Decimal),
    "boolean": (bool,),
    "null": (type(None),),
}
# An object under such a key is a document that the server parsed by mistake. Under `path` it is simply wrong.
_DOCUMENT_KEY = re.compile(r"content|text|body|json|data|payload", re.IGNORECASE)


def scalars_in(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each scalar inside a value, as the object or array that holds it and its key there."""
    pending = [value]
    while pending:
        holder = pending.pop()
        for key, inner in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(inner, dict | list):
                pending.append(inner)
            else:
                yield holder, key


def _is_whole_float(value: Any) -> bool:
    return isinstance(value, float | Decimal) and -_LARGEST_EXACT < value < _LARGEST_EXACT and value == int(value)


def _holder_at(root: Any, location: Location) -> Any:
    for step in location[:-1]:
        root = root[step]
    return root


def write_integers_plainly(arguments: dict[str, Any], schema: Schema) -> list[Defect]:
    """Turns 60.0 into 60, in place, where only an integer will do. JSON Schema allows both, but Go and Rust do not."""
    floats = [(holder, key, holder[key]) for holder, key in scalars_in(arguments) if _is_whole_float(holder[key])]
    if not floats:
        return []
    # Given a fraction in each place, the validator names those that must hold an integer.
    for holder, key, number in floats:
        holder[key] = int(number) + 0.5
    try:
        violations = schema.violations(arguments)
    finally:
        for holder, key, number in floats:
            holder[key] = number
    defects = []
    for location in {place for violation in violations for place, wanted in violation.mistyped if wanted == "integer"}:
        holder = _holder_at(arguments, location)
        if location and _is_whole_float(holder[location[-1]]):
            holder[location[-1]] = int(holder[location[-1]])
            defects = [Defect(DefectKind.SCHEMA, "an integer is written with a decimal point", mended=True)]
    return defects


def _retyped(value: Any, wanted: str, key: str | int, only_choice: bool) -> Any:
    if isinstance(value, str) and wanted in _TYPES:
        try:
            parsed = read_loose(value)
        except JsonError:
            return value
        if wanted == "integer" and _is_whole_float(parsed):
            return int(parsed)
        return parsed if type(parsed) in _TYPES[wanted] else value
    is_document = isinstance(value, dict) and _DOCUMENT_KEY.search(str(key))
    if wanted == "string" and only_choice and (is_document or type(value) is int):
        return write_json(value)
    return value


def _retype(root: list[Any], location: Location, wanted: str, only_choice: bool) -> bool:
    location = (0, *location)
    key = location[-1]
    try:
        holder = _holder_at(root, location)
        old = holder[key]
        holder[key] = _retyped(old, wanted, key, only_choice)
    except (LookupError, TypeError):  # An earlier change replaced what held this place.
        return False
    return holder[key] is not old


def _describe(violations: list[Violation]) -> str:
    return "; ".join(map(str, violations[:_MAX_NAMED_VIOLATIONS]))


def fit(value: Any, schema: Schema, tolerant: bool = False) -> tuple[Any, list[Defect]]:
    """Gives values the types that the schema asks for, in place, where the text of each allows just that."""

    def misfits(candidate: Any) -> list[Violation]:
        found = schema.violations(candidate)
        return [] if found and tolerant and schema.tolerates(candidate) else found

    if not (first := misfits(value)):
        return value, []
    root, violations = [value], first
    for _ in range(_MAX_PASSES):
        changes = [
            _retype(root, location, wanted, violation.keyword == "type")
            for violation in violations
            for location, wanted in violation.mistyped
        ]
        if not any(changes):
            break
        if not (violations := misfits(root[0])):
            return root[0], [Defect(DefectKind.SCHEMA, _describe(first), mended=True)]
    return value, [Defect(DefectKind.SCHEMA, _describe(violations))]


def unreadable(error: JsonError) -> Defect:
    if error.cut_off:
        return Defect(DefectKind.CUT_OFF, f"cut off: {error}")
    return Defect(DefectKind.INVALID_JSON, f"not JSON: {error}")


def about(subject: str, defects: list[Defect]) -> list[Defect]:
    return [replace(defect, detail=f"{subject}: {defect.detail}") for defect in defects]
