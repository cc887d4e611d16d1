import json

import genai_prices
import pytest
from genai_prices.data import providers
from starlette.responses import JSONResponse, Response

from cortex.model.prompt import Usage
from gateway.demo.answers import BODIES, Say
from gateway.settings import Settings
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.prices import Tariff, listed_prices
from gateway.wire import WIRES
from tests.support.rig import hello

OPUS, SONNET, SOL, GROK = "claude-opus-4-6", "claude-sonnet-4-6", "gpt-6.1-sol", "grok-4-0709"
CHAT = {"prompt_tokens": 1_000, "completion_tokens": 50}
PLAIN = {"input_tokens": 100_000, "output_tokens": 0, "cache_read_input_tokens": 0}
OWN = {"input_tokens": 1_000, "output_tokens": 100, "cache_read_input_tokens": 0}
FOR_12_HOURS = {
    "cached_tokens": 0,
    "cache_write_tokens": 10**5,
    "cache_write_tokens_details": {"ttl_12h_tokens": 10**5},
}
THINKING = {"completion_tokens_details": {"reasoning_tokens": 4_000}}


def beside(kind, **fields):
    side = {"type": kind, "input_tokens": 100_000, "output_tokens": 4_000} | fields
    return OWN | {"iterations": [side, {"type": "message"} | OWN]}


def after_declining(output_tokens):
    declined = {"type": "message", "model": OPUS, "input_tokens": 1_000, "output_tokens": output_tokens}
    return OWN | {"iterations": [declined, {"type": "fallback_message", "model": SONNET} | OWN]}


