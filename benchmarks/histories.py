"""What a request costs as histories grow large and many: the gateway's CPU time and memory, through its socket.

Each conversation is read and folded before the clock starts, and every timed request adds one round to it.
It runs on Linux, where the first thread has its process's id.
"""

import argparse
import base64
import json
import random
import struct
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.processes import GatewayProcess
from cortex.model.prompt import Usage
from gateway.demo.answers import BODIES, Answer, Say
from gateway.proxy.client import Receive, Scope, Send
from gateway.runtime.server import running
from gateway.wire.jsonio import Json, dumps

_WORDS = ["value", "returns", "when", "list", "index", "with", "from", "data", "file", "table", "line", "open", "state"]
_TOOL = {"name": "look", "input_schema": {"type": "object"}}
_REPLY = dumps(BODIES["messages"](Answer(Say("Done."), "1", "scripted", Usage(), "")))
_SETTLE_S = 1.5


def _text(size: int) -> Callable[[random.Random], Json]:
    def block(chance: random.Random) -> Json:
        lines = (" ".join(chance.choices(_WORDS, k=10)) for _ in range(size // 57))
        return {"type": "text", "text": "\n".join(lines)}

    return block


def _table(size: int) -> Callable[[random.Random], Json]:
    """Full of commas and quotes, which a reader of JSON cannot skip as it does words."""

    def block(chance: random.Random) -> Json:
        lines = (json.dumps([number, *chance.choices(_WORDS, k=6)]) for number in range(size // 75))
        return {"type": "text", "text": "\n".join(lines)}

    return block


def _screenshot(chance: random.Random) -> Json:
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1280, 800) + chance.randbytes(230_000)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png).decode()}
    return {"type": "image", "source": source}


@dataclass(frozen=True)
class Load:
    conversations: int
    rounds: int
    result: Callable[[random.Random], Json]
    requests: int
    first_result: Callable[[random.Random], Json] | None = None


LOADS = {
    "one-long": Load(1, 4_300, _text(1_800), 6),
    "two-long": Load(2, 4_300, _text(1_800), 6),
    "thirty": Load(30, 34, _text(8_800), 150),
    "three-hundred": Load(300, 36, _text(8_800), 600),
    "three-hundred-of-small-rounds": Load(300, 165, _text(1_800), 600),
    "screenshots": Load(1, 60, _screenshot, 10),
    "huge-text": Load(1, 1, _text(1_800), 20, first_result=_text(28_000_000)),
    "huge-table": Load(1, 1, _text(1_800), 20, first_result=_table(28_000_000)),
}


class Agent:
    def __init__(self, number: int, load: Load) -> None:
        self._chance, self._result = random.Random(number), load.result
        self._items = [dumps({"role": "user", "content": f"Task {number}."})]
        self._add_round(load.first_result or load.result)
        for _ in range(load.rounds - 1):
            self._add_round(load.result)

    def _add_round(self, content: Callable[[random.Random], Json]) -> None:
        call_id = f"toolu_{self._chance.getrandbits(96):024x}"
        call = {"type": "tool_use", "id": call_id, "name": "look", "input": {"at": len(self._items)}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": [content(self._chance)]}
        self._items += [dumps({"role": "assistant", "content": [call]}), dumps({"role": "user", "content": [result]})]

    def ask(self, client: httpx.Client) -> int:
        """The size of the request."""
        self._add_round(self._result)
        head = dumps({"model": "claude-opus-5", "max_tokens": 999, "tools": [_TOOL]})
        body = head[:-1] + b',"messages":[' + b",".join(self._items) + b"]}"
        client.post("/v1/messages", content=body).raise_for_status()
        return len(body)


async def answer_done(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
        await send({"type": "http.response.body", "body": _REPLY})


def _cpu_ms(gateway: GatewayProcess) -> tuple[float, float]:
    """Of the whole process and of its event loop, once what it does after replying is done."""
    time.sleep(_SETTLE_S)
    whole = gateway.status.cpu_times()
    loop = next(thread for thread in gateway.status.threads() if thread.id == gateway.process.pid)
    return (whole.user + whole.system) * 1e3, (loop.user_time + loop.system_time) * 1e3


def measure(load: Load, home: Path, upstream: str) -> Json:
    agents = [Agent(number, load) for number in range(load.conversations)]
    with (
        GatewayProcess(home, upstream) as gateway,
        httpx.Client(base_url=gateway.url, trust_env=False, timeout=300) as client,
    ):
        for agent in agents + agents:
            agent.ask(client)
        before = _cpu_ms(gateway)
        sizes = [agents[turn % len(agents)].ask(client) for turn in range(load.requests)]
        whole, loop = ((end - start) / load.requests for start, end in zip(before, _cpu_ms(gateway), strict=True))
        return {
            "request_mb": round(sum(sizes) / len(sizes) / 1e6, 2),
            "cpu_ms": round(whole, 1),
            "loop_cpu_ms": round(loop, 1),
            "memory_mb": gateway.memory_mb,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=list(LOADS), help=", ".join(LOADS))
    names = parser.parse_args().loads
    with tempfile.TemporaryDirectory() as folder, running(answer_done) as upstream:
        for name in names:
            print(json.dumps({"load": name} | measure(LOADS[name], Path(folder) / name, upstream)), flush=True)


if __name__ == "__main__":
    main()
