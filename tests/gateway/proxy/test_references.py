"""Whatever refers to an id is sent with what it refers to, and what a server's compaction hides costs nothing."""

import json
import random

import pytest
from starlette.responses import JSONResponse

from cortex.model.conversation import Role
from gateway.demo.rules import check_responses
from gateway.runtime.server import running
from gateway.wire import WIRES
from gateway.wire.request import Request
from tests.gateway.wire.test_unknown_fields import TOOLS
from tests.support.rig import file_text

ASK = {"role": "user", "content": "Go."}
DONE = {"messages": {"content": [{"type": "text", "text": "Done."}]}, "responses": {"output": []}}


def messages_round(number):
    use = {"type": "tool_use", "id": f"c{number}", "name": "read", "input": {"path": f"{number}.txt"}}
    result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": file_text(number)}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]


def responses_round(number):
    made = {"type": "function_call", "id": f"fc_{number}", "call_id": f"c{number}", "name": "read", "arguments": "{}"}
    return [made, {"type": "function_call_output", "call_id": f"c{number}", "output": file_text(number)}]


def sent_for(rig, wire, rounds, model="m"):
    """What goes upstream as the history grows by each round. The upstream takes anything."""
    sent, history, field = [], [ASK], WIRES[wire].history_field

    async def upstream(scope, receive, send):
        body = b""
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if not message.get("more_body"):
                break
        if scope["method"] == "POST":
            sent.append(json.loads(body)[field])
        await JSONResponse(DONE[wire])(scope, receive, send)

    with running(upstream) as url:
        rig.start(upstream=f"{url}/v1", budget=16_000, keep_rounds=2, check=False)
        for round_ in rounds:
            history += round_
            assert rig.post(wire, {"model": model, "tools": [TOOLS[wire]], field: history}).status_code == 200
    assert len(sent) == len(rounds)
    assert "archived-rounds" in json.dumps(sent[-1])
    if wire == "responses":
        for items in sent:
            check_responses(items)
    return sent


@pytest.mark.parametrize("answered_in", [2, 12])
def test_a_running_call_stays_for_its_later_answer(rig, answered_in):
    rounds = [messages_round(number) for number in range(16)]
    rounds[1][1]["content"][0] |= {"status": "running", "content": "Started."}
    rounds[answered_in][1]["content"].append({"type": "tool_result", "tool_use_id": "c1", "content": "Finished."})
    for history in sent_for(rig, "messages", rounds)[1:]:
        assert history.count(rounds[1][0]) == history.count(rounds[1][1]) == 1


def test_a_program_stays_with_its_reasoning_its_calls_and_its_output(rig):
    rounds, caller = (
        [responses_round(number) for number in range(14)],
        {"caller": {"type": "program", "caller_id": "p"}},
    )
    for number in (2, 3):
        rounds[number] = [item | caller | ({"output": "1"} if "output" in item else {}) for item in rounds[number]]
    rounds[2][:0] = [{"type": "reasoning", "id": "rs", "summary": []}, {"type": "program", "id": "pg", "call_id": "p"}]
    rounds[3].append({"type": "program_output", "id": "po", "call_id": "p", "result": "1"})
    last, program = sent_for(rig, "responses", rounds)[-1], rounds[2] + rounds[3]
    assert last[last.index(program[0]) :][: len(program)] == program


@pytest.mark.parametrize("kind", ["program", "web_search_call", "mcp_call", "item_reference"])
def test_an_item_that_needs_its_id_keeps_it_and_its_reasoning_where_other_thinking_is_dropped(rig, kind):
    rounds = [
        [{"type": "reasoning", "id": f"rs_{number}", "summary": []}, *responses_round(number)] for number in range(14)
    ]
    for round_ in rounds[::2]:
        round_.insert(1, {"type": kind, "id": f"of_{round_[0]['id']}"})
    sent = sent_for(rig, "responses", rounds, model="gpt-6.2")
    assert any(item.get("type") == "function_call" and "id" not in item for history in sent for item in history)
    for history in sent:
        for at, item in enumerate(history):
            if item.get("type") == kind:
                assert item["id"] == f"of_{history[at - 1]['id']}"


@pytest.mark.parametrize("seed", range(6))
def test_an_unknown_item_is_never_sent_without_what_it_names_even_if_that_was_folded(rig, seed):
    chance, rounds = random.Random(seed), [responses_round(number) for number in range(14)]
    at = chance.randrange(1, 12)
    target = chance.randrange(at + 1)
    name = chance.choice([f"c{target}", f"fc_{target}"])
    item = {"type": "novelty"} | chance.choice([{"call_id": name}, {"about": [{"source": name}]}])
    rounds[at].append(item)
    for history in sent_for(rig, "responses", rounds)[at:]:
        assert history.count(item) == history.count(rounds[target][0]) == 1
        assert history.index(rounds[target][0]) < history.index(item)


def test_an_unknown_item_stays_with_the_reasoning_before_it(rig):
    rounds = [responses_round(number) for number in range(10)]
    rounds[1] = [{"type": "reasoning", "id": "rs", "summary": []}, {"type": "novelty", "id": "n"}]
    last = sent_for(rig, "responses", rounds)[-1]
    assert last[last.index(rounds[1][1]) - 1] == rounds[1][0]


def test_ids_that_a_server_repeats_in_every_round_tie_nothing(rig):
    rounds = [[item | {"call_id": "call_0"} for item in responses_round(number)] for number in range(10)]
    assert rounds[0][1] not in sent_for(rig, "responses", rounds)[-1]


@pytest.mark.parametrize("kind", ["program", "reasoning_deadline", "compaction", "current_time_reminder", "novelty"])
def test_only_a_message_is_the_users(kind):
    assert WIRES["responses"].read_message({"type": kind}).role is not Role.USER


def compacted(wire, summary="Summary."):
    rounds = [(messages_round if wire == "messages" else responses_round)(number) for number in range(20)]
    if wire == "messages":
        rounds[9][0]["content"].insert(0, {"type": "compaction", "content": summary})
    else:
        rounds[9].insert(0, {"type": "compaction", "encrypted_content": summary})
    return rounds


@pytest.mark.parametrize("wire", ["messages", "responses"])
def test_behind_a_compaction_the_first_packet_explains_itself_and_nothing_before_it_changes(rig, wire):
    texts = [json.dumps(history) for history in sent_for(rig, wire, compacted(wire))[9:]]
    before, after = zip(*(text.split("Summary.") for text in texts), strict=True)
    assert len(set(before)) == 1
    assert "archived-rounds" in before[0]
    assert "archived-rounds" in after[-1]
    assert all("A gateway moved" in text for text in after if "archived-rounds" in text)


def test_what_a_compaction_hides_is_not_counted_unless_it_failed():
    def tokens(rounds):
        body = json.dumps({"messages": [ASK, *(item for round_ in rounds for item in round_)]})
        return Request(WIRES["messages"], body.encode()).prompt.tokens

    assert tokens(compacted("messages")) == pytest.approx(tokens(compacted("messages")[9:]), abs=10)
    assert tokens(compacted("messages", summary=None)) > 1.7 * tokens(compacted("messages"))
