import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.check.contract import parse_contract
from cortex.check.live import check_reply, improves
from cortex.check.markup import OPENERS
from cortex.check.verdict import Verdict
from cortex.model.arguments import valid_arguments
from cortex.model.conversation import Call, Conversation, Message, Opaque, Role, Text
from cortex.model.prompt import Amendment, Options, Reply, Stop, Tool
from tests.support.malformed import CITY, LS_JSON, LS_TAGGED, MALFORMED, MUST_CALL, SOUND, TOOLS, TOTAL, Case, Outcome

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.text(), JSON, max_size=4)
ANYTHING = (Tool("any", {"type": "object"}),)


def case(**fields):
    return Case("", Outcome.PASS, **fields)


def check(case, reply=None):
    return check_reply(
        case.prompt, reply or case.reply, case.contract and parse_contract(case.contract), case.live_pointers
    )


def outcome_of(checked):
    if checked.verdict is Verdict.FAILED:
        assert checked.mended is None
        return Outcome.REASK if checked.complaint else Outcome.FAIL
    if checked.complaint:
        assert checked.mended is None
        return Outcome.QUESTION
    return Outcome.MEND if checked.mended else Outcome.PASS


@pytest.mark.parametrize("case", MALFORMED, ids=lambda case: case.name)
def test_a_malformed_reply_is_mended_or_honestly_failed(case):
    checked = check(case)
    assert outcome_of(checked) is case.outcome
    assert case.kind in [defect.kind for defect in checked.defects]
    if mended := checked.mended:
        assert mended.text == case.mended_text
        assert tuple((call.name, call.value) for call in mended.calls) == case.mended_calls
        assert len({call.id for call in mended.calls if call.id}) == len(mended.calls)
        again = check(case, Reply((Text(mended.text), *mended.calls)))
        assert (again.verdict, again.defects) == (checked.verdict, ())


@pytest.mark.parametrize("case", SOUND, ids=lambda case: case.name)
def test_a_sound_reply_is_left_alone(case):
    checked = check(case)
    assert (outcome_of(checked), checked.defects) == (Outcome.PASS, ())


@given(OBJECTS, st.booleans(), st.none() | st.integers(0, 3))
def test_valid_arguments_are_never_altered(value, ascii_only, indent):
    arguments = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    checked = check(case(tools=ANYTHING, calls=(("any", arguments),)))
    assert (checked.verdict, checked.defects, checked.mended) == (Verdict.CONTRACT, (), None)


@given(OBJECTS, st.sampled_from([repr, lambda value: json.dumps(json.dumps(value))]))
def test_a_mend_never_changes_the_meaning(value, spoil):
    checked = check(case(tools=ANYTHING, calls=(("any", spoil(value)),)))
    assert checked.verdict is Verdict.FAILED or checked.sound_calls[0].value == value


@given(OBJECTS, st.data())
def test_arguments_cut_anywhere_are_never_completed(value, data):
    whole = json.dumps(value)
    cut = whole[: data.draw(st.integers(1, len(whole) - 1))]
    assert outcome_of(check(case(tools=ANYTHING, calls=(("any", cut),)))) is Outcome.REASK


@pytest.mark.parametrize("whole", [each for each in MALFORMED if each.kind == "call_in_text" and each.mended_calls])
def test_markup_cut_anywhere_never_becomes_a_different_call(whole):
    for end in range(len(whole.text)):
        if mended := check(replace(whole, text=whole.text[:end])).mended:
            assert tuple((call.name, call.value) for call in mended.calls) == whole.mended_calls[: len(mended.calls)]


PIECES = [
    *OPENERS,
    LS_JSON,
    LS_TAGGED,
    "</tool_call>",
    "<think>",
    "</think>",
    "```",
    "\n",
    " ",
    "Hi.",
    "{",
    '"',
    "\ud800",
]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_mend_keeps_the_text_that_a_stream_has_sent(text):
    held_from = min([text.find(opener) for opener in OPENERS if opener in text], default=len(text))
    sent = "" if text.lstrip().startswith(("{", "[", "```")) else text[:held_from]
    mended = check(case(text=text)).mended
    assert mended is None or mended.text.startswith(sent)


def test_a_call_whose_opener_is_missing_after_prose_is_promoted_and_the_sent_text_stays():
    text = f"Looking.\n{LS_JSON}\n</tool_call>"
    mended = check(case(text=text, options=MUST_CALL)).mended
    assert (mended.text, mended.calls[0].value) == (text, {"command": "ls"})


def test_a_call_inside_think_tags_leaves_them_closed():
    assert check(case(text=f"<think>List it.\n{LS_TAGGED}</think>")).mended.text == "<think>List it.\n</think>"