# The format, the model asked for, the reply's usage, its other fields, and the dollars by the provider's own rules.
CASES = {
    "reasoning beside": ("chat", GROK, CHAT | THINKING | {"total_tokens": 5_050}, {}, 0.06375),
    "reasoning beside, no total": ("chat", GROK, CHAT | THINKING, {}, 0.06375),
    "reasoning in the total alone": ("chat", GROK, CHAT | {"total_tokens": 5_050}, {}, 0.06375),
    "reasoning inside": ("chat", GROK, THINKING | {"prompt_tokens": 1_000, "completion_tokens": 4_050}, {}, 0.06375),
    "cached at the top": ("chat", "kimi-k2.5", CHAT | {"cached_tokens": 900}, {}, 0.0003),
    "stated": ("chat", "maker/unlisted", CHAT | {"cost": 0.5}, {}, 0.5),
    "stated, over the list": ("chat", GROK, CHAT | {"cost_in_usd_ticks": 10**9}, {}, 0.1),
    "stated, free": ("chat", GROK, CHAT | {"cost": 0}, {}, 0),
    "stated, impossible": ("chat", GROK, CHAT | {"cost": -3}, {}, 0.00375),
    "own key": (
        "chat",
        "x",
        CHAT | {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
        {},
        2.1,
    ),
    "alias": ("chat", "our-best", CHAT, {"model": GROK}, 0.00375),
    "priority": ("responses", SOL, PLAIN, {"service_tier": "priority"}, 0.4),
    "flex": ("responses", SOL, PLAIN, {"service_tier": "flex"}, 0.1),
    "unlisted tier": ("responses", SOL, PLAIN, {"service_tier": "scale"}, None),
    "12 hours": ("responses", SOL, PLAIN | {"input_tokens_details": FOR_12_HOURS}, {}, 0.5),
    "long prompt": ("responses", SOL, PLAIN | {"input_tokens": 300_000, "output_tokens": 1_000}, {}, 1.215),
    "fast": ("messages", "claude-opus-5-5", PLAIN | {"speed": "fast", "service_tier": "standard"}, {}, 0.8),
    "unlisted speed": ("messages", OPUS, PLAIN | {"speed": "fast"}, {}, None),
    "searches": ("messages", OPUS, PLAIN | {"server_tool_use": {"web_search_requests": 3}}, {}, 0.53),
    "advisor": ("messages", SONNET, beside("advisor_message", model=OPUS), {}, 0.6045),
    "unlisted advisor": ("messages", SONNET, beside("advisor_message", model="oracle"), {}, None),
    "compaction": ("messages", SONNET, beside("compaction"), {}, 0.3645),
    "fallback": ("messages", OPUS, after_declining(0), {"model": SONNET}, 0.0045),
    "fallback midway": ("messages", OPUS, after_declining(200), {"model": SONNET}, 0.0145),
}


def ask(rig, format_name, model, usage, fields):
    rig.say(lambda asked: JSONResponse(BODIES[format_name](asked.answer(Say("Done."))) | {"usage": usage} | fields))
    return rig.post(format_name, hello(format_name, model=model, max_tokens=99)).headers["x-gateway-request-id"]


@pytest.mark.parametrize("mode", ["observe", "intervene"])
def test_each_reply_costs_what_its_provider_charges_or_has_no_price(rig, mode):
    rig.start(mode=mode)
    ids = {name: ask(rig, *case[:-1]) for name, case in CASES.items()}
    rows = {name: rig.row(request_id) for name, request_id in ids.items()}
    expected = {name: case[-1] and pytest.approx(case[-1]) for name, case in CASES.items()}
    assert {name: row.cost for name, row in rows.items()} == expected
    for row in rows.values():
        assert row.cost_without == pytest.approx(row.cost)
        assert sum(share.bill for share in row.detail.causes) == pytest.approx(row.bill_with + row.output_bill)


def test_a_streams_tier_is_read(rig):
    head = {"id": "1", "model": SOL, "service_tier": "flex"}
    chunks = [head | {"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]}]
    chunks.append(head | {"choices": [], "usage": CHAT})
    frames = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    rig.start().say(lambda _: Response(frames, media_type="text/event-stream"))
    rig.post("chat", hello("chat", stream=True, model=SOL))
    assert rig.rows()[0].cost == pytest.approx(0.00125)


def test_a_users_own_price_rises_with_the_tier(rig):
    rig.start(profiles={SOL: {"input_price": 1}})
    assert rig.row(ask(rig, "responses", SOL, PLAIN, {"service_tier": "priority"})).cost == pytest.approx(0.2)


def test_a_lists_tier_reprices_a_long_prompt():
    prices = listed_prices({"prompt": "0.001", "overrides": [{"min_prompt_tokens": 100, "prompt": "0.005"}]})
    assert [prices.input_bill(Usage(tokens)) for tokens in (50, 200)] == [50, 1_000]


@pytest.mark.parametrize(
    "provider", [it for it in providers if it.id in ("anthropic", "openai", "x-ai", "deepseek")], ids=lambda it: it.id
)
@pytest.mark.parametrize("size", [10_000, 400_000])
def test_the_quick_sum_is_the_librarys_for_every_listed_model(provider, size):
    counts = genai_prices.Usage(input_tokens=size, cache_read_tokens=6_000, cache_write_tokens=3_000, output_tokens=500)
    ours, theirs = {}, {}
    for name in (model.id for model in provider.models):
        usd = Tariff(ModelFacts(name).context(Settings()), name).charge(Usage(size, 6_000, 3_000, 500)).usd
        if usd is not None and genai_prices.calc_price(counts, name).model_price.output_mtok:
            ours[name], theirs[name] = usd, float(genai_prices.calc_price(counts, name).total_price)
    assert ours and ours == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("format_name", "provider", "flavor", "usage"),
    [
        (
            "chat",
            "x-ai",
            "chat",
            CHAT | THINKING | {"total_tokens": 5_050, "prompt_tokens_details": {"cached_tokens": 7}},
        ),
        ("responses", "openai", "responses", PLAIN | {"input_tokens_details": FOR_12_HOURS}),
        ("messages", "anthropic", "default", OWN | {"cache_read_input_tokens": 7, "cache_creation_input_tokens": 9}),
    ],
)
def test_counts_are_read_as_the_library_reads_them(format_name, provider, flavor, usage):
    ours = WIRES[format_name].usage_in({"usage": usage})
    theirs = genai_prices.extract_usage({"usage": usage}, provider_id=provider, api_flavor=flavor).usage
    names = "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"
    assert [ours.input, ours.cache_read, ours.cache_write, ours.output] == list(map(theirs.reported_value, names))
