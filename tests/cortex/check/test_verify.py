import pytest

from cortex.check.contract import ContractError, parse_contract, parse_expected
from cortex.check.verdict import Verdict
from cortex.check.verify import verify

PRICE = {"name": "PRICE", "format": "number:2dp", "expected": "1080.00"}
LINES = {"required_output_fields": [PRICE, {"name": "RUSH", "format": "YES|NO"}]}
PATTERNS = {
    "fields": [{"name": "ID", "pattern": r"^ID: \d+$"}, {"name": "NOTE", "pattern": "^NOTE:", "required": False}],
    "final_line": "ID",
}
SCHEMA = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
GOOD = "PRICE: 1080.00\nRUSH: NO\n"


@pytest.mark.parametrize(
    ("contract", "text", "failed"),
    [
        (LINES, GOOD, []),
        (LINES, "Working.\r\n- **RUSH:** NO\r\n`PRICE: 1,080.00`\r\n", []),
        (LINES, "PRICE: 1080\nRUSH: NO", ["PRICE"]),
        (LINES, "PRICE: 1080.01\nRUSH: no", ["PRICE value", "RUSH"]),
        (LINES, "PRICE: 1080.00", ["RUSH"]),
        (LINES, f"RUSH: YES\n{GOOD}", ["RUSH"]),
        (LINES, " \n", ["answer"]),
        (LINES | {"order_required": True}, "RUSH: NO\nPRICE: 1080.00", ["order"]),
        (LINES | {"order_required": True}, "PRICE: 1080.00\n**RUSH:** NO", ["RUSH"]),
        (LINES | {"no_extra_lines": True}, f"\n{GOOD}\n", []),
        (LINES | {"no_extra_lines": True}, f"{GOOD}Thanks!", ["extra lines"]),
        (LINES | {"forbidden": ["roughly"]}, f"roughly\n{GOOD}", ["forbidden 'roughly'"]),
        (PATTERNS, "**ID: 7**", []),
        (PATTERNS | {"exact_format": True}, "**ID: 7**", ["ID", "final line"]),
        (PATTERNS, "ID: 7\nNOTE: late", ["final line"]),
        (SCHEMA, '{"day": "2024-02-29"}', []),
        (SCHEMA, '{"day": "2023-02-29"}', ["schema"]),
        (SCHEMA, '{"day": NaN}', ["JSON"]),
    ],
)
def test_every_rule_of_a_contract_is_enforced(contract, text, failed):
    verification = verify(text, parse_contract(contract))
    assert [finding.name for finding in verification.failures] == failed
    assert verification.failed == bool(failed)
    assert verification.verdict is not Verdict.UNMEASURED


@pytest.mark.parametrize(
    ("contract", "expected", "text", "verdict"),
    [
        (None, None, GOOD, Verdict.UNMEASURED),
        (LINES, None, GOOD, Verdict.DETERMINISTIC),
        ({"fields": ["RUSH"]}, None, GOOD, Verdict.CONTRACT),
        ({"fields": [{"name": "RUSH", "format": "a polite word"}]}, None, GOOD, Verdict.UNMEASURED),
        ({"fields": [{"name": "A", "pattern": "^(a|aa)+$"}]}, None, "a" * 80 + "b", Verdict.UNMEASURED),
        (None, {"field_values": {"PRICE": 1080}}, GOOD, Verdict.DETERMINISTIC),
        (None, {"field_values": {"rush": True}}, '{"rush": true}', Verdict.DETERMINISTIC),
        (None, {"field_values": {"TAX": 1}}, GOOD, Verdict.FAILED),
        (None, {"must_contain": ["rush"]}, GOOD, Verdict.FAILED),
        (None, {"must_not_contain": ["YES"]}, GOOD, Verdict.CONTRACT),
        (None, {"must_not_contain": ["NO"]}, GOOD, Verdict.FAILED),
    ],
)
def test_the_verdict_claims_only_what_was_checked(contract, expected, text, verdict):
    assert verify(text, contract and parse_contract(contract), expected and parse_expected(expected)).verdict is verdict


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([], "must be a JSON object"),
        ({}, "needs 'required_output_fields'"),
        ({"fields": []}, "between 1 and"),
        ({"fields": [{"format": "number"}]}, "needs a 'name'"),
        ({"fields": ["A", "A"]}, "listed twice"),
        ({"fields": [{"name": "A", "pattern": "("}]}, "not valid"),
        ({"fields": [{"name": "A", "expceted": 1}]}, "did you mean 'expected'"),
        (LINES | {"order_requried": True}, "did you mean 'order_required'"),
        (LINES | {"no_extra_lines": "no"}, "true or false"),
        (LINES | {"final_line": "TAX"}, "not one of the fields"),
        ({"$ref": "other.json"}, "within the schema"),
        ({"type": "text"}, "cannot be used"),
    ],
)
def test_a_malformed_contract_names_its_fault(value, cause):
    with pytest.raises(ContractError, match=cause):
        parse_contract(value)
