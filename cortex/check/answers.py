"""Checks the text of a reply that a response format or a contract binds."""

import re
from contextlib import suppress
from dataclasses import dataclass

from cortex.check.contract import Contract
from cortex.check.defects import Defect, DefectKind
from cortex.check.jsontext import JsonError, read_loose, read_strict, unfenced, write
from cortex.check.patterns import Unmeasurable
from cortex.check.schema import Schema
from cortex.check.values import about, fit, unreadable
from cortex.check.verify import Verification, verify

# "Here is the JSON:" says nothing. Anything longer may qualify the answer, so it is not thrown away.
_LEAD_IN = re.compile(
    r"\A(?:(?:sure|certainly|of course|okay|ok)[,.!] )?(?:here(?: is|'s| are)|below is) (?:\w+ ){0,4}\w+:\s*",
    re.IGNORECASE,
)
_MAX_NAMED_FAILURES = 10


@dataclass(frozen=True, slots=True)
class CheckedAnswer:
    text: str
    """With whatever could be mended."""
    defects: list[Defect]
    verification: Verification


def after_reasoning(text: str) -> str:
    """A text without the reasoning that opens it. Some templates supply the opening tag themselves."""
    if text.lstrip().startswith(("{", "[", "```", '"')):
        return text
    _, closed, answer = text.partition("</think>")
    return answer if closed or text.lstrip().startswith("<think>") else text


def _verify_all(text: str, contracts: list[Contract]) -> Verification:
    return Verification(tuple(finding for contract in contracts for finding in verify(text, contract).findings))


def _mend_json(text: str, schemas: list[Schema]) -> tuple[str, list[Defect]]:
    defects = []
    try:
        value = read_loose(text)
    except JsonError as error:
        return text, [unreadable(error)]
    try:
        read_strict(text)
    except JsonError as error:
        defects.append(Defect(DefectKind.INVALID_JSON, f"not JSON: {error}", mended=True))
    for schema in schemas:
        value, misfits = fit(value, schema)
        defects += misfits
    return write(value) if defects else text, defects


def check_answer(text: str, contracts: list[Contract]) -> CheckedAnswer:
    """The text is changed only if that makes it meet every contract."""
    first = _verify_all(text, contracts)
    if not first.failed:
        return CheckedAnswer(text, [], first)
    mended, defects = unfenced(_LEAD_IN.sub("", after_reasoning(text).strip())), []
    if mended != text.strip():
        defects.append(
            Defect(DefectKind.WRAPPED, "The answer must stand alone, with no fence or words around it", mended=True)
        )
    if schemas := [contract.schema for contract in contracts if contract.schema]:
        with suppress(Unmeasurable):
            mended, faults = _mend_json(mended, schemas)
            defects += about("The answer", faults)
    if not all(defect.mended for defect in defects):
        return CheckedAnswer(text, defects, first)
    second = _verify_all(mended, contracts)
    if defects and not second.failed:
        return CheckedAnswer(mended, defects, second)
    failures = (second.failures or first.failures)[:_MAX_NAMED_FAILURES]
    return CheckedAnswer(text, [*defects, *(Defect(DefectKind.CONTRACT, each.for_model()) for each in failures)], first)
