"""No conversation outgrows its window."""

import asyncio
import json
from dataclasses import replace
from functools import partial

import pytest
from starlette.responses import JSONResponse

from archive.pointer import pointer_to
from gateway.demo.answers import BODIES, Say
from gateway.runtime.server import running
from gateway.settings import UpstreamSettings
from gateway.upstream.client import Upstream
from gateway.upstream.discovery import discover
from gateway.upstream.refusals import Overflow, read_overflow
from tests.support.rig import call, file_text

LLAMA = {
    "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]},
    "/props": {"default_generation_settings": {"n_ctx": 8192}},
}
VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 8192}]}}
STUDIO = {
    "/api/v1/models": {"models": [{"key": "m", "loaded_instances": [{"id": "m", "config": {"context_length": 8192}}]}]}
}
OLLAMA = {"/api/ps": {"models": []}, "/api/generate": {"done": True}}


@pytest.mark.parametrize(
    ("server", "routes"), [("llama.cpp", LLAMA), ("vllm", VLLM), ("lm-studio", STUDIO), ("ollama", OLLAMA)]
)
async def test_each_local_server_tells_its_window(server, routes):
    routes = dict(routes)

    async def app(scope, receive, send):
        if scope["type"] == "http":
            if scope["path"] == "/api/generate":
                routes["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 8192}]}
            await JSONResponse(routes.get(scope["path"]), 200 if scope["path"] in routes else 404)(scope, receive, send)

    with running(app) as url:
        upstream = Upstream("", UpstreamSettings(url=f"{url}/v1"))
        found = await asyncio.wait_for(discover(partial(upstream.ask, []), "m", True, may_load=True), 20)
        await upstream.aclose()
    assert (found.server, found.window) == (server, 8192)


def test_an_absurd_listed_window_is_unknown_and_costs_no_ledger_row(rig):
    rig.provider.window = 10**22
    assert rig.start().agent("chat").read_files(2).row.window_tokens is None


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("prompt is too long: 215000 tokens \\u003e 200000 maximum", Overflow(200_000, 215_000)),
        (
            "maximum context length is 8192 tokens. However, you requested 9100 tokens (9000 in the messages, 100 in",
            Overflow(8_192, 9_000),
        ),
        ('{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":8192}', Overflow(8_192, 9_000)),
        (
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            Overflow(1_048_576, 1_200_000),
        ),
        ("Your input exceeds the context window of this model.", Overflow(None, None)),
        ("temperature must be at most 2", None),
    ],
)
def test_overflow_errors_are_read(error, expected):
    assert read_overflow(error) == expected


def test_a_conversation_goes_on_without_end_in_a_small_window(rig, cli):
    rig.provider.window = 6_000
    agent = rig.start().agent("chat").read_files(250, lines=25)
    assert not rig.provider.rejections
    assert sum(row.decision == "fold" for row in rig.rows(250)) < 250 / 3
    assert "Read the files, one by one." in rig.last.text
    assert pointer_to(file_text(1, 25)) in cli("recall", rig.last.pointers[0]).stdout
    rig.say(Say(calls=[call("recall_context", query="file 1 holds value 1007")]), Say("Found."))
    agent.ask()
    assert "the value 1007" in rig.last.results[-1].text


def test_the_window_is_learned_from_an_overflow(rig, wire, stream):
    rig.provider.window, rig.provider.lists_window = 14_000, False
    rig.start().agent(wire, stream).read_files(14)
    assert len(rig.provider.rejections) == 1
    assert rig.rows(14)[-1].window_tokens == 14_000


def test_an_overflow_that_cannot_be_cured_reaches_the_client_in_its_own_words(rig):
    rig.provider.window = 2_000
    with pytest.raises(Exception, match="prompt is too long"):
        rig.start().agent("messages").user(file_text(1, 300)).ask()


def test_a_compaction_request_is_made_to_fit(rig):
    rig.provider.window = 16_000
    agent = rig.start().agent("messages").read_files(20)
    agent.tools = ()
    assert agent.user("Summarise all of this.").ask().text == "Done."
    assert not rig.provider.rejections


@pytest.mark.parametrize("settings", [{"window": 8_000}, {"sandbox": True, "sandbox_read": "20KB"}])
def test_a_huge_result_is_shown_as_head_and_tail_and_can_be_paged(rig, wire, settings):
    text = file_text(1, 2_000)
    agent = rig.start(**settings).agent(wire).read_files(1, lines=2_000)
    rig.say(Say(calls=[call("recall_context", id=pointer_to(text), start_line=1_000)]), Say("Seen."))
    agent.ask()
    shown, page = (result.text.split("\n") for result in rig.last.results)
    (gap,) = [at for at, line in enumerate(shown) if pointer_to(text) in line]
    lines, last_hidden = text.split("\n"), 2_000 - (len(shown) - gap - 1)
    assert (shown[:gap], shown[gap + 1 :]) == (lines[:gap], lines[last_hidden:])
    assert f"lines {gap + 1}-{last_hidden} " in shown[gap]
    assert page[1:4] == lines[999:1002]
    assert rig.last.usage.input < 8_000


