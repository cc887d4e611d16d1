"""However an upstream says that a prompt is too long, the client gets its answer."""

import json

import pytest
from starlette.responses import JSONResponse, Response

from gateway.demo.answers import BODIES, Say, failed_frames, frames
from gateway.demo.rules import Dialect
from gateway.upstream.refusals import Overflow, read_overflow
from tests.support.rig import call, file_text

NONSENSE = Dialect(overflow="Request refused (code 7).")
WORDINGS = {
    "The input (22000 tokens) is longer than the model's context length (16384 tokens).": (16_384, 22_000),
    "Input length (22000 tokens) exceeds the maximum allowed length (16384 tokens).": (16_384, 22_000),
    "This model's maximum prompt length is 16384 but the request contains 22000 tokens.": (16_384, 22_000),
    "prompt token count of 22000 exceeds the limit of 16384": (16_384, 22_000),
    "Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 289,650 tokens.": (
        272_000,
        289_650,
    ),
    "input length and `max_tokens` exceed context limit: 198000 + 21333 > 200000": (200_000, 198_000),
    "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context": (32_768, 40_000),
    "Current length is 9000 while limit is 8192": (8_192, 9_000),
    "Range of input length should be [1, 30720]": (30_720, None),
    "Your request exceeded model token limit: 262144": (262_144, None),
    "Input is too long for requested model.": (None, None),
    "invalid params, context window exceeds limit (2013)": (None, None),
    "Total tokens of image and text exceed max message tokens": (None, None),
    "Prompt exceeds max length": (None, None),
    "prompt too long; exceeded max context length by 1200 tokens": (None, None),
    "Context size has been exceeded.": (None, None),
}


@pytest.mark.parametrize("message", WORDINGS)
def test_each_providers_wording_gives_the_numbers_that_it_states(message):
    assert read_overflow(json.dumps({"error": {"message": message}})) == Overflow(*WORDINGS[message])


@pytest.mark.parametrize(
    "error",
    [
        "ThrottlingException: Too many tokens, please wait before trying again.",
        "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000, reduce the length of the messages",
        "The number of images exceeds the limit of 100",
        '{"detail":[{"msg":"Field required","input":{"content":"prompt is too long: 300 tokens > 200 maximum"}}]}',
    ],
)
def test_a_rate_limit_or_a_quotation_is_no_overflow(error):
    assert read_overflow(error) is None


def long_task(rig, wire, stream=False, **flags):
    """About 22,000 tokens that have never been folded, for a model whose window is not listed."""
    rig.provider.lists_window = False
    agent = rig.start(mode="observe").agent(wire, stream).read_files(8)
    rig.start(mode="intervene", min_fold_tokens=1_000_000, **flags)
    rig.provider.requests.clear()
    return agent


def sizes(rig):
    return [asked.usage.input for asked in rig.provider.requests]


def test_an_overflow_under_200_is_recovered_and_teaches_the_window(rig, wire, stream):
    agent = long_task(rig, wire, stream)
    rig.provider.window, rig.provider.dialect = 16_000, Dialect(refuses_under_200=True)
    assert agent.ask().text == "Done."
    assert [round_.http_status for round_ in agent.row.detail.rounds] == [400, 200]
    assert agent.row.status == "ok"
    if stream and wire != "chat":
        assert sum(event.type in ("message_start", "response.created") for event in agent.events) == 1
    agent.user("More.").read_files(6)
    assert len(rig.provider.rejections) == 1
    assert agent.row.window_tokens == 16_000


def test_an_overflow_under_200_is_recovered_where_no_reply_is_checked(rig, wire, stream):
    rig.provider.lists_window = False
    agent = rig.start(check=False).agent(wire, stream, tools=()).user("Hello")
    for number in range(8):
        agent.step(Say(file_text(number)))
        agent.user("Another.")
    rig.provider.window, rig.provider.dialect = 16_000, Dialect(refuses_under_200=True)
    assert agent.ask().text == "Done."
    assert agent.row.decision == "select"


@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
def test_an_overflow_under_200_that_cannot_be_cured_reaches_the_client_as_it_came(rig, wire, stream):
    rig.provider.window, rig.provider.dialect = 10, Dialect(refuses_under_200=True)
    history = {"input" if wire == "responses" else "messages": [{"role": "user", "content": file_text(1)}]}
    body = {"model": "scripted", "stream": stream} | history
    direct = rig.start().post(wire, body, headers={"x-gateway-mode": "observe"})
    relayed = rig.post(wire, body)
    assert (relayed.status_code, relayed.content) == (200, direct.content)
    assert rig.row(relayed.headers["x-gateway-request-id"]).status == "upstream_error"


def test_an_empty_reply_that_stops_for_its_window_is_an_overflow(rig, stream):
    def full(asked):
        answer = asked.answer(Say())
        written = b"".join(frames("chat", answer, {})) if stream else json.dumps(BODIES["chat"](answer)).encode()
        return Response(written.replace(b'"stop"', b'"model_context_window_exceeded"'))

    agent = long_task(rig, "chat", stream)
    rig.say(full)
    assert agent.ask().text == "Done."
    assert sizes(rig)[1] < sizes(rig)[0]


