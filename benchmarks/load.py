"""Memory and sockets of a gateway under load, against a provider that costs almost nothing. All on loopback.

python -m benchmarks.load streams|slow|long|aborts|large|soak [--size N] [--mode observe]
"""

import argparse
import asyncio
import itertools
import json
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.processes import GatewayProcess
from cortex.model.prompt import Usage
from gateway.demo.answers import Answer, Say, frames
from gateway.proxy.client import Receive, Scope, Send
from gateway.runtime.server import running
from gateway.wire import WIRES
from gateway.wire.jsonio import Json, dumps

Figures = dict[str, Any]

_WORD = b"word "
_TOOL = {"name": "read", "input_schema": {}, "type": "function", "function": {"name": "read"}}


@cache
def _stream(format_name: str) -> tuple[bytes, bytes, bytes]:
    """The frames before a reply's one word, the frame of that word, and those after it."""
    whole = frames(format_name, Answer(Say(_WORD.decode()), "0", "scripted", Usage(9, 0, 0, 1), ""), {})
    at = next(at for at, frame in enumerate(whole) if _WORD in frame)
    return b"".join(whole[:at]), whole[at], b"".join(whole[at + 1 :])


async def provider(scope: Scope, receive: Receive, send: Send) -> None:
    """Streams as many events, as far apart and as large, as the request's headers say."""
    if scope["type"] != "http":
        return None
    while (await receive()).get("more_body"):
        pass
    plan = json.loads(dict(scope["headers"]).get(b"x-plan", b"null"))
    kind = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200 if plan else 404, "headers": kind})
    if not plan:
        return await send({"type": "http.response.body"})
    format_name, events, gap_s, words = plan
    (head, word, tail), left = _stream(format_name), asyncio.ensure_future(receive())
    for frame in (head, *[word.replace(_WORD, _WORD * words)] * events):
        if left.done():
            return None
        await send({"type": "http.response.body", "body": frame, "more_body": True})
        await asyncio.sleep(gap_s)
    return await send({"type": "http.response.body", "body": tail})


def _request(format_name: str, messages: list[Json]) -> bytes:
    return dumps({"model": "scripted", "stream": True, "tools": [_TOOL], WIRES[format_name].history_field: messages})