def test_silent_truncation_is_noticed_and_earns_nothing(rig):
    def truncating(asked):
        return JSONResponse(
            BODIES["chat"](
                replace(asked, usage=replace(asked.usage, input=2_000, cache_read=0, cache_write=0)).answer(Say("Hm."))
            )
        )

    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat").read_files(8)
    agent.step(truncating)
    row = agent.row
    assert "cut the prompt" in row.detail.warnings[0]
    assert row.bill_with == row.bill_without
    agent.user("More.").ask()
    assert agent.row.detail.features["token_ratio"] > 0.9


def test_an_agent_without_function_calling_folds_and_recalls_in_text(rig, wire, stream):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire, stream, tools=()).user("Fix the bug.")
    for number in range(1, 9):
        agent.step(Say(f"THOUGHT: look.\n\n```bash\ncat file{number}\n```"))
        agent.user(
            "Please keep the API as it is." if number == 2 else f"<returncode>0</returncode>\n{file_text(number)}"
        )
    rig.say(lambda asked: Say(f"I need more.\nRECALL: {asked.pointers[0]}"), Say("THOUGHT: done."))
    got = agent.ask()
    assert got.text.split() == ["I", "need", "more.", "THOUGHT:", "done."]
    assert rig.last.tools == []
    assert file_text(1) in rig.last.messages[-1].text
    assert "Please keep the API as it is." in rig.last.text


@pytest.fixture
def chat(rig, wire, stream):
    agent = rig.start().agent(wire, stream, tools=(), headers={"X-Gateway-Budget": "1500"})
    facts = {7: "My locker code is 4471."}
    for number in range(200):
        agent.user(facts.get(number, f"The animal{number} lives in town{number}, near the trains."))
        agent.history.append({"role": "assistant", "content": f"Quite so, remark {number} is noted with thanks."})
    return agent.user("What is my locker code?")


def test_a_chat_is_selected_for_its_question_and_expanded_on_request(rig, chat):
    rig.say(Say("RECALL: animal90"), Say("4471, and town90."))
    assert chat.ask().text == "4471, and town90."
    first, second = rig.provider.requests
    assert ("4471" in first.text, "town90" in first.text, "town90" in second.text) == (True, False, True)
    assert max(first.usage.input, second.usage.input) <= 1_500
    assert chat.row.decision == "select"


def test_each_prompt_of_a_long_chat_extends_the_last_even_across_a_restart(rig, chat):
    chat.step(Say("4471."))
    chat.user("And where is animal30?").step(Say("In town30."))  # The first cut left no room.
    for number in (90, 150):
        before = rig.last
        chat.user(f"And animal{number}?").step(Say("There."))
        assert [part.text for part in rig.last.parts[: len(before.parts)]] == [part.text for part in before.parts]
        assert f"town{number}," in rig.last.text
        assert "extended the last prompt" in chat.row.detail.reasons[0]
        rig.start()


def test_a_selection_that_is_not_enough_falls_back_and_is_no_win(rig, chat):
    rig.say(*[Say(f"RECALL: trains {number}") for number in range(3)], Say("Now I know."))
    assert chat.ask().text == "Now I know."
    assert json.dumps(chat.history[:400])[1:-1] in json.dumps(rig.last.body)
    assert chat.row.decision == "fallback"
    assert chat.row.bill_with > chat.row.bill_without


def test_a_failed_contract_expands_the_selection(rig, chat):
    chat.headers["X-Gateway-Contract"] = '{"required_output_fields": [{"name": "ANIMAL90"}]}'
    rig.say(Say("I do not know."), Say("ANIMAL90: town90"))
    assert chat.ask().text == "ANIMAL90: town90"
    assert ["town90" in asked.text for asked in rig.provider.requests] == [False, True]


def test_mandatory_text_over_the_budget_is_sent_whole(rig):
    agent = rig.start().agent("chat", tools=(), headers={"X-Gateway-Budget": "300"}).user(file_text(1))
    agent.ask()
    assert file_text(1) in rig.last.text
    assert agent.row.decision == "refuse"


def test_a_question_about_a_paste_over_the_budget_gets_excerpts(rig, wire):
    agent = rig.start().agent(wire, tools=(), headers={"X-Gateway-Budget": "1200"})
    agent.user(f"{file_text(1)}\n\nWhich line holds 1077?").ask()
    assert agent.row.decision == "select"
    assert "the value 1077" in rig.last.text
    assert "Which line holds 1077?" in rig.last.text
    assert file_text(1) not in rig.last.text


def test_a_generous_output_limit_does_not_starve_a_prompt_that_fits(rig):
    rig.provider.window = 32_768
    agent = rig.start().agent("chat", system=file_text(0, 1_150), extra={"max_tokens": 32_000}).read_files(3, lines=30)
    agent.ask()
    assert [result.text for result in rig.last.results] == [file_text(number, 30) for number in (1, 2, 3)]