def test_a_promoted_call_has_a_new_id_on_each_turn():
    first, later = (check(case(text=LS_TAGGED, tool_result=result)).mended.calls[0].id for result in (None, "x"))
    assert first != later


def test_a_mend_keeps_every_digit():
    checked = check(case(calls=(("sleep", "{seconds: 0.12345678901234567890123}"),)))
    assert checked.mended == Amendment("", (Call("call_0", "sleep", '{"seconds":0.12345678901234567890123}'),))


def _doubling(depth):
    steps = {f"d{at}": {"anyOf": [{"$ref": f"#/$defs/d{at + 1}"}] * 2} for at in range(depth)}
    return {"$defs": steps | {f"d{depth}": {"type": "null"}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "dict"},
        {"$ref": "other.json"},
        {"$ref": "#/$defs/absent"},
        {"$ref": "#"},
        _doubling(40),
        {"properties": {"a": {"pattern": "^(a|aa)+$"}}},
        {"properties": {"a": {"pattern": "((a{999}){999}){999}"}}},
    ],
)
def test_an_unusable_schema_is_unmeasured(schema):
    checked = check(case(tools=(Tool("t", schema),), calls=(("t", json.dumps({"a": "a" * 80 + "b"})),)))
    assert (checked.verdict, checked.defects) == (Verdict.UNMEASURED, ())


def test_a_schema_that_branches_at_every_level_is_unmeasured_on_deep_values():
    tools = (Tool("t", {"anyOf": [{"type": "object", "properties": {"a": {"$ref": "#"}}}] * 2}),)
    shallow, deep = (check(case(tools=tools, calls=(("t", '{"a":' * n + "1" + "}" * n),))) for n in (2, 50))
    assert (shallow.verdict, deep.verdict) == (Verdict.FAILED, Verdict.UNMEASURED)


@pytest.mark.parametrize(
    ("member", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, []),
        ({"pattern": "^(?!-)"}, "a", "-a"),
        ({"items": [{"type": "null"}]}, [None], [[]]),
        ({"type": "string", "format": "uri"}, "formats only annotate", []),
    ],
)
def test_schemas_are_read_as_tools_write_them(member, good, bad):
    tools = (Tool("t", {"properties": {"a": member}}),)
    verdicts = [check(case(tools=tools, calls=(("t", json.dumps({"a": value})),))).verdict for value in (good, bad)]
    assert verdicts == [Verdict.CONTRACT, Verdict.FAILED]


@pytest.mark.parametrize(
    "unknowable",
    [
        case(
            calls=(("bash", '{"command": "\\ud800",}'),),
        ),
        case(calls=(("bash", '{"command": ' + "[" * 5000 + "]" * 5000 + "}"),)),
        case(calls=(("deferred", "{}"),), tools=(*TOOLS, Tool("tool_search"))),
        case(calls=(("bash", "{}"),), tools=(*TOOLS, Tool("bash", {}))),
        case(calls=(("bash", "{"),), options=Options(several_replies=True)),
        case(calls=(("list_jobs", "{}"),), stop=Stop.LENGTH),
    ],
)
def test_what_cannot_be_known_is_unmeasured(unknowable):
    checked = check(unknowable)
    assert (checked.verdict, checked.defects) == (Verdict.UNMEASURED, ())


def test_a_call_that_the_provider_ran_satisfies_tool_choice():
    assert check(case(options=MUST_CALL), Reply((Opaque("web_search_call"), Text("Found.")))).defects == ()


def test_a_continuation_of_the_clients_own_words_is_not_held_to_the_schema():
    messages = [Message(Role.USER, (Text("City?"),)), Message(Role.ASSISTANT, (Text('{"city":'),))]
    prompt = replace(case(options=CITY).prompt, conversation=Conversation.of(messages))
    assert check_reply(prompt, Reply((Text('"Oslo"}'),)), None, ()).defects == ()


def test_recall_may_be_promoted_with_a_live_pointer():
    text = '<tool_call>{"name": "recall_context", "arguments": {"id": "rc_abcdefgh"}}</tool_call>'
    checked = check(case(text=text, tools=(Tool("recall_context", {}),), live_pointers=("rc_abcdefgh",)))
    assert checked.mended.calls[0].value == {"id": "rc_abcdefgh"}


def test_a_complaint_names_the_defect_and_keeps_the_answer_key():
    contract = {"required_output_fields": [{"name": "TOTAL", "expected": "231.20"}]}
    complaint = check(case(text="TOTAL: 221.00", contract=contract)).complaint
    assert "TOTAL" in complaint
    assert "231" not in complaint