def _history(name: str, results: int, lines: int) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": name}]
    for step in range(results):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "read", "arguments": f'{{"path": {step}}}'}}
        text = f"{name} file {step} holds plain words and the name some_value_{step}\n" * lines
        messages += [
            {"role": "assistant", "content": name, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": text},
        ]
    return messages


class Load:
    def __init__(self, gateway: GatewayProcess, http: aiohttp.ClientSession) -> None:
        self.gateway, self._http = gateway, http
        self._formats = itertools.cycle(WIRES)
        self.peak_mb, self.peak_sockets = 0.0, 0

    async def watch(self) -> None:
        for tick in itertools.count():
            self.peak_mb = max(self.peak_mb, self.gateway.memory_mb)
            if tick % 20 == 0:
                self.peak_sockets = max(self.peak_sockets, await asyncio.to_thread(lambda: self.gateway.sockets))
            await asyncio.sleep(0.05)

    async def open(self, events: int, gap_s: float = 0, words: int = 1, chat: bytes = b"") -> aiohttp.ClientResponse:
        name = "chat" if chat else next(self._formats)
        return await self._http.post(
            f"{self.gateway.url}/v1{WIRES[name].path}",
            data=aiohttp.BytesPayload(chat or _request(name, [{"role": "user", "content": "Hello"}])),
            headers={"x-plan": json.dumps([name, events, gap_s, words])},
        )

    async def stream(
        self, events: int, gap_s: float = 0, words: int = 1, chat: bytes = b"", pause_s: float = 0
    ) -> bool:
        """Whether the reply arrived whole."""
        async with await self.open(events, gap_s, words, chat) as reply:
            await asyncio.sleep(pause_s)
            body = await reply.read()
        return body.count(_WORD) >= events * words and body.endswith(tuple(_stream(name)[2] for name in WIRES))

    async def abort(self, after_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(after_s):
                await self.stream(100_000, 0.02)

    async def settled_sockets(self, baseline: int) -> int:
        """Idle connections to the upstream are kept for a few seconds."""
        deadline = time.monotonic() + 20
        while self.gateway.sockets > baseline and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        return self.gateway.sockets


async def streams(load: Load, size: int = 500) -> Figures:
    """So many streams at once, each of 100 events over five seconds."""
    return {"whole": sum(await asyncio.gather(*(load.stream(100, 0.05) for _ in range(size))))}


async def slow(load: Load, size: int = 20) -> Figures:
    """So many clients that read nothing of a 20 MB reply for five seconds."""
    replies = [await load.open(2_000, words=2_000) for _ in range(size)]
    await asyncio.sleep(5)
    for reply in replies:
        reply.close()
    return {"offered_mb": 20 * size}


async def long(load: Load, size: int = 100_000) -> Figures:
    """Three replies at once, each of so many events."""
    return {"whole": sum(await asyncio.gather(*(load.stream(size) for _ in WIRES)))}


async def aborts(load: Load, size: int = 1_000) -> Figures:
    """So many clients that hang up within 0.2 s, fifty at a time."""
    chance = random.Random(0)
    for _ in range(0, size, 50):
        await asyncio.gather(*(load.abort(chance.uniform(0, 0.2)) for _ in range(50)))
    return {"aborted": size}


async def large(load: Load, size: int = 50) -> Figures:
    """The longest silence in a stream of 100 events a second: alone, and beside a request of so many megabytes."""

    async def longest_gap_ms(until: asyncio.Future[Any]) -> int:
        async with await load.open(100_000, 0.01) as reply:
            times = [time.monotonic()]
            while not until.done():
                await reply.content.readany()
                times.append(time.monotonic())
        return round(1e3 * max(later - earlier for earlier, later in itertools.pairwise(times)))

    figures: Figures = {"gap_alone_ms": await longest_gap_ms(asyncio.ensure_future(asyncio.sleep(2)))}
    for name, results in (("one_result", 1), ("500_results", 500)):
        body = _request("chat", _history(name, results, size * 10**6 // 65 // results))

        async def send(body: bytes = body, name: str = name) -> None:
            await asyncio.sleep(0.3)
            began = time.monotonic()
            whole = await load.stream(1, chat=body)
            figures[name] = {"mb": len(body) // 10**6, "whole": whole, "seconds": round(time.monotonic() - began, 1)}
            await asyncio.sleep(2)  # What is written after the reply counts too.

        gap_ms = await longest_gap_ms(asyncio.ensure_future(send()))
        figures[name]["gap_ms"] = gap_ms
    return figures


async def soak(load: Load, size: int = 600) -> Figures:
    """So many seconds of ever new conversations that fold, short streams on each format, and aborts."""
    deadline, outcomes = time.monotonic() + size, [0, 0]

    async def converse(number: int) -> None:
        for name in itertools.count():
            messages = _history(f"task {number}.{name}", 40, 100)
            for end in range(1, len(messages) + 1, 2):
                if time.monotonic() > deadline:
                    return
                outcomes[await load.stream(10, chat=_request("chat", messages[:end]))] += 1
                outcomes[await load.stream(20)] += 1
                await load.abort(0.1)

    talking, memory = asyncio.gather(*map(converse, range(4))), []
    for _ in range(10):
        await asyncio.sleep(size / 10)
        memory.append(load.gateway.memory_mb)
    await talking
    return {"whole": outcomes[True], "broken": outcomes[False], "aborted": sum(outcomes) // 2, "mb_by_tenth": memory}


SCENARIOS: dict[str, Callable[..., Awaitable[Figures]]] = {
    scenario.__name__: scenario for scenario in (streams, slow, long, aborts, large, soak)
}


async def _measure(gateway: GatewayProcess, scenario: str, size: int | None) -> Figures:
    sockets, connector = gateway.sockets, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as http:
        load = Load(gateway, http)
        await load.stream(1)
        before_mb, watching = gateway.memory_mb, asyncio.create_task(load.watch())
        figures = await SCENARIOS[scenario](load, *filter(None, [size]))
        watching.cancel()
    return figures | {
        "sockets": {"before": sockets, "peak": load.peak_sockets, "after": await load.settled_sockets(sockets)},
        "mb": {"before": before_mb, "peak": load.peak_mb, "after": gateway.memory_mb},
        "errors_logged": gateway.log.count("level=error"),
    }


def measure(folder: Path, scenario: str, size: int | None = None, mode: str = "intervene") -> Figures:
    with running(provider) as upstream, GatewayProcess(folder / "home", upstream, ["--mode", mode]) as gateway:
        return asyncio.run(_measure(gateway, scenario, size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--size", type=int)
    parser.add_argument("--mode", default="intervene")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), options.scenario, options.size, options.mode)))


if __name__ == "__main__":
    main()
