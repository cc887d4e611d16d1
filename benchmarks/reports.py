"""Reports, pages and start-up with a large ledger: python -m benchmarks.reports [--rows N] [--days D] [--people P]

The rows are made up, for timing only, and go through the ledger's own writer.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import httpx

from benchmarks.processes import GatewayProcess
from cortex.model.prompt import Usage
from cortex.spending.causes import Cause, Share
from gateway.access.secret import ensure_secret
from gateway.ledger.listing import Selection, conversation_page, request_page
from gateway.ledger.rows import Detail, LedgerRow, Purpose, UpstreamRound, write_rows
from gateway.storage.databases import HOME_CALLER, in_files

# What the proxy's writer gathers between two flushes at 1,500 requests a second.
_BATCH = 300
_REPEATS = 5
LONG_CONVERSATION = "cv_long"
_SELECTIONS = {
    "page 100": Selection(page=100),
    "dearest first": Selection(order="spent"),
    "largest first": Selection(order="tokens"),
    "a common word": Selection(search="client"),
    "a rare word": Selection(search="project-7"),
    "an unknown word": Selection(search="jam"),
    "an unknown project": Selection(project="jam"),
}
_PAGES = (
    *[f"?range={period}" for period in ("1h", "7d", "30d", "all")],
    "conversations?order=spent&range=30d",
    "conversations?search=jam",
    "requests?order=spent",
    "requests?kind=recalls",
    "requests?search=client&kind=folds&order=spent",
    f"conversations/{LONG_CONVERSATION}",
    f"requests/rq_{0:021x}",
    "settings",
)


def _owner_of(number: int, people: int, draw: random.Random) -> tuple[str, str]:
    """A caller and a conversation. The people share just under half of the rows, and each works every day."""
    if number % 10 == 0:
        return HOME_CALLER, LONG_CONVERSATION
    if people and number // 100 % 2:
        person = draw.randrange(people)
        return f"person-{person}", f"cv_{number // 2000:08x}{person:08x}"
    return HOME_CALLER, f"cv_{number // 100:016x}"


def _row(number: int, at: float, people: int, draw: random.Random) -> LedgerRow:
    caller, conversation = _owner_of(number, people, draw)
    own = draw.randrange(5_000, 200_000)
    features = {"rounds": number % 100, "own_tokens": own, "view_tokens": own // 2, "token_ratio": 1.0}
    features |= {"tools": 12, "cache_read_price": 0.1, "cache_write_price": 1.25, "cache_cold": False}
    rounds = [UpstreamRound(Purpose.ANSWER, own // 2, 200, 900, Usage(own // 2, own // 3, 0, 200))]
    parts = [(Cause.HISTORY, f"tool-{tool}") for tool in draw.sample(range(12), 6)]
    parts += [(cause, "") for cause in (Cause.SYSTEM_TEXT, Cause.TOOL_DEFINITIONS, Cause.NEW_TEXT, Cause.OUTPUT)]
    causes = [Share(cause, name, own / 150) for cause, name in parts]
    return LedgerRow(
        f"rq_{number:021x}",
        at,
        caller=caller,
        conversation=conversation,
        format="chat",
        mode=draw.choice(("intervene", "observe")),
        requested_model=f"model-{draw.randrange(6)}",
        decision="fold" if number % 70 == 0 else "carry",
        input_tokens=own // 2,
        tokens_with=own // 2,
        tokens_without=own,
        bill_with=own / 15,
        bill_without=own / 8,
        usd_per_token=3e-6,
        cost=own * 2e-7,
        client=f"client-{number // 100 % 3}",
        project=f"project-{number // 100 % 20}",
        detail=Detail(["carrying old rounds has cost less than a rewrite"], features, rounds=rounds, causes=causes),
    )


def fill(home: Path, rows: int, days: float, people: int = 0) -> float:
    """The writer's CPU time for one row, in seconds."""
    sql, draw, now, spent = in_files(home).ledger, random.Random(0), time.time(), 0.0
    for start in range(0, rows, _BATCH):
        numbers = range(start, min(start + _BATCH, rows))
        batch = [_row(number, now - days * 86_400 * (1 - number / rows), people, draw) for number in numbers]
        began = time.process_time()
        write_rows(sql, batch)
        spent += time.process_time() - began
    return spent / rows


def show(name: str, action: Callable[[], object], cpu_seconds: Callable[[], float]) -> None:
    times, cpu_before = [], cpu_seconds()
    for _ in range(_REPEATS):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    cpu = (cpu_seconds() - cpu_before) / _REPEATS
    print(f"{name:<46} median {median(times):.3f} s   first {times[0]:.3f} s   mean CPU {cpu:.3f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=360)
    parser.add_argument("--people", type=int, default=0, help="callers beside the home's owner")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        cost = fill(home, arguments.rows, arguments.days, arguments.people)
        size = (home / "ledger.db").stat().st_size
        print(
            f"{arguments.rows:,} rows: {cost * 1e6:.0f} microseconds of CPU and {size / arguments.rows:.0f} bytes each"
        )
        # An installed package has its bytecode cached.
        skipped = ("GATEWAY_", "PYTHONDONTWRITEBYTECODE")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(skipped)}
        environment["GATEWAY_HOME"] = str(home)
        breakdowns = [f"report --by {by}" for by in ("project", "cause", "conversation")]
        for command in ("--help", "report", "report --json", "report --since 7d", *breakdowns, "inspect --last 20"):
            line = [sys.executable, "-m", "gateway", *command.split()]
            show(
                f"gateway {command}",
                partial(subprocess.run, line, env=environment, capture_output=True, check=True),
                lambda: os.times().children_user + os.times().children_system,
            )
        ledger = in_files(home).ledger
        for page_of in (conversation_page, request_page):
            for name, selection in _SELECTIONS.items():
                show(f"{page_of.__name__}, {name}", partial(page_of, ledger, selection), time.process_time)
        # Nothing here is relayed, so the upstream is never called.
        with GatewayProcess(home, "http://upstream.invalid") as gateway, httpx.Client(trust_env=False) as http:

            def fetch(path: str) -> None:
                http.get(gateway.url + path, auth=("", ensure_secret(home)), timeout=60).raise_for_status()

            for path in (*[f"/dashboard/{page}" for page in _PAGES], "/metrics", "/healthz"):
                show(path, partial(fetch, path), lambda: sum(gateway.status.cpu_times()[:2]))


if __name__ == "__main__":
    main()
