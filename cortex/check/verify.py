"""Holds an answer to its contract and expected content. Every rule gives a finding in one of the five buckets."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from cortex.check.contract import Contract, ContractField, Expected
from cortex.check.jsontext import JsonError, read_strict
from cortex.check.patterns import Allowance, Unmeasurable
from cortex.check.schema import Schema
from cortex.check.verdict import Verdict, excerpt

_INTEGER = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)"
_NUMBER = re.compile(rf"{_INTEGER}(?:\.\d+)?|[-+]?\.\d+", re.ASCII)
_PLACES = re.compile(r"number:(\d{1,2})dp")
_LINE_MARK = re.compile(r"^(?:[-*+>]|#{1,6}|\d{1,3}[.)])\s+")
_LABEL_MARKS = re.compile(r"^([*`]{1,3}|__)([^:*`]+)(?:\1:|:\1)")
_WRAPPED = re.compile(r"([*`]{1,3})([^*`]+)\1")


@dataclass(frozen=True, slots=True)
class Finding:
    bucket: Verdict
    name: str
    detail: str
    line: int | None = None
    hint: str | None = None
    """What a model is told instead, where the finding would give the expected answer away."""

    def for_model(self) -> str:
        """A model that is told the expected value would only copy it, and the match would prove nothing."""
        return self.hint or f"{self.name}: {self.detail}"


NOTHING_VERIFIED = Finding(Verdict.UNMEASURED, "answer", "no rule applies to it, so nothing was verified")


@dataclass(frozen=True, slots=True)
class Verification:
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> Verdict:
        """The strongest bucket reached, unless a rule failed or could not be checked."""
        buckets = {finding.bucket for finding in self.findings}
        ranking = (Verdict.FAILED, Verdict.UNMEASURED, *Verdict)
        return next((bucket for bucket in ranking if bucket in buckets), Verdict.UNMEASURED)

    @property
    def failed(self) -> bool:
        return self.verdict is Verdict.FAILED

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.bucket is Verdict.FAILED]

    def regressions(self, earlier: "Verification") -> list[str]:
        """The rules that held in an earlier answer and no longer do."""
        sound = (Verdict.DETERMINISTIC, Verdict.CONTRACT)
        lost = {finding.name for finding in self.findings if finding.bucket not in sound}
        held = [finding.name for finding in earlier.findings if finding.bucket in sound]
        return [name for name in held if name in lost or name.removesuffix(" value") in lost]


def _undecorated(line: str) -> str:
    line = _LABEL_MARKS.sub(r"\2:", _LINE_MARK.sub("", line.strip()))
    return _unwrapped(line)


def _unwrapped(text: str) -> str:
    return wrapped[2] if (wrapped := _WRAPPED.fullmatch(text)) else text


class _Line(NamedTuple):
    written: str
    plain: str
    """Without Markdown, unless the contract demands the exact format."""


class _Lines:
    """The lines of an answer that are not blank, by number."""

    def __init__(self, text: str, exact: bool) -> None:
        self.exact = exact
        self.lines: dict[int, _Line] = {}
        self._by_label: dict[str, list[int]] = {}
        for number, written in enumerate(map(str.rstrip, text.split("\n")), 1):
            if not written:
                continue
            line = self.lines[number] = _Line(written, written if exact else _undecorated(written))
            if ":" in line.plain:
                self._by_label.setdefault(line.plain.partition(":")[0], []).append(number)
        self._allowance = Allowance()

    def _numbers_of(self, field: ContractField) -> list[int]:
        if pattern := field.pattern:
            search = self._allowance.search
            return [at for at, line in self.lines.items() if any(search(pattern, form) for form in set(line))]
        candidates = self._by_label.get(field.name.partition(":")[0], ())
        return [at for at in candidates if self.lines[at].plain.startswith(f"{field.name}:")]

    def values(self, field: ContractField) -> dict[int, str]:
        """The value on each of the field's lines, by line number."""
        label, values = f"{field.name}:", {}
        for number in self._numbers_of(field):
            line = self.lines[number].plain
            value = line.removeprefix(label) if line.startswith(label) else line.split(":", 1)[-1]
            values[number] = value.strip() if self.exact else _unwrapped(value.strip())
        return values


def _is_date(value: str) -> bool:
    try:
        return date.fromisoformat(value).isoformat() == value
    except ValueError:
        return False


def _fits(value: str, form: str) -> bool | None:
    """None for a format that has no definition."""
    if places := _PLACES.fullmatch(form):
        return bool(_NUMBER.fullmatch(value)) and len(value.partition(".")[2]) == int(places[1])
    if "|" in form:
        return value in [choice.strip() for choice in form.split("|")]
    known = {
        "number": bool(_NUMBER.fullmatch(value)),
        "integer": bool(re.fullmatch(_INTEGER, value, re.ASCII)),
        "boolean": value in ("true", "false"),
        "date": _is_date(value),
        "string": True,
        "text": True,
    }
    return known.get(form)


def _compare(name: str, value: str, expected: str, line: int | None = None) -> Finding:
    numbers = [Decimal(each.replace(",", "")) for each in (value, expected) if _NUMBER.fullmatch(each)]
    if value == expected or (len(numbers) == 2 and numbers[0] == numbers[1]):
        return Finding(Verdict.DETERMINISTIC, f"{name} value", f"{excerpt(value)} is the expected value", line)
    hint = f"{name}: the value is wrong; work it out again"
    return Finding(Verdict.FAILED, f"{name} value", f"{excerpt(value)}, but {expected} was expected", line, hint)


