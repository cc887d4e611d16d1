"""The table of malformed and sound replies, through the proxy, on each format that can carry them."""

import json

import pytest
from starlette.responses import JSONResponse

from archive.pointer import pointer_to
from cortex.model.conversation import Call, Result
from cortex.model.prompt import Stop, ToolChoice, Usage
from gateway.demo.answers import BODIES, Answer, Say
from gateway.wire import WIRES, sse
from tests.support.malformed import CITY, MALFORMED, SOUND, Case, Outcome
from tests.support.rig import Rig, call, file_text, hello

CASES = [case for case in (*MALFORMED, *SOUND) if not case.live_pointers and case.stop is not Stop.OTHER]


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("home")).start()
    yield rig
    rig.close()


def request_for(case, name, stream):
    wire, options = WIRES[name], case.options
    body = hello(name, stream, tools=[wire.write_tool(tool) for tool in case.tools])
    history = body[wire.history_field]
    if case.tool_result is not None:
        earlier = BODIES[name](Answer(Say(calls=[call("bash", "earlier", command="cat")]), "0", "m", Usage(1, 0), ""))
        history += [*wire.history(earlier), wire.write_result(Result("earlier", case.tool_result))]
    if options.max_output_tokens:
        body[wire.output_limit_field] = options.max_output_tokens
    if (schema := options.output_schema) is not None:
        flat = {"type": "json_schema", "name": "answer", "schema": schema}
        body |= {
            "chat": {"response_format": {"type": "json_schema", "json_schema": flat}},
            "messages": {"output_config": {"format": flat}},
            "responses": {"text": {"format": flat}},
        }[name]
    if options.tool_choice is ToolChoice.NAMED:
        named = {"name": options.chosen_tools[0]}
        choices = {"chat": {"type": "function", "function": named}, "messages": {"type": "tool"} | named}
        body["tool_choice"] = choices.get(name, {"type": "function"} | named)
    elif options.tool_choice is not ToolChoice.AUTO:
        choice = options.tool_choice.value
        body["tool_choice"] = {"type": choice.replace("required", "any")} if name == "messages" else choice
    return body


def read(name, response, stream):
    wire = WIRES[name]
    if not stream:
        return wire.read_reply(response.json())
    collector = wire.collector()
    for frame in sse.Splitter().feed(response.content):
        collector.read(sse.payload(frame))
    assert collector.closed
    return wire.read_reply(collector.body())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_reply_is_passed_mended_or_honestly_failed(shared_rig, case, wire, stream):
    rig, original = shared_rig, case.reply
    if wire == "messages" and not all(isinstance(each.value, dict) for each in original.calls) and not stream:
        pytest.skip("an unstreamed Messages reply holds its arguments as an object")
    if wire != "chat" and case.thinking and case.outcome is not Outcome.PASS:
        pytest.skip("sealed thinking is never read")
    if wire == "messages" and any(not each.arguments for each in original.calls):
        pytest.skip("on Messages, no fragments mean an empty object")
    say, before = Say(case.text, original.calls, case.thinking, case.stop is Stop.LENGTH), len(rig.provider.requests)
    rig.say(say, say)
    rig.provider.rejections.clear()
    headers = {"x-gateway-contract": json.dumps(case.contract)} if case.contract else {}
    response = rig.post(wire, request_for(case, wire, stream), headers=headers)
    got = read(wire, response, stream)
    calls = [(each.name, each.value) for each in got.calls]
    if case.outcome is Outcome.MEND:
        assert (got.text.strip(), calls) == (case.mended_text.strip(), list(case.mended_calls))
    else:
        assert (got.text, calls) == (case.text, [(each.name, each.value) for each in original.calls])
    assert len(rig.provider.requests) - before == 1 + (case.outcome in (Outcome.REASK, Outcome.QUESTION))
    assert not rig.provider.rejections
    if not stream:
        assert (response.headers["x-gateway-verdict"] == "FAILED") == (case.outcome in (Outcome.REASK, Outcome.FAIL))


