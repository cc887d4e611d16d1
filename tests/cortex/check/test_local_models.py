"""What open models and their servers get wrong about a call, apart from its markup."""

import json
from dataclasses import replace

import pytest

from cortex.check.live import check_reply
from cortex.check.server_errors import complaint_about_unparsed_call
from cortex.model.conversation import Call, Conversation, Message, Result, Role, Text
from cortex.model.prompt import Prompt, Reply, Tool
from tests.support.malformed import TOOLS

ASK = Message(Role.USER, (Text("Go."),))
PROMPT = Prompt("model", Conversation.of([ASK]), TOOLS)
KIMI = '<|tool_call_begin|>functions.list_jobs:0<|tool_call_argument_begin|>{"state": "done"}<|tool_call_end|>'


def mended(*parts, prompt=PROMPT):
    return check_reply(prompt, Reply(parts), None, ()).mended.calls


@pytest.mark.parametrize("ids", [[""], ["", ""], ["a", "a"], ["a", "", "a", "b"]])
def test_each_call_gets_an_id_of_its_own_and_keeps_a_good_one(ids):
    given = [call.id for call in mended(*(Call(each, "list_jobs", "{}") for each in ids))]
    assert len(set(given) - {""}) == len(ids)
    assert all(given[ids.index(each)] == each for each in ids if each)


def test_kimis_ids_keep_their_form_and_are_never_used_twice():
    [first] = mended(Text(KIMI))
    assert first.id == "functions.list_jobs:0"
    history = [ASK, Message(Role.ASSISTANT, (first,)), Message(Role.TOOL, (Result(first.id, "none"),))]
    later = replace(PROMPT, conversation=Conversation.of(history))
    assert mended(Text(KIMI), prompt=later)[0].id == "functions.list_jobs:1"
    assert mended(Call("", "bash", '{"command": "ls"}'), prompt=later)[0].id == "functions.bash:1"


def test_only_a_number_that_must_be_an_integer_loses_its_point():
    members = {"a": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]}, "b": {"type": ["integer", "number"]}}
    tool = Tool("t", {"$defs": {"count": {"type": "integer"}}, "properties": members | {"c": {"type": "integer"}}})
    [call] = mended(Call("id", "t", '{"a": -60.0, "b": 60.0, "c": "7.0"}'), prompt=replace(PROMPT, tools=(tool,)))
    assert call.arguments == '{"a":-60,"b":60.0,"c":7}'


def test_a_name_that_two_namespaces_hold_needs_its_namespace():
    tools = (Tool("find", {"required": ["jar"]}, namespace="pantry"), Tool("find", {}, namespace="cellar"))

    def complaint(namespace):
        reply = Reply((Call("id", "find", "{}", namespace=namespace),))
        return check_reply(replace(PROMPT, tools=tools), reply, None, ()).complaint

    assert complaint("cellar") is None
    assert "jar" in complaint("pantry")
    assert "pantry.find, cellar.find" in complaint("")


@pytest.mark.parametrize(
    ("message", "recognised"),
    [
        ("error parsing tool call: raw='{}]', err=invalid character ']' after top-level value", True),
        ("XML syntax error on line 3: element <parameter> closed by </function>", True),
        ("Failed to parse input at pos 13: <|tool_call>", True),
        ("Failed to parse tool call arguments as JSON: unexpected end of input", True),
        ("model runner has unexpectedly stopped", False),
    ],
)
def test_a_servers_error_about_a_call_is_recognised(message, recognised):
    error = json.dumps({"error": {"message": message}})
    assert (complaint_about_unparsed_call(PROMPT, error) is not None) is recognised
    assert complaint_about_unparsed_call(replace(PROMPT, tools=()), error) is None