def _check_field(field: ContractField, values: dict[int, str]) -> Iterator[Finding]:
    if not values:
        if field.required:
            wanted = f"matches {field.pattern.pattern}" if field.pattern else f"starts with '{field.name}:'"
            yield Finding(Verdict.FAILED, field.name, f"no line {wanted}")
        return
    line, value = max(values.items())
    fits = _fits(value, field.format) if field.format else True
    if not field.pattern and len(set(values.values())) > 1:
        yield Finding(Verdict.FAILED, field.name, "given more than once, with different values", line)
    elif not field.pattern and not value:
        yield Finding(Verdict.FAILED, field.name, "the line has no value", line)
    elif fits is False:
        yield Finding(Verdict.FAILED, field.name, f"{excerpt(value)} does not have the format {field.format}", line)
    elif fits is None and field.expected is None:
        yield Finding(Verdict.UNMEASURED, field.name, f"present, but the format {field.format!r} is not known", line)
    else:
        form = f", in the format {field.format}" if field.format and fits else ""
        yield Finding(Verdict.CONTRACT, field.name, f"present{form}", line)
    if field.expected is not None:
        yield _compare(field.name, value, field.expected, line)


def _rule(name: str, held: bool, if_held: str, if_broken: str, line: int | None = None) -> Finding:
    return Finding(Verdict.CONTRACT, name, if_held) if held else Finding(Verdict.FAILED, name, if_broken, line)


def _line_of(text: str, part: str) -> int:
    return text.count("\n", 0, max(text.find(part), 0)) + 1


def _check_lines(text: str, contract: Contract) -> Iterator[Finding]:
    lines = _Lines(text, contract.exact)
    found = {field.name: lines.values(field) for field in contract.fields}
    for field in contract.fields:
        yield from _check_field(field, found[field.name])
    places = [max(values) for values in found.values() if values]
    if contract.ordered and places:
        broken = f"the lines must come in the order {', '.join(found)}"
        yield _rule("order", places == sorted(places), "the lines are in order", broken, min(places))
    if contract.no_extra_lines:
        extra = min(lines.lines.keys() - {at for values in found.values() for at in values}, default=None)
        broken = f"only the fields are allowed, not {excerpt(lines.lines[extra].written)!r}" if extra else ""
        yield _rule("extra lines", not extra, "none", broken, extra)
    if name := contract.final_line:
        last = max(lines.lines)
        yield _rule("final line", last in found[name], f"it is {name}", f"the last line must be {name}", last)
    for words in contract.forbidden:
        yield _rule(f"forbidden {words!r}", words not in text, "absent", "present", _line_of(text, words))


def _check_json(text: str, schema: Schema) -> Iterator[Finding]:
    try:
        violations = schema.violations(read_strict(text))
    except JsonError as error:
        yield Finding(Verdict.FAILED, "JSON", f"the answer is not JSON: {error}", text.count("\n", 0, error.at) + 1)
        return
    yield from (Finding(Verdict.FAILED, "schema", str(violation)) for violation in violations[:20])
    if not violations:
        yield Finding(Verdict.CONTRACT, "schema", "the answer is JSON that fits the schema")


def _json_fields(text: str) -> dict[str, Any]:
    try:
        value = read_strict(text)
    except (JsonError, Unmeasurable):
        return {}
    return value if isinstance(value, dict) else {}


def _check_expected(text: str, expected: Expected) -> Iterator[Finding]:
    for words in expected.must_contain:
        bucket, detail = (Verdict.DETERMINISTIC, "present") if words in text else (Verdict.FAILED, "missing")
        yield Finding(bucket, f"must contain {words!r}", detail, hint="something that the task asks for is missing")
    for words in expected.must_not_contain:
        # That a wrong answer is absent does not show that the right one is there.
        yield _rule(f"must not contain {words!r}", words not in text, "absent", "present", _line_of(text, words))
    lines, members = _Lines(text, exact=False), _json_fields(text)
    for name, wanted in expected.field_values.items():
        if name in members:
            member = members[name]
            yield _compare(name, member if isinstance(member, str) else json.dumps(member), wanted)
        else:
            field = ContractField(name, expected=wanted)
            yield from (
                each for each in _check_field(field, lines.values(field)) if each.bucket is not Verdict.CONTRACT
            )


def verify(text: str, contract: Contract | None, expected: Expected | None = None) -> Verification:
    """Gives at least one finding. With no rule to apply, that finding is UNMEASURED."""
    if not text.strip():
        return Verification((Finding(Verdict.FAILED, "answer", "the answer is empty"),))
    findings: list[Finding] = []
    try:
        if contract and contract.schema:
            findings += _check_json(text, contract.schema)
        elif contract:
            findings += _check_lines(text, contract)
    except Unmeasurable as error:
        findings.append(Finding(Verdict.UNMEASURED, "contract", str(error)))
    if expected:
        findings += _check_expected(text, expected)
    return Verification(tuple(dict.fromkeys(findings)) or (NOTHING_VERIFIED,))