def test_a_second_try_replaces_a_broken_call_and_is_replayed(rig, wire, stream):
    agent = rig.start().agent(wire, stream).user("Go.")
    rig.say(
        Say("I will read it.", [call("read", "bad", file="x")]),
        Say("I will read it.", [call("read", "good", path="x")]),
    )
    got = agent.ask()
    assert (got.text, [name for name, _, _ in got.calls]) == ("I will read it.", ["good"])
    assert "path" in rig.last.results[-1].text
    repair, row = rig.last, agent.row
    assert (row.verdict, row.defects, row.repairs, row.detail.repair) == ("CONTRACT VERIFIED", 1, 1, "re-asked")
    assert row.bill_with - row.bill_without >= row.repair_bill > 0
    rig.start()
    agent.results(("good", "text")).ask()
    assert rig.last.parts[: len(repair.parts)] == repair.parts
    assert not rig.provider.rejections


def test_sdks_accept_a_call_that_was_promoted_from_text(rig, wire, stream):
    agent = rig.start().agent(wire, stream).user("Go.")
    got = agent.step(Say('<tool_call>\n{"name": "read", "arguments": {"path": "x"}}\n</tool_call>'), "text")
    assert (got.text.strip(), [(name, json.loads(text)) for _, name, text in got.calls]) == (
        "",
        [("read", {"path": "x"})],
    )
    assert got.stop in ("tool_calls", "tool_use", "completed")
    agent.ask()
    assert not rig.provider.rejections


@pytest.mark.parametrize("meant", [True, False])
def test_markup_after_prose_runs_only_once_the_model_confirms_it(rig, wire, stream, meant):
    markup = '<tool_call>{"name": "read", "arguments": {"path": "x"}}</tool_call>'
    agent = rig.start().agent(wire, stream).user("Go.")
    rig.say(Say(f"Voilà.\n{markup}"), Say(markup if meant else "SHOWN"))
    got = agent.ask()
    assert [name for _, name, _ in got.calls] == (["read"] if meant else [])
    assert (markup in got.text) is not meant
    assert not rig.provider.rejections


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("messages", {"max_tokens": 0}),
        ("chat", {"max_completion_tokens": 0}),
        ("responses", {"prompt_cache_options": {"prewarm": True}}),
    ],
)
def test_a_request_that_only_warms_the_cache_is_not_checked(rig, name, fields):
    rig.start().say(Say(cut_off=True))
    response = rig.post(name, hello(name, False) | fields)
    assert (response.headers["x-gateway-verdict"], len(rig.provider.requests)) == ("UNMEASURED", 1)


@pytest.mark.parametrize(
    ("update", "say"),
    [
        ({"tools": {"add": [{"type": "function", "name": "deploy"}]}}, Say(calls=[call("deploy", "c")])),
        ({"text": {"format": {"type": "text"}}}, Say("Plain words.")),
    ],
)
def test_a_configuration_update_replaces_the_rules_of_the_request(rig, update, say):
    body = request_for(Case("", Outcome.PASS, options=CITY), "responses", False)
    body["input"].append({"type": "configuration_update"} | update)
    rig.start().say(say)
    response = rig.post("responses", body)
    assert (response.headers["x-gateway-verdict"], len(rig.provider.requests)) == ("UNMEASURED", 1)


def test_an_answer_that_reasoning_left_no_room_for_is_asked_for_again(rig, wire, stream):
    agent = rig.start().agent(wire, stream, tools=()).user("Go.")
    rig.say(Say(thinking="Only thinking.", cut_off=True), Say("The answer."))
    assert agent.ask().text == "The answer."
    agent.user("Thanks.").ask()
    assert not rig.provider.rejections


def test_a_live_pointer_never_gets_into_a_call(rig, wire, stream):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire, stream).read_files(8)
    pointer = pointer_to(file_text(1))
    rig.say(
        Say(calls=[call("read", "bad", path=pointer)]),
        Say(calls=[call("recall_context", "r", id=pointer)]),
        Say(calls=[call("read", "good", path="file1.txt")]),
    )
    assert [name for name, _, _ in agent.ask().calls] == ["good"]