GOOD, BROKEN, FIXED = ("list_jobs", "{}"), ("bash", "{"), ("bash", '{"command": "ls"}')


@pytest.mark.parametrize(
    ("original", "retry", "accepted"),
    [
        (case(calls=(GOOD, BROKEN)), {"calls": (FIXED, ("list_jobs", "{ }"))}, True),
        (case(calls=(GOOD, BROKEN)), {"calls": (FIXED, FIXED)}, False),
        (case(calls=(GOOD, BROKEN)), {"calls": (GOOD,)}, False),
        (case(calls=(BROKEN,)), {"calls": (BROKEN,)}, False),
        (case(calls=(BROKEN,)), {"calls": (), "text": "Sorry."}, False),
        (case(calls=(BROKEN,)), {"calls": (), "text": LS_TAGGED}, True),
        (case(stop=Stop.LENGTH), {"text": "Hello.", "stop": Stop.FINISHED}, True),
        (case(text=LS_JSON), {"text": LS_TAGGED}, True),
        (case(text=LS_JSON), {"text": "SHOWN"}, False),
        (case(text=LS_JSON), {}, False),
        (case(text=LS_JSON), {"text": "", "calls": (GOOD,)}, False),
        (case(stop=Stop.LENGTH), {"text": "I cannot.", "stop": Stop.OTHER}, False),
        (case(stop=Stop.LENGTH, tool_result="ok"), {"stop": Stop.FINISHED}, False),
        (case(text="TOTAL: 4.00", contract=TOTAL), {"text": "TOTAL: 4.00\nOWNER: ops"}, True),
        (case(text="TOTAL: 4.00", contract=TOTAL), {"text": "OWNER: ops"}, False),
        (case(text="TOTAL: 4.00", contract=TOTAL), {"calls": (GOOD,)}, False),
    ],
)
def test_a_second_reply_must_pass_and_break_nothing(original, retry, accepted):
    retry = replace(original, **retry)
    assert improves(original.reply, check(original), retry.reply, check(retry)) is accepted


@given(st.text() | JSON.map(json.dumps))
def test_old_arguments_become_an_object_and_lose_nothing(arguments):
    call = Call("id", "bash", arguments)
    replacement = valid_arguments(call)
    assert (replacement is None) == isinstance(call.value, dict)
    assert valid_arguments(replace(call, freeform=True)) is None
    if replacement:
        assert list(json.loads(replacement).values()) == ([arguments] if arguments.strip() else [])


SEARCH = Tool(
    "search",
    {
        "type": "object",
        "$defs": {"Range": {"type": "object", "properties": {"end": {"type": "integer"}}}},
        "properties": {
            "query": {"type": "string"},
            "wait": {"type": "boolean", "default": True},
            "cursor": {"type": ["string", "null"]},
            "limit": {"type": "integer"},
            "order": {"type": "string", "enum": ["new", "old"]},
            "range": {"$ref": "#/$defs/Range"},
            "boost": {"oneOf": [{"type": "integer"}, {"type": "number"}]},
            "price": {"type": "number", "multipleOf": 0.01},
        },
        "required": ["query", "wait", "cursor"],
        "additionalProperties": False,
    },
)


def search(**arguments):
    return check(case(calls=(("search", json.dumps(arguments)),), tools=(SEARCH,)))


@pytest.mark.parametrize(
    "more", [{}, {"limit": None}, {"order": None}, {"range": None}, {"range": {"end": None}}, {"boost": 2}]
)
def test_arguments_that_clients_commonly_accept_pass_unmeasured(more):
    checked = search(query="q", **more)
    assert (outcome_of(checked), checked.verdict) == (Outcome.PASS, Verdict.UNMEASURED)


@pytest.mark.parametrize("price", [19.99, 0.07, 1.1])
def test_a_price_is_a_multiple_of_a_cent(price):
    assert search(query="q", wait=True, cursor=None, price=price).verdict is Verdict.CONTRACT


@pytest.mark.parametrize("arguments", [{}, {"query": None}, {"query": "q", "order": "up"}, {"query": "q", "limt": 1}])
def test_tolerance_hides_no_real_violation(arguments):
    assert outcome_of(search(**arguments)) is Outcome.REASK


def test_a_mend_keeps_an_optional_null():
    (call,) = search(query="q", limit="5", order=None).mended.calls
    assert call.value == {"query": "q", "limit": 5, "order": None}


def test_a_tool_definition_is_no_call():
    definition = json.dumps({"name": "bash", "parameters": TOOLS[0].schema})
    assert outcome_of(check(case(text=definition))) is Outcome.PASS