def failing_after(events, say, message):
    def fail(asked):
        written = failed_frames(asked.wire.name, asked.answer(say, "failed"), {"message": message}, events)
        return Response(b"".join(written), media_type="text/event-stream")

    return fail


def test_an_overflow_after_the_first_words_is_not_sent_again(rig, wire):
    agent = long_task(rig, wire, stream=True)
    rig.say(failing_after(5, Say("Some words that flow."), "Context size has been exceeded."))
    with pytest.raises(Exception):  # noqa: B017
        agent.ask()
    assert len(rig.provider.requests) == 1
    assert agent.row.status == "upstream_error"


@pytest.mark.parametrize("events", [1, 3, 6, 15])
@pytest.mark.parametrize("say", [Say("Let me look at it now with care."), Say(thinking="Hm. " * 12)])
def test_a_call_that_the_server_could_not_parse_is_asked_for_again_wherever_the_stream_fails(rig, wire, say, events):
    agent = rig.start().agent(wire, stream=True).user("Read a.")
    say = Say(say.text, [call("read", "call_bad", path="a long enough path")], say.thinking)
    good = Say(calls=[call("read", "call_good", path="a")])
    rig.say(failing_after(events, say, "error parsing tool call: raw='{'"), good)
    got = agent.ask()
    assert [name for name, _, _ in got.calls] == ["call_good"]
    assert say.text.startswith(got.text)
    assert agent.row.repairs == 1


def test_an_unknown_refusal_of_a_long_prompt_gets_a_shorter_one_and_never_a_longer(rig, wire):
    agent = long_task(rig, wire)
    rig.start(budget=19_000)
    rig.provider.window, rig.provider.dialect = 9_000, NONSENSE
    assert agent.ask().text == "Done."
    assert len(sizes(rig)) > 1
    assert sizes(rig) == sorted(sizes(rig), reverse=True)
    assert agent.user("Thanks.").ask().text == "Done."
    assert len(agent.row.detail.rounds) == 1


def test_a_window_is_guessed_once_a_shorter_prompt_has_cured_two_refusals(rig):
    rig.provider.lists_window, rig.provider.window, rig.provider.dialect = False, 20_000, NONSENSE
    agent = rig.start(min_fold_tokens=1_000_000).agent("chat").read_files(30)
    assert len(rig.provider.rejections) <= 4
    assert 20_000 <= agent.row.window_tokens < 24_000


def test_a_refusal_that_a_shorter_prompt_does_not_cure_leaves_nothing_behind(rig, wire):
    agent = long_task(rig, wire)
    script = rig.provider.script
    rig.provider.script = lambda asked: JSONResponse({"error": {"message": "top_k is unknown"}}, 400)
    with pytest.raises(Exception, match="top_k"):
        agent.ask()
    rig.provider.script = script
    agent.ask()
    assert not rig.last.pointers
    assert agent.row.window_tokens is None


def long_chat(rig, **options):
    rig.provider.lists_window = False
    agent = rig.start().agent("chat", **options).user("Hello")
    for number in range(8):
        agent.history += [{"role": "assistant", "content": file_text(number)}, {"role": "user", "content": "More."}]
    return agent


def test_a_chat_is_cut_only_for_the_request_that_was_refused(rig):
    agent = long_chat(rig, tools=())
    rig.provider.window, rig.provider.dialect = 16_000, NONSENSE
    assert agent.ask().text == "Done."
    assert agent.row.decision == "select"
    rig.provider.window = 100_000
    agent.user("Again.").ask()
    assert all(file_text(number) in rig.last.text for number in range(8))


def test_a_chat_keeps_its_text_where_the_recall_tool_was_what_got_it_refused(rig):
    agent = long_chat(rig)
    refusal = JSONResponse({"error": {"message": "Request refused."}}, 400)
    rig.provider.script = lambda asked: refusal if "recall_context" in asked.tools else Say("Done.")
    assert agent.ask().text == "Done."
    assert all(file_text(number) in rig.last.text for number in range(8))


@pytest.mark.parametrize("message", ["Rate limit: 6000 tokens per minute", "Blocked by the content policy."])
def test_no_shorter_prompt_is_tried_for_another_stated_cause(rig, message):
    agent = long_chat(rig, tools=())
    with pytest.raises(Exception, match=message):
        agent.step(JSONResponse({"error": {"message": message}}, 400))
    assert len(rig.provider.requests) == 1


def test_an_input_limit_below_the_window_is_kept_to(rig):
    rig.provider.lists_window, rig.provider.window = False, 15_000
    profiles = {"scripted": {"window": 100_000, "input_limit": 15_000}}
    rig.start(min_fold_tokens=1_000_000, profiles=profiles).agent("chat").read_files(12)
    assert rig.last.pointers
    assert not rig.provider.rejections
