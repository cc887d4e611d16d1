"""The library against the scripted provider, beside the proxy."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import anthropic
import openai
import pytest

from archive.pointer import pointer_to
from gateway.demo.answers import Say
from gateway.errors import InputError
from gateway.ledger.rows import all_rows
from gateway.library import Gateway, wrap
from gateway.storage.databases import in_files
from tests.support.rig import PATHS, Agent, Rig, call, file_text, hello

SETTINGS = {"budget": 16_000, "keep_rounds": 3}
FIRST = pointer_to(file_text(1))
RECALL = Say("Let me look.", [call("recall_context", "call_r", id=FIRST)])


@pytest.fixture
def gateway():
    with Gateway(in_memory=True, **SETTINGS) as gateway:
        yield gateway


def sdk_client(rig, wire, is_async=False):
    sdk, name, path = (anthropic, "Anthropic", "") if wire == "messages" else (openai, "OpenAI", "/v1")
    http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(trust_env=False)
    kind = getattr(sdk, f"Async{name}" if is_async else name)
    return kind(base_url=rig.upstream + path, api_key="client-key", max_retries=0, http_client=http)


class WrappedAgent(Agent):
    def __init__(self, rig, wire, stream, gateway):
        super().__init__(rig, wire, stream)
        self.client = gateway.wrap(sdk_client(rig, wire))

    def _client(self, *_):
        return self.client


def converse(agent):
    """A fold, a recall, and a request that carries both."""
    agent.read_files(8, thinking="Next one.")
    agent.rig.say(RECALL, Say("It is 1007."))
    got = agent.ask()
    agent.user("Thanks.").ask()
    return got, [asked.body for asked in agent.rig.provider.requests]


def test_a_wrapped_client_sends_what_the_proxy_sends(rig, gateway, wire, stream):
    through_proxy = converse(rig.start(**SETTINGS).agent(wire, stream))
    with closing(Rig(None)) as other:
        assert converse(WrappedAgent(other, wire, stream, gateway)) == through_proxy
        assert file_text(1) in other.last.text
    report = gateway.report()["intervene"]
    assert (report["requests"], report["recalls"], report["errors"]) == (10, 1, 0)
    assert report["folds"] > 0
    assert gateway.recall(FIRST) == file_text(1)


def folded_request(rig, wire):
    """The request of a client that has read eight files."""
    rig.start(mode="observe").agent(wire).read_files(8).ask()
    return rig.last.body


def create(client, wire):
    return {"chat": lambda: client.chat.completions, "messages": lambda: client.messages}.get(
        wire, lambda: client.responses
    )().create


async def test_an_async_client_folds_and_recalls(rig, gateway, wire, stream):
    request = await asyncio.to_thread(folded_request, rig, wire)
    rig.say(RECALL, Say("Found."))
    async with gateway.wrap(sdk_client(rig, wire, is_async=True)) as client:
        reply = await create(client, wire)(**request, stream=stream)
        got = repr([event async for event in reply] if stream else reply)
    assert "Found" in got
    assert "call_r" not in got
    assert rig.last.results[-1].text == file_text(1)
    assert gateway.report()["intervene"]["recalls"] == 1


def sender(rig, wire):
    return lambda request: rig.http.post(rig.upstream + PATHS[wire], json=request).raise_for_status().json()


def test_a_loop_over_dicts_sends_what_the_proxy_sends(rig, gateway, wire):
    request, sent = folded_request(rig, wire), rig.provider.requests
    rig.start(mode="intervene", **SETTINGS).say(RECALL, Say("Found."))
    rig.post(wire, request)
    rig.provider._answered -= 2  # The same reply ids again.
    rig.say(RECALL, Say("Found."))
    reply = gateway.complete(request, sender(rig, wire), wire)
    assert [asked.body for asked in sent[-2:]] == [asked.body for asked in sent[-4:-2]]
    assert "Found." in str(reply)
    assert "call_r" not in str(reply)


def test_a_loop_over_dicts_cures_an_overflow_and_raises_what_it_cannot_cure(rig):
    request = folded_request(rig, "chat")
    with Gateway(in_memory=True) as gateway:
        rig.provider.window = 12_000
        assert gateway.complete(request, sender(rig, "chat"))["choices"][0]["message"]["content"] == "Done."
        rig.provider.window = 5
        with pytest.raises(Exception, match="400"):
            gateway.complete(hello("chat"), sender(rig, "chat"))
        with pytest.raises(ZeroDivisionError):
            gateway.complete(hello("chat"), lambda request: 1 / 0)
        assert gateway.report()["intervene"]["errors"] == 2


@pytest.mark.parametrize("written", [json.dumps, dict, lambda body: json.dumps(body).encode()])
def test_an_errors_body_is_taken_as_text_bytes_or_a_dict(rig, written):
    with Gateway(in_memory=True) as gateway:
        turn = gateway.begin(folded_request(rig, "chat"))
        refused = turn.request
        turn.take_error(400, written({"error": {"message": "prompt is too long: 20000 tokens > 12000 maximum"}}))
        assert len(json.dumps(turn.request)) < len(json.dumps(refused))
        assert turn.request is not None


def test_a_loop_over_dicts_cures_an_error_under_http_200_and_returns_one_that_stands(rig, wire):
    too_long = {"error": {"message": "prompt is too long: 20000 tokens > 12000 maximum"}}
    busy = {"error": {"message": "Overloaded", "code": 529}}
    with Gateway(in_memory=True) as gateway:
        turn = gateway.begin(folded_request(rig, wire), wire)
        refused = turn.request
        turn.take(too_long)
        assert len(json.dumps(turn.request)) < len(json.dumps(refused))
        turn.take(sender(rig, wire)(turn.request))
        assert "Done." in str(turn.reply)
        assert gateway.complete(hello(wire), lambda request: busy, wire) == busy
        assert gateway.report()["intervene"]["errors"] == 1


def test_an_error_with_another_kind_of_response_is_the_callers_own(gateway):
    class CloudError(Exception):
        response = "Throttled"

    def send(request):
        raise CloudError

    with pytest.raises(CloudError):
        gateway.complete(hello("chat"), send)


@pytest.mark.parametrize(
    ("request_", "format_name", "message"),
    [(hello("chat", stream=True), "chat", "whole replies"), ({}, "chat", "not a chat request"), ({}, "x", "one of")],
)
def test_a_request_that_cannot_be_taken_says_why(gateway, request_, format_name, message):
    with pytest.raises(InputError, match=message):
        gateway.begin(request_, format_name)


def test_errors_and_other_routes_are_the_sdks_own(rig, gateway):
    client = gateway.wrap(sdk_client(rig, "chat"))
    assert [model.id for model in client.models.list()] == ["scripted"]
    rig.provider.window = 1
    with pytest.raises(openai.BadRequestError, match="too long"):
        client.chat.completions.create(**hello("chat"))
    rig.close()
    with pytest.raises(openai.APIConnectionError):
        client.chat.completions.create(**hello("chat"))
    assert gateway.report()["intervene"]["errors"] == 2


def test_a_stream_that_is_left_early_is_booked_in_the_home(rig, home):
    async def trickle(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        event = b'data: {"choices": [{"index": 0, "delta": {"content": "Hi"}}]}\n\n'
        await send({"type": "http.response.body", "body": event, "more_body": True})
        await receive()

    rig.say(lambda asked: trickle)
    with Gateway(home) as gateway:
        client = gateway.wrap(sdk_client(rig, "chat"))
        with client.chat.completions.create(**hello("chat", stream=True)) as events:
            assert next(iter(events)).choices[0].delta.content == "Hi"
    assert [row.status for row in all_rows(in_files(home).ledger)] == ["cancelled"]


def test_only_an_sdk_client_can_be_wrapped_and_only_once(rig, gateway):
    with pytest.raises(TypeError, match="openai or anthropic"):
        gateway.wrap(SimpleNamespace())
    with pytest.raises(TypeError, match="already"):
        gateway.wrap(wrap(sdk_client(rig, "chat")))


def test_the_library_loads_no_server_and_memory_writes_no_file(home):
    code = (
        "import sys, gateway.library as library; library.Gateway(in_memory=True).report();"
        "print({'fastapi', 'uvicorn', 'starlette', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
    assert not home.exists()
