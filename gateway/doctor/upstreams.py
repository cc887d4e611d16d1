"""Whether an upstream answers, and what its model can do. Only a probe spends tokens."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from functools import partial

from cortex.model.conversation import Role
from cortex.model.recall_tool import RECALL_TOOL
from gateway.doctor.finding import Finding, Level
from gateway.doctor.traffic import CACHE_CURE
from gateway.errors import HttpError, InputError, ModelError
from gateway.settings import Settings, UpstreamSettings
from gateway.upstream.catalog import CURES, ModelFacts
from gateway.upstream.client import Upstream
from gateway.upstream.question import ask
from gateway.upstream.response import Headers
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json

_ANSWER_S, _PROBE_S = 10, 300
_SMALL_WINDOW = 16_000
# Providers cache no prompt below a minimum, which is at most 4,096 tokens.
_PROBE_TOKENS = 5_000
_FILLER, _FILLER_TOKENS = "This line is only here to make the prompt long.\n", 11


def _headers(upstream: Upstream) -> Headers:
    is_anthropic = upstream.url.host.endswith("anthropic.com")
    own = WIRES["messages"].headers if is_anthropic else ()
    return upstream.with_key(
        [(b"content-type", b"application/json"), *own], WIRES["messages" if is_anthropic else "chat"]
    )


async def _check_answer(upstream: Upstream) -> Finding:
    try:
        response = await upstream.ask(_headers(upstream), b"/v1/models", b"", _ANSWER_S)
    except (HttpError, TimeoutError) as error:
        message = str(error) or f"{upstream.url} did not answer in {_ANSWER_S} s"
        return Finding("upstream", Level.PROBLEM, message, "start the server, or correct the URL")
    status = response.status
    answered = f"{upstream.url}/models answers {status}"
    if status in (401, 403) and upstream.key:
        return Finding("upstream", Level.PROBLEM, answered, "put a valid key in the upstream's key variable")
    if status == 200:
        return Finding("upstream", Level.OK, f"{upstream.url} answers")
    if status in (401, 403):
        return Finding("upstream", Level.OK, f"{upstream.url} answers, and wants the client's key")
    return Finding(
        "upstream", Level.WARNING, answered, "check that the URL is the API's base, which mostly ends in /v1"
    )


def _check_window(model: str, window: int | None, server: str) -> Finding:
    if window is None:
        cure = "gateway config set window N; until then it is learned from the first overflow"
        return Finding("window", Level.UNKNOWN, f"the window of {model} is not known", cure)
    if window < _SMALL_WINDOW:
        cure = CURES.get(server, "raise the server's context length")
        return Finding("window", Level.WARNING, f"{model} has {window:,} tokens, too few for most agents", cure)
    return Finding("window", Level.OK, f"{model} has {window:,} tokens")


def _probe_request(wire: Wire, model: str, window: int | None) -> Json:
    lines = min(_PROBE_TOKENS, (window or 2 * _PROBE_TOKENS) // 2) // _FILLER_TOKENS
    text = f"{secrets.token_hex(8)}\n{_FILLER * lines}Call {RECALL_TOOL.name} with the query 'hello'."
    request = wire.question(model, text) | {"tools": [wire.write_tool(RECALL_TOOL)]}
    if wire.name == "messages":
        block = {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        request["messages"] = [{"role": Role.USER, "content": [block]}]
    return request


async def _probe(upstream: Upstream, wire: Wire, model: str, window: int | None) -> AsyncIterator[Finding]:
    request = _probe_request(wire, model, window)
    no_tools = f"if it has no tools: gateway config set profiles.{model}.accepts_tools false"
    try:
        async with asyncio.timeout(_PROBE_S):
            first, second = await ask(upstream, wire, request), await ask(upstream, wire, request)
    except (ModelError, TimeoutError) as error:
        cure = f"check the key, --model and --format; {no_tools}"
        yield Finding("probe", Level.PROBLEM, str(error) or f"no answer in {_PROBE_S} s", cure)
        return
    if first.calls or second.calls:
        yield Finding("tools", Level.OK, f"{model} called the recall tool when asked")
    else:
        yield Finding("tools", Level.WARNING, f"{model} did not call the recall tool when asked", no_tools)
    if (usage := second.usage) is None or usage.cache_read is None:
        yield Finding("cache probe", Level.UNKNOWN, "the provider reports no cache counts")
    else:
        message = f"{usage.cache_read:,} of {usage.input:,} tokens of a repeated prompt came from the cache"
        hit = 2 * usage.cache_read > usage.input
        yield Finding("cache probe", Level.OK if hit else Level.WARNING, message, "" if hit else CACHE_CURE)


async def _check(
    upstream: Upstream, settings: Settings, model: str | None, probe: Wire | None
) -> AsyncIterator[Finding]:
    yield (answer := await _check_answer(upstream))
    if answer.level is Level.PROBLEM:
        return
    if not model:
        yield Finding("model", Level.UNKNOWN, "no model has been used yet", "name one with --model")
        return
    facts = ModelFacts(model, str(upstream.url))
    await facts.discover(partial(upstream.ask, _headers(upstream)), upstream.nearby, may_load=probe is not None)
    window = facts.context(settings).window
    yield _check_window(model, window, facts.found.server)
    if probe:
        async for finding in _probe(upstream, probe, model, window):
            yield finding
    else:
        yield Finding("tools", Level.UNKNOWN, "not tested, as that spends tokens", "gateway doctor --probe")


async def check_upstream(
    name: str, configured: UpstreamSettings, settings: Settings, model: str | None, probe: Wire | None
) -> list[Finding]:
    try:
        upstream = Upstream(name, configured, settings.ca_bundle)
    except InputError as error:
        return [Finding("upstream", Level.PROBLEM, str(error), "correct it; the gateway will not start like this")]
    try:
        return [finding async for finding in _check(upstream, settings, configured.model or model, probe)]
    finally:
        await upstream.aclose()
