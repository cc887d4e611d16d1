"""Time that the gateway adds over a direct call, beside any other proxy, in one run.

    python -m benchmarks.speed FOLDER [--peer 'COMMAND with {upstream} and {port}']

FOLDER holds conversations in any format that the gateway reads. This process plays both client and provider.
"""

import argparse
import asyncio
import itertools
import json
import shlex
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from cortex.model.conversation import Call, Conversation, Round, Text, text_of
from cortex.model.prompt import Tool, Usage
from cortex.model.view import Note
from gateway.demo.answers import BODIES, Answer, Say, frames
from gateway.transcripts import read_transcript
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, dumps

_SERVE = "serve --mode intervene --upstream {upstream} --port {port} --home {home}"
GATEWAY = f"{shlex.quote(sys.executable)} -m gateway {_SERVE}"
MODEL = "gpt-5.6"
CLIENTS, LOAD_S, STREAM_EVENTS, USUAL_TOKENS = 32, 3, 500, 140_000
SETTLE_S = 0.7
"""For what a proxy writes after it has replied, which counts in its CPU time."""


def _answer(say: Say, size: int = 0) -> Answer:
    return Answer(say, "1", MODEL, Usage(max(size // 4, 1), 0, 0, 2), "signature")


async def _provide(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    wire = next(wire for wire in WIRES.values() if request.path.endswith(wire.path))
    recalls = b"Recall it" in body[-3_000:] and b"call_recall" not in body[-30_000:]
    say = (
        Say(calls=[Call("call_recall", "recall_context", '{"query": "test failed with an error"}')])
        if recalls
        else Say("Fine.")
    )
    events = frames(wire.name, _answer(say, len(body)), {"stream_options": {"include_usage": True}})
    if b"Long answer" in body[:300]:
        at = next(at for at, event in enumerate(events) if b"Fine." in event)
        events[at : at + 1] = events[at : at + 1] * STREAM_EVENTS
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in events:
        await response.write(event)
    return response


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@asynccontextmanager
async def _proxy(command: str, upstream: str) -> AsyncIterator[tuple[str, psutil.Process]]:
    port = _free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for name, value in {"upstream": f"{upstream}/v1", "port": str(port), "home": home}.items():
            command = command.replace(f"{{{name}}}", value)
        child = await asyncio.create_subprocess_shell(command, stdout=-3, stderr=-3)
        process = psutil.Process(child.pid)
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                await asyncio.sleep(0.05)
            yield f"http://127.0.0.1:{port}", process
        finally:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            await child.wait()


def _request(wire: Wire, history: Sequence[Json], **fields: object) -> bytes:
    return dumps(wire.question(MODEL, "") | {wire.history_field: history, "stream": True} | fields)


def _small(wire: Wire, words: str) -> Iterator[bytes]:
    return (_request(wire, [wire.write_note(Note(f"{words} {number}"), {})]) for number in itertools.count())


def _items(wire: Wire, round_: Round) -> list[Json]:
    say = Say(text_of(round_.said), [call for call, result in round_.exchanges if result])
    results = [wire.write_result(result) for _, result in round_.exchanges if result]
    if results[1:] and wire.results_share_message:
        results = [results[0] | {"content": [block for item in results for block in item["content"]]}]
    words = [part.text for message in round_.inputs for part in message.parts if isinstance(part, Text)]
    notes = [wire.write_note(Note(text), {}) for text in words or ["Go on."] * (not results)]
    return [*wire.history(BODIES[wire.name](_answer(say))), *results, *notes]


def _agent(wire: Wire, rounds: Sequence[Round], every: int = 1, ask: str = "") -> Iterator[bytes]:
    names = sorted({call.name for round_ in rounds for call, _ in round_.exchanges})
    tools = [wire.write_tool(Tool(name, {"type": "object"})) for name in names]
    history = [wire.write_note(Note(f"Start {wire.name} {len(rounds)}."), {})]
    for number, round_ in enumerate(rounds, 1):
        history += _items(wire, round_)
        if not ask and number % every == 0:
            yield _request(wire, history, tools=tools)
    for number in range(10 * bool(ask)):
        yield _request(wire, [*history, wire.write_note(Note(f"{ask} {number}"), {})], tools=tools)


def _chat(wire: Wire, rounds: Sequence[Round]) -> Iterator[bytes]:
    """Questions at the end of a chat without tools that is far over its budget."""
    texts = [text for round_ in rounds if (text := text_of(round_.said))]
    history = [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts[: len(texts) // 2 * 2])
    ]
    return (_request(wire, [*history, {"role": "user", "content": f"What about {text[:60]}?"}]) for text in texts[:20])


class Race:
    def __init__(self, session: aiohttp.ClientSession, upstream: str, proxy: str, process: psutil.Process) -> None:
        self._session, self._upstream, self._proxy = session, upstream, proxy
        self._process = process

    def _cpu_ms(self) -> float:
        times = [process.cpu_times() for process in (self._process, *self._process.children(recursive=True))]
        return sum(float(it.user + it.system) for it in times) * 1e3

    async def _timed(self, origin: str, wire: Wire, body: bytes, headers: dict[str, str]) -> float:
        began, headers = (
            time.perf_counter(),
            {"content-type": "application/json", "authorization": "Bearer none"} | headers,
        )
        async with self._session.post(
            f"{origin}/v1{wire.path}", data=body, headers=headers, raise_for_status=True
        ) as reply:
            await reply.read()
        return (time.perf_counter() - began) * 1e3

    async def added_ms(self, wire: Wire, bodies: Iterator[bytes], budget: int = 0) -> dict[str, float]:
        headers = {"x-gateway-budget": str(budget)} if budget else {}
        cpu_before = self._cpu_ms()
        pairs = [
            [await self._timed(to, wire, body, headers) for to in (self._proxy, self._upstream)] for body in bodies
        ]
        added = sorted(through - direct for through, direct in pairs)
        await asyncio.sleep(SETTLE_S)
        return {
            "p50": round(statistics.median(added), 2),
            "p99": round(added[int(len(added) * 0.99)], 2),
            "cpu": round((self._cpu_ms() - cpu_before) / len(added), 2),
        }

    async def per_second(self) -> int:
        wire, began = WIRES["chat"], time.perf_counter()
        bodies = _small(wire, "Load")

        async def client() -> int:
            done = 0
            while time.perf_counter() - began < LOAD_S:
                await self._timed(self._proxy, wire, next(bodies), {})
                done += 1
            return done

        return round(sum(await asyncio.gather(*(client() for _ in range(CLIENTS)))) / (time.perf_counter() - began))


async def measure(command: str, conversations: list[Conversation], is_gateway: bool) -> dict[str, object]:
    usual = min(conversations, key=lambda conversation: abs(conversation.tokens - USUAL_TOKENS)).rounds
    everything = [round_ for conversation in conversations for round_ in conversation.rounds]
    tenfold = everything[: 10 * len(usual)]
    app = web.Application(client_max_size=1 << 28)
    app.add_routes([web.post(f"/v1{wire.path}", _provide) for wire in WIRES.values()])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := _free_port()).start()
    upstream, figures = f"http://127.0.0.1:{port}", dict[str, object]()
    async with _proxy(command, upstream) as (url, process), aiohttp.ClientSession() as session:
        race, chat = Race(session, upstream, url, process), WIRES["chat"]
        await race.added_ms(chat, itertools.islice(_small(chat, "Warm"), 50))
        for wire in WIRES.values():
            paths: dict[str, Callable[[Wire], Iterator[bytes]]] = {
                "small request": lambda wire: itertools.islice(_small(wire, "Hello"), 300),
                "500-event stream": lambda wire: itertools.islice(_small(wire, "Long answer"), 30),
                "agent conversation": lambda wire: _agent(wire, usual),
            }
            figures |= {
                f"{wire.name}: {name}": await race.added_ms(wire, bodies(wire)) for name, bodies in paths.items()
            }
        figures["requests a second"] = await race.per_second()
        figures["resident MB"] = round(sum(p.memory_info().rss for p in [process, *process.children(True)]) / 1e6)
        if is_gateway:
            figures["chat: ten times the rounds"] = await race.added_ms(chat, _agent(chat, tenfold, every=4))
        for size, rounds in (("usual", usual), ("ten times", tenfold)) if is_gateway else ():
            figures[f"recall by query, {size}"] = await race.added_ms(chat, _agent(chat, rounds, ask="Recall it"))
            figures[f"selection, {size}"] = await race.added_ms(chat, _chat(chat, rounds), budget=2_000)
    await runner.cleanup()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", help="starts another proxy")
    options = parser.parse_args()
    read = [Conversation.of(read_transcript(path).messages) for path in sorted(options.folder.iterdir())]
    with_tools = [conversation for conversation in read if any(round_.exchanges for round_ in conversation.rounds)]
    ours = asyncio.run(measure(GATEWAY, with_tools, is_gateway=True))
    theirs = asyncio.run(measure(options.peer, with_tools, is_gateway=False)) if options.peer else {}
    for name, figure in ours.items():
        line = f"{name:32} {json.dumps(figure):48}"
        if peer := theirs.get(name):
            mine, other = (it["p50"] if isinstance(it, dict) else it for it in (figure, peer))
            line += f" peer {json.dumps(peer):48} ratio {mine / other:.2f}"  # type: ignore[operator]
        print(line)


if __name__ == "__main__":
    main()
