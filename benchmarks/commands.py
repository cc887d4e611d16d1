"""CPU time of each everyday command, on a made-up home and on one of ten times the size.

    python -m benchmarks.commands

The commands get a user's folder of their own, a gateway on a free port, and an empty script as their client.
"""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import httpx

from benchmarks.histories import LOADS, Agent, answer_done
from benchmarks.processes import GatewayProcess
from benchmarks.reports import LONG_CONVERSATION, fill
from benchmarks.search import library_reads
from gateway.runtime.server import running
from gateway.wire.jsonio import Json

ROWS, CONVERSATIONS, LOGS, ROUNDS = 10_000, 20, 5, 100
COMMANDS = (
    "--help",
    "status",
    "statusline",
    "doctor",
    "report",
    "report --by cause",
    "inspect --last 20",
    f"inspect {LONG_CONVERSATION}",
    "export",
    "export --format csv",
    "archive list",
    "archive search table",
    "archive search nowhere",
    "archive verify",
    "archive cleanup",
    "replay",
    "replay long.jsonl",
    "handoff pi",
    "handoff pi --from long.jsonl",
)


def _messages(rounds: int) -> Iterator[Json]:
    yield {"role": "user", "content": "Read the library."}
    tokens = 20_000
    for name, text in islice(library_reads(sys.maxsize), rounds):
        call_id = f"toolu_{uuid.uuid4().hex}"
        call = {"type": "tool_use", "id": call_id, "name": "Read", "input": {"file_path": name}}
        usage = {"input_tokens": 5, "cache_read_input_tokens": tokens, "output_tokens": 50}
        yield {"role": "assistant", "id": f"msg_{call_id}", "model": "claude-opus-5", "content": [call], "usage": usage}
        yield {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}
        tokens += len(text) // 4


def _write_log(path: Path, project: Path, rounds: int) -> None:
    """As Claude Code writes one."""
    time, parent = datetime.now(UTC) - timedelta(days=1), None
    with path.open("w", encoding="utf-8") as log:
        for message in _messages(rounds):
            line = {"type": message["role"], "uuid": str(uuid.uuid4()), "parentUuid": parent, "sessionId": path.stem}
            print(json.dumps(line | {"timestamp": time.isoformat(), "cwd": str(project), "message": message}), file=log)
            time, parent = time + timedelta(seconds=10), line["uuid"]


def _make_files(user: Path, scale: int) -> None:
    logs = user / ".claude" / "projects" / "work"
    logs.mkdir(parents=True)
    for _ in range(LOGS * scale):
        _write_log(logs / f"{uuid.uuid4()}.jsonl", user, ROUNDS)
    _write_log(user / "long.jsonl", user, ROUNDS * scale)
    (user / "pi").write_text("#!/bin/sh\n", encoding="utf-8")
    (user / "pi").chmod(0o700)
    fill(user / "home", ROWS * scale, days=30)


def _cpu_seconds(command: str, user: Path, environment: dict[str, str]) -> float:
    line, before = [sys.executable, "-m", "gateway", *command.split()], os.times()
    session = b'{"session_id": "a"}'
    done = subprocess.run(line, cwd=user, env=environment, input=session, capture_output=True, check=False)
    if done.returncode and done.stderr:  # The doctor's findings alone are no failure.
        raise RuntimeError(f"gateway {command}: {done.stderr.decode()}")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure(user: Path, scale: int, upstream: str) -> dict[str, float]:
    _make_files(user, scale)
    with GatewayProcess(user / "home", upstream) as gateway:
        with httpx.Client(base_url=gateway.url, trust_env=False, timeout=60) as client:
            for number in range(CONVERSATIONS * scale):
                Agent(number, LOADS["thirty"]).ask(client)
        environment = {
            "HOME": str(user),
            "PATH": str(user),
            "GATEWAY_HOME": str(gateway.home),
            "GATEWAY_PORT": str(httpx.URL(gateway.url).port),
            "GATEWAY_UPSTREAM": f"{upstream}/v1",
        }
        return {command: _cpu_seconds(command, user, environment) for command in COMMANDS}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(answer_done) as upstream:
        usual, tenfold = (measure(Path(folder, str(scale)), scale, upstream) for scale in (1, 10))
    for command in COMMANDS:
        print(f"gateway {command:<32} {usual[command]:6.2f} s {tenfold[command]:6.2f} s at ten times the size")


if __name__ == "__main__":
    main()
