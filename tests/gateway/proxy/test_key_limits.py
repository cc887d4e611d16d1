"""A key's monthly cap, rate and expiry, through real gateways and the official SDKs."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anthropic
import openai
import pytest
from starlette.responses import JSONResponse

from archive.sql import StorageError
from gateway.demo.answers import Say
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.storage.databases import databases_of
from gateway.storage.key_usage import spent_this_month
from gateway.storage.keys import KeyLimits, change_limits, create_key
from tests.support.rig import PATHS, eventually, hello

# Whatever its size, a request to this model costs exactly one dollar.
DOLLAR = {"profiles": {"scripted": {"input_price": 1_000}}}
USAGE = {"prompt_tokens": 1_000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 0}}
REPLY = {"choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}], "usage": USAGE}


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    monkeypatch.setattr("gateway.storage.keys.REFRESH_S", 0.05)


def key_for(rig, name="alice", **limits):
    return {"x-gateway-key": create_key(databases_of(rig.home).keys, name, KeyLimits(**limits))}


def spent(rig):
    return spent_this_month(databases_of(rig.home).keys, "alice")


def ask(rig, key, url=None):
    return rig.http.post((url or rig.url) + PATHS["chat"], json=hello("chat"), headers=key)


def charge_a_dollar_each(rig):
    rig.provider.script = lambda _: JSONResponse(REPLY)


@contextmanager
def two_gateways(rig):
    """They share nothing but the database, as workers and replicas do."""
    rig.start(**DOLLAR)
    with running(App(Services(rig.home, rig.flags))) as other:
        yield [rig.url, other]


@pytest.mark.parametrize("mode", ["observe", "intervene"])
def test_a_cap_holds_across_gateways_and_restarts_until_it_is_raised(database, rig, cli, mode):
    alice, bob = key_for(rig, monthly_usd=2.5), key_for(rig, "bob", monthly_usd=2.5)
    charge_a_dollar_each(rig)
    rig.flags["mode"] = mode
    with two_gateways(rig) as urls:
        for dollars in (1, 2, 3):
            assert ask(rig, alice, urls[dollars % 2]).status_code == 200
            eventually(lambda dollars=dollars: spent(rig).usd == pytest.approx(dollars))
        assert [ask(rig, alice, url).status_code for url in urls] == [402, 402]
    assert len(rig.provider.requests) == 3
    assert cli("ledger", "reset", "--apply").returncode == 0
    rig.start()
    assert "has spent $3.00 of its monthly cap of $2.50" in ask(rig, alice).json()["error"]["message"]
    assert (ask(rig, bob).status_code, rig.http.get(f"{rig.url}/v1/models", headers=alice).status_code) == (200, 200)
    assert cli("key", "set", "alice", "--monthly-usd", 10).returncode == 0
    eventually(lambda: ask(rig, alice).status_code == 200)


def test_a_cap_is_overshot_by_the_requests_that_were_running_and_no_more(database, rig):
    alice, all_in = key_for(rig, monthly_usd=0.5), threading.Event()

    async def answer_when_all_are_in(scope, receive, send):
        await asyncio.to_thread(all_in.wait, 20)
        await JSONResponse(REPLY)(scope, receive, send)

    rig.provider.script = lambda _: answer_when_all_are_in
    with two_gateways(rig) as urls, ThreadPoolExecutor(4) as threads:
        running_together = threads.map(lambda url: ask(rig, alice, url).status_code, urls * 2)
        eventually(lambda: len(rig.provider.requests) == 4)
        all_in.set()
        assert list(running_together) == [200] * 4
        eventually(lambda: spent(rig).usd > 0.5)
        assert set(threads.map(lambda url: ask(rig, alice, url).status_code, urls * 10)) == {402}
    eventually(lambda: spent(rig).usd == pytest.approx(4))


def test_a_new_month_starts_from_nothing(rig, monkeypatch):
    alice = key_for(rig, monthly_usd=1)
    charge_a_dollar_each(rig.start(**DOLLAR))
    eventually(lambda: ask(rig, alice).status_code == 402)
    monkeypatch.setattr("gateway.storage.key_usage.this_month", lambda: "2999-01")
    assert ask(rig, alice).status_code == 200


def test_spending_before_a_cap_was_set_counts(rig):
    alice = key_for(rig)
    charge_a_dollar_each(rig.start(**DOLLAR))
    assert ask(rig, alice).status_code == 200
    change_limits(databases_of(rig.home).keys, "alice", {"monthly_usd": 1})
    rig.start()
    assert ask(rig, alice).status_code == 402


def test_the_sdks_show_a_reached_cap_and_do_not_retry_it(rig, wire):
    alice = key_for(rig, monthly_usd=0)
    rig.start()
    options = {"api_key": "client-key", "default_headers": alice, "max_retries": 2}
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError), match="monthly cap") as refused:
        if wire == "messages":
            anthropic.Anthropic(base_url=rig.url, **options).messages.create(max_tokens=9, **hello(wire, stream=True))
        else:
            client = openai.OpenAI(base_url=f"{rig.url}/v1", **options)
            (client.responses if wire == "responses" else client.chat.completions).create(**hello(wire))
    assert refused.value.status_code == 402
    assert wire != "messages" or refused.value.body["error"]["type"] == "billing_error"
    rig.start()
    assert [(row.status, row.caller) for row in rig.rows()] == [("refused", "alice")]


def test_traffic_without_a_price_is_not_free_under_a_cap(rig, cli):
    alice, bob = key_for(rig, monthly_usd=100), key_for(rig, "bob")
    charge_a_dollar_each(rig.start())
    assert ask(rig, alice).status_code == 200
    eventually(lambda: spent(rig).assumed_usd == spent(rig).usd == pytest.approx(0.005))
    compaction = json.dumps(hello("responses")).ljust(40_000)
    assert rig.http.post(f"{rig.url}/v1/responses/compact", content=compaction, headers=alice).status_code == 200
    assert rig.http.post(f"{rig.url}/v1/messages/count_tokens", json=hello("messages"), headers=alice).is_success
    for path in ("/v1/embeddings", "/v1//chat/completions"):
        refused = rig.http.post(rig.url + path, json=hello("chat"), headers=alice)
        assert (refused.status_code, refused.json()["error"]["code"]) == (403, "route_not_metered")
    assert rig.http.post(f"{rig.url}/v1/embeddings", json={}, headers=bob).status_code == 404  # From the provider.
    rig.start()
    assert spent(rig).assumed_usd == pytest.approx(0.005 + 0.05)
    assert "of it at an assumed price" in cli("key", "list").stdout


def test_a_model_that_is_priced_at_nothing_is_free(rig):
    alice = key_for(rig, monthly_usd=0.001)
    charge_a_dollar_each(rig.start(profiles={"scripted": {"input_price": 0}}))
    assert ask(rig, alice).status_code == 200
    rig.start()
    assert spent(rig).usd == 0


def test_gateways_admit_exactly_the_rate_between_them(database, rig, monkeypatch):
    alice, bob = key_for(rig, rpm=5), key_for(rig, "bob", rpm=5)
    with two_gateways(rig) as urls, ThreadPoolExecutor(8) as threads:
        statuses = sorted(threads.map(lambda url: ask(rig, alice, url).status_code, urls * 10))
        assert statuses == [200] * 5 + [429] * 15
        refused = rig.post("messages", hello("messages"), headers=alice)
        assert refused.json()["error"]["type"] == "rate_limit_error"
        assert 1 <= int(refused.headers["retry-after"]) <= 60
        assert ask(rig, bob).status_code == 200
        change_limits(databases_of(rig.home).keys, "alice", {"rpm": 6})
        eventually(lambda: ask(rig, alice).status_code == 200)
        assert ask(rig, alice).status_code == 429


def test_an_sdk_waits_out_the_rate_by_itself(rig, monkeypatch):
    monkeypatch.setattr("gateway.storage.key_usage.RATE_WINDOW_S", 1)
    alice = key_for(rig, rpm=1)
    rig.start().say(Say("One."), Say("Two."))
    client = openai.OpenAI(base_url=f"{rig.url}/v1", api_key="client-key", default_headers=alice, max_retries=1)
    replies = [client.chat.completions.create(**hello("chat")).choices[0].message.content for _ in range(2)]
    assert replies == ["One.", "Two."]


def test_an_expired_key_is_told_so_and_works_again_when_it_is_extended(rig, cli):
    alice = key_for(rig, expires=time.time() - 1)
    refused = ask(rig.start(), alice)
    assert (refused.status_code, refused.json()["error"]["code"]) == (401, "expired_access_key")
    assert rig.http.get(f"{rig.url}/metrics", headers=alice).status_code == 401
    assert cli("key", "set", "alice", "--expires", "30d").returncode == 0
    eventually(lambda: ask(rig, alice).status_code == 200)


def test_without_its_database_a_gateway_holds_limits_alone_and_stores_the_spending_later(rig, monkeypatch):
    alice, bob = key_for(rig, monthly_usd=1), key_for(rig, "bob", rpm=1)
    charge_a_dollar_each(rig.start(**DOLLAR))

    def fail(*_):
        raise StorageError("away")

    with monkeypatch.context() as outage:
        outage.setattr(rig.services.databases.keys, "query", fail)
        outage.setattr(rig.services.databases.keys, "write", fail)
        assert [ask(rig, key).status_code for key in (alice, bob, bob)] == [200, 200, 429]
        eventually(lambda: rig.services.limiter.spending.problem)
        assert ask(rig, alice).status_code == 402
    eventually(lambda: spent(rig).usd == pytest.approx(1))


def test_a_key_without_limits_waits_for_no_database(rig, monkeypatch):
    alice, asked_by = key_for(rig, expires=time.time() + 3_600), set()
    rig.start()
    for method in ("query", "write"):
        original = getattr(rig.services.databases.keys, method)

        def noted(*arguments, original=original):
            asked_by.add(threading.current_thread().name)
            return original(*arguments)

        monkeypatch.setattr(rig.services.databases.keys, method, noted)
    assert ask(rig, alice).status_code == 200
    assert asked_by <= {"keys", "spending"}  # The two threads that work in the background.
