"""Ask an upstream one thing, for the offline commands."""

import asyncio
from pathlib import Path

from cortex.model.prompt import Reply
from gateway.errors import HttpError, InputError, ModelError
from gateway.settings import Settings, find_home, load_settings, validated
from gateway.upstream.client import Upstream
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import Malformed


def find_upstream(settings: Settings, name_or_url: str | None) -> Upstream:
    """A configured upstream, with its key, or any other URL, without one."""
    known = settings.all_upstreams()
    if name_or_url and "://" in name_or_url:
        given = validated({"upstream": name_or_url}).all_upstreams()[""]
        chosen = next((upstream for upstream in known.values() if upstream.url == given.url), given)
    elif (name_or_url or "") in known:
        chosen = known[name_or_url or ""]
    else:
        raise InputError(f"no upstream is named {name_or_url}" if name_or_url else "give --upstream, or set upstream")
    return Upstream("", chosen, settings.ca_bundle)


async def ask(upstream: Upstream, wire: Wire, request: Json) -> Reply:
    headers = upstream.with_key([(b"content-type", b"application/json"), *wire.headers], wire)
    try:
        response = await upstream.send("POST", f"/v1{wire.path}".encode(), headers, dumps(request))
        await response.read()
    except HttpError as error:
        raise ModelError(str(error)) from error
    if response.status != 200:
        lacks_key = response.status == 401 and not upstream.key
        cure = " (name its key variable in upstream_key_env)" if lacks_key else ""
        raise ModelError(f"the upstream answered {response.status}: {response.error_message()}{cure}")
    try:
        return wire.read_reply(response.json())
    except Malformed as error:
        raise ModelError(f"the upstream's answer is not in the {wire.name} format") from error


def ask_upstream(
    model: str, prompt: str, max_tokens: int | None, upstream: str | None, wire_format: str, home: Path | None
) -> Reply:
    if wire_format not in WIRES:
        raise InputError(f"--format is one of {', '.join(WIRES)}")
    wire, client = WIRES[wire_format], find_upstream(load_settings(find_home(home)), upstream)
    if client.model and client.model != model:
        raise InputError(f"this upstream is pinned to {client.model}, not {model}")
    request = wire.question(model, prompt)
    if max_tokens:
        # OpenAI's reasoning models refuse max_tokens, which is all that most other servers know.
        is_openai = wire.name == "chat" and client.url.host.endswith(("openai.com", "openai.azure.com"))
        request["max_completion_tokens" if is_openai else wire.output_limit_field] = max_tokens

    async def once() -> Reply:
        try:
            return await ask(client, wire, request)
        finally:
            await client.aclose()

    return asyncio.run(once())
