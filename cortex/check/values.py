"""Mends JSON that should fit a schema. A mend changes how a value is written, never what it says."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from cortex.check.defects import Defect, DefectKind
from cortex.check.jsontext import JsonError, read_loose
from cortex.check.jsontext import write as write_json
from cortex.check.schema import Location, Schema, Violation

_MAX_PASSES = 4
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


def _retyped(value: Any, wanted: str, key: str | int, only_choice: bool) -> Any:
    if isinstance(value, str) and wanted in _TYPES:
        try:
            parsed = read_loose(value)
        except JsonError:
            return value
        return parsed if type(parsed) in _TYPES[wanted] else value
    is_document = isinstance(value, dict) and _DOCUMENT_KEY.search(str(key))
    return write_json(value) if wanted == "string" and only_choice and (is_document or type(value) is int) else value


def _retype(root: list[Any], location: Location, wanted: str, only_choice: bool) -> bool:
    holder: Any = root
    *steps, key = (0, *location)
    try:
        for step in steps:
            holder = holder[step]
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
    return (
        Defect(DefectKind.CUT_OFF, f"cut off: {error}")
        if error.cut_off
        else Defect(DefectKind.INVALID_JSON, f"not JSON: {error}")
    )


def about(subject: str, defects: list[Defect]) -> list[Defect]:
    return [replace(defect, detail=f"{subject}: {defect.detail}") for defect in defects]
