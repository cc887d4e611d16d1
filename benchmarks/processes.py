"""A gateway as its own process, for what a thread cannot show: signals, memory, sockets and limits."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

_LISTENING = re.compile(r"event=listening url=(\S+)/v1")


class GatewayProcess:
    """`gateway serve` on a free loopback port. Its log lies beside its home."""

    def __init__(
        self, home: Path, upstream: str, flags: Sequence[str] = (), variables: Mapping[str, str] | None = None
    ) -> None:
        self.home, self._log = home, home.with_name(f"{home.name}.log")
        command = [sys.executable, "-m", "gateway", "serve", "--home", str(home), "--upstream", f"{upstream}/v1"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--port", "0", "--mode", "intervene", *flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=environment | dict(variables or {}),
            )
        self.status = psutil.Process(self.process.pid)
        while not (listening := _LISTENING.search(self.log)):
            if self.process.poll() is not None:
                raise RuntimeError(f"the gateway did not start: {self.log}")
            time.sleep(0.02)
        self.url = listening[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in (self.status, *self.status.children()):
                process.kill()
        self.process.wait()

    @property
    def log(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")

    @property
    def memory_mb(self) -> float:
        return round(self.status.memory_info().rss / 2**20, 1)

    @property
    def sockets(self) -> int:
        return len(self.status.net_connections("tcp"))