def test_a_server_that_counts_the_output_limit_gets_all_of_it_kept_free(rig):
    def vllm(asked):
        size = asked.usage.input
        words = f"maximum context length is 49152 tokens. However, you requested more ({size} in the messages, 32000"
        return JSONResponse({"message": words}, 400) if size + 32_000 > 49_152 else rig._next(asked)

    rig.provider.window, rig.provider.script = 49_152, vllm
    rig.start().agent("chat", extra={"max_tokens": 32_000}).read_files(20)
    assert len(rig.provider.requests) == 21


def test_an_overflow_without_numbers_teaches_only_what_then_works(rig):
    too_long = JSONResponse({"error": {"message": "Too long.", "code": "context_length_exceeded"}}, 400)
    rig.provider.lists_window = False
    agent = rig.start().agent("chat").user("Hello")
    with pytest.raises(Exception, match="Too long"):
        agent.fork().step(too_long)
    assert agent.read_files(8).row.window_tokens is None
    rig.say(too_long, Say("Fits."))
    assert agent.ask().text == "Fits."
    assert 10_000 < agent.user("More.").read_files(1).row.window_tokens < 21_000


def test_a_recall_that_overflows_is_answered_with_a_short_page(rig, wire, stream):
    rig.provider.lists_window = False
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire, stream).read_files(8)
    agent.fork().ask()
    rig.provider.window = rig.last.usage.input + 500
    rig.say(Say(calls=[call("recall_context", id=pointer_to(file_text(1)))]), Say("Enough."))
    assert agent.ask().text == "Enough."
    assert "line 0 of file 1" in rig.last.results[-1].text


def test_a_fallback_that_overflows_does_not_hide_the_real_error(rig):
    rig.provider.window = 20_000
    agent = rig.start().agent("chat").read_files(14)
    with pytest.raises(Exception, match="temperature"):
        agent.step(JSONResponse({"error": {"message": "temperature is out of range"}}, 400))


def test_a_conversation_that_was_left_alone_is_folded_again_when_it_must_be(rig):
    rig.provider.window = 20_000
    agent = rig.start().agent("chat").read_files(1)
    rig.say(JSONResponse({"error": {"message": "a passing fault"}}, 400), Say("Fine."))
    agent.ask()
    agent.user("Go on.").read_files(14)
    assert rig.last.pointers
    assert not rig.provider.rejections


def test_a_side_request_leaves_nothing_behind(rig):
    rig.provider.window = 20_000
    agent = rig.start().agent("responses").read_files(10)
    agent.fork().ask()
    before = rig.last.raw
    summary = agent.fork().user(file_text(99, 300))
    summary.tools = ()
    assert summary.ask().text == "Done."
    body = {"model": "scripted", "input": summary.history[:-1], "tools": json.loads(before)["tools"][:1]}
    assert rig.http.post(f"{rig.url}/v1/responses/compact", json=body).status_code == 200
    agent.ask()
    assert rig.last.raw == before


def test_a_chat_that_only_offers_a_tool_does_not_outgrow_its_window(rig):
    rig.provider.window = 8_000
    agent = rig.start().agent("chat")
    for number in range(25):
        agent.user(file_text(number, 30)).step(Say("Noted."))
    assert (agent.row.decision, rig.provider.rejections) == ("select", [])


def test_no_saving_is_claimed_for_prompts_that_could_not_have_been_sent(rig):
    rig.provider.window = 32_000
    row = rig.start().agent("chat").read_files(40).row
    assert row.made_to_fit
    assert (row.tokens_without, row.bill_without) == (row.tokens_with, row.bill_with)


def test_a_budget_that_cannot_be_met_costs_no_fresh_result(rig):
    agent = rig.start(budget=2_000).agent("chat", system=file_text(0, 200)).read_files(3, lines=30)
    agent.ask()
    assert [result.text for result in rig.last.results] == [file_text(number, 30) for number in (1, 2, 3)]
    assert "does not fit" in agent.row.detail.reasons[0]


def test_words_that_look_like_another_agents_output_stay_and_recall_outlasts_the_pattern(rig):
    words = "Observation: you keep editing the wrong file. " * 20
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat", tools=()).user("Hello.")
    for _ in range(4):
        agent.step(Say("Hello."))
        agent.user("Still there?")
    for number in range(1, 16):
        agent.step(Say(f"```bash\ncat file{number}\n```"))
        agent.user(words if number == 2 else f"<returncode>0</returncode>\n{file_text(number, 100)}")
    for _ in range(9):
        agent.step(Say("Only talk now."))
        agent.user("Go on.")
    rig.say(Say("RECALL: value 1007"), Say("Found."))
    assert agent.ask().text == "Found."
    assert words in rig.last.text
    assert file_text(1, 100) not in rig.provider.requests[-2].text
