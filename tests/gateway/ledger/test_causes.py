import json
import time

import pytest
from starlette.responses import JSONResponse

from cortex.model.conversation import Call
from cortex.spending.causes import Cause, Miss
from gateway.demo.answers import BODIES, Say
from tests.support.rig import FORMATS, READ, call, file_text

MODES = ("observe", "intervene")
MODEL = "claude-sonnet-4-6"
SEARCH = {"name": "mcp__wiki__search", "parameters": READ["parameters"] | {"description": file_text(1, 300)}}


def misses(rows):
    return [share.name for row in rows for share in row.detail.causes if share.cause is Cause.CACHE_MISS]


def assert_add_up(rows):
    for row in rows:
        assert all(share.bill > 0 for share in row.detail.causes)
        assert sum(share.bill for share in row.detail.causes) * row.usd_per_token == pytest.approx(row.cost)


def report(cli, *options):
    return json.loads(cli("report", "--json", *options).stdout)


def pause(rig, agent):
    time.sleep(1.1)
    rig.provider.forget_cache()


def change_model(rig, agent):
    agent.model = "claude-opus-4-6"
    rig.provider.forget_cache()


def change_tools(rig, agent):
    agent.tools = (READ, READ | {"name": "skim"})


def change_system(rig, agent):
    agent.system = "You are bold."


def change_history(rig, agent):
    agent.history[2]["content"][0]["content"] = "[cleared]"


def lose_cache(rig, agent):
    rig.provider.forget_cache()


def change_system_over_a_restart(rig, agent):
    rig.start()
    change_system(rig, agent)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("provoke", "reason"),
    [
        (pause, Miss.EXPIRED),
        (change_model, Miss.OTHER_MODEL),
        (change_tools, Miss.TOOLS_CHANGED),
        (change_system, Miss.SYSTEM_CHANGED),
        (change_system_over_a_restart, Miss.SYSTEM_CHANGED),
        (change_history, Miss.HISTORY_CHANGED),
        (lose_cache, Miss.UNEXPLAINED),
    ],
)
def test_each_kind_of_miss_is_named(rig, mode, provoke, reason):
    profiles = {MODEL: {"cache_lifetime": 1}} if reason is Miss.EXPIRED else {}
    agent = rig.start(mode=mode, fold=False, profiles=profiles).agent("messages", model=MODEL).read_files(4)
    provoke(rig, agent)
    agent.read_files(2)
    rows = rig.rows(6)
    assert misses(rows) == misses(rows[4:5]) == [reason]
    assert_add_up(rows)


@pytest.mark.parametrize("format_name", FORMATS)
def test_our_own_fold_and_hidden_rounds_are_laid_at_our_door(rig, cli, format_name):
    agent = rig.start(budget=12_000, keep_rounds=2).agent(format_name, model=MODEL).read_files(7)
    rig.say(lambda asked: Say("", [call("recall_context", "call_r", id=asked.pointers[0])]), Say("Done."))
    agent.ask()
    rows = rig.rows(8)
    folds = [row for row in rows if row.decision == "fold"]
    assert folds and misses(rows) == misses(folds) == [Miss.FOLD] * len(folds)
    assert {Cause.HIDDEN_ROUNDS, Cause.PACKETS} <= {share.cause for share in rows[-1].detail.causes}
    assert_add_up(rows)
    found = report(cli, "--by", "cause")
    assert sum(it["usd_spent"] for it in found["groups"]) == pytest.approx(found["usd_spent"])
    assert ("history", "read") in [(it["cause"], it["name"]) for it in found["groups"]]


def test_a_miss_is_worth_what_a_hit_would_have_saved(rig):
    agent = rig.start(mode="observe").agent("messages", model=MODEL).read_files(4)
    twin = agent.fork()
    agent.ask()
    rig.provider.forget_cache()
    twin.ask()
    [miss] = [share for share in twin.row.detail.causes if share.cause is Cause.CACHE_MISS]
    assert miss.bill == pytest.approx(twin.row.bill_without - agent.row.bill_without, rel=0.02)


def test_a_client_without_markers_is_told_to_set_one(rig, cli):
    def uncached(asked):
        usage = {"input_tokens": asked.usage.input, "output_tokens": 2, "cache_read_input_tokens": 0}
        return JSONResponse(BODIES["messages"](asked.answer(Say("Go on."))) | {"usage": usage})

    rig.start(mode="observe")
    history = []
    for number in range(7):
        rig.say(uncached)
        history.append({"role": "user", "content": file_text(number, 200)})
        rig.post("messages", {"model": MODEL, "max_tokens": 9, "messages": history})
        history.append({"role": "assistant", "content": "Go on."})
    assert misses(rig.rows(7)) == [Miss.NO_MARKERS] * 6
    found = report(cli)
    [advice] = [it for it in found["advice"] if "cache_control" in it["step"]]
    assert advice["usd"] == next(it["usd_spent"] for it in found["causes"] if it["name"] == "no_markers")


def test_an_mcp_server_is_called_unused_only_until_it_is_called(rig, cli):
    agent = rig.start(mode="observe").agent("messages", model=MODEL, tools=(READ, SEARCH)).read_files(20, lines=2)
    rig.rows(20)
    text = cli("report").stdout
    assert "Tool definitions: MCP server wiki" in text and "wiki went with 20 requests and were never called" in text
    agent.step(Say("", [call("mcp__wiki__search", "call_w", path="jam")]), "nothing")
    rig.rows(21)
    assert report(cli)["advice"] == []


def test_a_name_that_the_model_invents_is_not_kept(rig):
    agent = rig.start(mode="observe").agent("chat").user("Go")
    agent.step(Say("", [Call("call_x", "the_password_is_jam", "{}")]), file_text(1))
    agent.read_files(2)
    assert "(other)" in [share.name for share in agent.row.detail.causes]
    assert "password" not in repr(rig.rows(3))
