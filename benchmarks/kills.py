"""SIGKILL a busy gateway at random moments, and check after each what it left behind.

python -m benchmarks.kills [--trials 200] [--seed 0]
"""

import argparse
import json
import random
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from archive.pointer import pointers_in
from archive.store import Archive, unpack
from benchmarks.processes import GatewayProcess
from cortex.model.conversation import Call
from gateway.demo.answers import Say
from gateway.demo.provider import Asked, ScriptedProvider
from gateway.runtime.server import running
from gateway.storage.databases import HOME_CALLER, in_files
from gateway.wire.jsonio import Json

TUNING = {"GATEWAY_BUDGET": "8000", "GATEWAY_KEEP_ROUNDS": "1"}
FAULTS = ("damaged databases", "dangling pointers", "changed prefixes", "ledger rows lost")
_CONVERSATIONS, _ROUNDS = 3, 40


def script(asked: Asked) -> Say:
    """Reads on, and before every fifth read recalls something."""
    step = int(asked.headers["x-step"])
    if step % 5 == 4 and asked.pointers and asked.results[-1].call_id != f"recall_{step}":
        return Say(calls=[Call(f"recall_{step}", "recall_context", json.dumps({"id": asked.pointers[0]}))])
    return Say(f"Step {step}.", [Call(f"call_{step}", "read", json.dumps({"path": f"file{step}"}))])


@dataclass
class Conversation:
    name: str
    rounds: list[tuple[Json, Json]] = field(default_factory=list)

    def ask(self, http: httpx.Client, step: int) -> httpx.Response:
        messages = [{"role": "user", "content": self.name}, *(item for pair in self.rounds[:step] for item in pair)]
        body = {
            "model": "scripted",
            "messages": messages,
            "tools": [{"type": "function", "function": {"name": "read"}}],
        }
        headers = {"x-name": self.name, "x-step": str(step)}
        return http.post("/v1/chat/completions", json=body, headers=headers).raise_for_status()

    def go_on(self, http: httpx.Client) -> str:
        """One more round. Gives the id of its request."""
        step = len(self.rounds)
        reply = self.ask(http, step)
        text = "\n".join(f"{self.name} file {step} line {line} holds some plain words" for line in range(100))
        result = {"role": "tool", "tool_call_id": f"call_{step}", "content": text}
        self.rounds.append((reply.json()["choices"][0]["message"], result))
        return reply.headers["x-gateway-request-id"]


def client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)


def _talk_until_killed(gateway: GatewayProcess, talks: list[Conversation], chance: random.Random) -> list[str]:
    """The ids of the requests that were answered more than a second before the end."""
    answered: dict[str, float] = {}
    begun = threading.Event()

    def talk(conversation: Conversation) -> None:
        with client(gateway.url) as http, suppress(httpx.TransportError):
            while True:
                request_id = conversation.go_on(http)
                answered[request_id] = time.monotonic()
                begun.set()

    with ThreadPoolExecutor(len(talks)) as pool:
        futures = [pool.submit(talk, conversation) for conversation in talks]
        begun.wait(60)
        time.sleep(chance.uniform(0, 1.5))
        killed = time.monotonic()
        gateway.kill()
    for future in futures:
        future.result()
    return [request_id for request_id, at in answered.items() if at < killed - 1]


def _inspect(home: Path, sent: list[Asked], settled: list[str], counts: Counter[str]) -> None:
    for path in home.glob("*.db"):
        with closing(sqlite3.connect(path)) as connection:
            counts["damaged databases"] += connection.execute("PRAGMA quick_check").fetchall() != [("ok",)]
    databases = in_files(home)
    pointers = {pointer for asked in sent for pointer in pointers_in(asked.text)}
    recent = (
        "SELECT body FROM states WHERE conversation IN (SELECT id FROM conversations ORDER BY last_used DESC LIMIT 6)"
    )
    for (body,) in databases.archive.query(recent):
        pointers.update(pointers_in(unpack(body).decode().replace("rc_", " rc_")))
    archive = Archive(databases.archive, HOME_CALLER)
    counts["dangling pointers"] += sum(archive.get(pointer) is None for pointer in pointers)
    recorded = {request_id for (request_id,) in databases.ledger.query("SELECT id FROM requests")}
    counts["ledger rows lost"] += len(set(settled) - recorded)
    counts.update({"pointers checked": len(pointers), "ledger rows checked": len(settled)})


def _repeat_last(url: str, talks: list[Conversation], provider: ScriptedProvider, counts: Counter[str]) -> None:
    """Each conversation's last request that reached the provider must reach it again in the same bytes."""
    first_rounds: dict[tuple[str, int], bytes] = {}
    for asked in provider.requests:
        first_rounds.setdefault((asked.headers["x-name"], int(asked.headers["x-step"])), asked.raw)
    with client(url) as http:
        for conversation in talks:
            if steps := [step for name, step in first_rounds if name == conversation.name]:
                provider.requests.clear()
                conversation.ask(http, max(steps))
                counts["changed prefixes"] += provider.requests[0].raw != first_rounds[conversation.name, max(steps)]
                counts["prefixes checked"] += 1
    provider.requests.clear()


def run_trials(folder: Path, trials: int, seed: int = 0) -> Counter[str]:
    chance, home, counts = random.Random(seed), folder / "home", Counter(dict.fromkeys(FAULTS, 0))
    provider = ScriptedProvider(script)
    talks: list[Conversation] = []
    with running(provider) as upstream:
        for trial in range(trials + 1):
            with GatewayProcess(home, upstream, variables=TUNING) as gateway:
                _repeat_last(gateway.url, talks, provider, counts)
                if trial == trials:
                    break
                talks = [conversation for conversation in talks if len(conversation.rounds) < _ROUNDS]
                talks += [Conversation(f"task {trial}.{number}") for number in range(_CONVERSATIONS - len(talks))]
                settled = _talk_until_killed(gateway, talks, chance)
            _inspect(home, provider.requests, settled, counts)
            counts["trials"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = run_trials(Path(folder), options.trials, options.seed)
    print(json.dumps(counts))
    raise SystemExit(any(counts[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