def test_a_failed_second_try_leaves_the_first_reply(rig, stream):
    agent = rig.start().agent("chat", stream).user("Go.")
    rig.say(Say(calls=[Call("bad", "read", '{"path": "cut')]), JSONResponse({}, 500))
    assert agent.ask().calls == [("bad", "read", '{"path": "cut')]
    assert (agent.row.verdict, agent.row.repairs) == ("FAILED", 0)


def test_observe_records_the_verdict_and_changes_nothing(rig):
    agent = rig.start(mode="observe").agent("chat", True).user("Go.")
    assert agent.step(Say(calls=[Call("c", "read", "{path: 'x'}")]), "text").calls == [("c", "read", "{path: 'x'}")]
    assert (agent.row.verdict, agent.row.defects, agent.row.repairs) == ("FAILED", 1, 0)


def test_a_contract_can_be_named(rig):
    (rig.home / "contracts").mkdir(parents=True)
    (rig.home / "contracts/total.json").write_text('{"required_output_fields": [{"name": "TOTAL"}]}', encoding="utf-8")
    agent = rig.start().agent("chat", True, tools=(), headers={"X-Gateway-Contract": "total"}).user("Add up.")
    rig.say(Say("It is twelve."), Say("TOTAL: 12"))
    assert agent.ask().text == "TOTAL: 12"


def test_a_program_is_added_once_and_stays_the_same(rig, wire):
    task = (
        "Design and implement a migration of the billing service to the new schema. It must not lose any invoice, "
        "and it must finish within one hour. First write the plan, then the script, then a rollback procedure. "
        "Verify the result by comparing row counts and totals, and stop when both match."
    )
    agent = rig.start(think=True).agent(wire).user(task).read_files(1)
    first = rig.last
    assert len([message for message in first.messages if message.role == "user"]) == 2
    rig.start(think=False)
    agent.read_files(1)
    assert rig.last.parts[: len(first.parts)] == first.parts
    rig.start(think=True).agent(wire).user("What is 2 + 2?").ask()
    assert len([message for message in rig.last.messages if message.role == "user"]) == 1


@pytest.mark.parametrize("name", ["read", "pantry__read"])
def test_a_call_gets_the_namespace_of_its_tool(rig, stream, name):
    tool = {"type": "function", "name": "read", "parameters": {"type": "object"}}
    rig.start().say(Say(calls=[call(name, "c", path="x")]))
    body = hello("responses", stream, tools=[{"type": "namespace", "name": "pantry", "tools": [tool]}])
    [got] = read("responses", rig.post("responses", body), stream).calls
    assert (got.namespace, got.name) == ("pantry", "read")


def unparsed():
    return JSONResponse({"error": {"message": "error parsing tool call: raw='{}]', err=invalid character ']'"}}, 500)


def test_a_call_that_the_server_could_not_parse_gets_one_more_try(rig, wire, stream):
    agent = rig.start().agent(wire, stream).user("Go.")
    rig.say(unparsed(), Say(calls=[call("read", "good", path="x")]))
    assert [name for name, _, _ in agent.ask().calls] == ["good"]
    repair, row = rig.last, agent.row
    assert (row.verdict, row.detail.defects, row.repairs) == ("CONTRACT VERIFIED", ["unparsed_call"], 1)
    agent.results(("good", "text")).ask()
    assert rig.last.parts[: len(repair.parts)] == repair.parts
    assert not rig.provider.rejections


@pytest.mark.parametrize(("settings", "requests"), [({}, 2), ({"check": False}, 1), ({"mode": "observe"}, 1)])
def test_a_server_that_keeps_failing_to_parse_gives_the_client_its_error(rig, settings, requests):
    rig.start(**settings).say(unparsed(), unparsed())
    response = rig.post("chat", request_for(Case("", Outcome.PASS), "chat", False))
    assert (response.status_code, len(rig.provider.requests)) == (500, requests)


def test_a_recall_does_not_replace_text_that_only_showed_a_call(rig):
    shown = '{"name": "read", "arguments": {"path": "x"}}'
    agent = rig.start().agent("chat").user("Show the call.")
    rig.say(Say(shown), Say(calls=[call("recall_context", query="x")]))
    assert agent.ask().text == shown
