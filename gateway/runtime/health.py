"""How a running gateway is. Requests are served without its databases, so a fault in one only degrades it."""

from __future__ import annotations

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from archive.sql import StorageError
from gateway.storage.databases import exists, probe

if TYPE_CHECKING:
    from gateway.runtime.services import Services

SERVICE = "cortexgate"
# Container platforms give a health check one second by default.
_PATIENCE_S = 0.7


class Health:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._threads = ThreadPoolExecutor(2, "health")
        self._probes: dict[str, Future[str]] = {}

    def _probe(self, name: str) -> str:
        try:
            if exists(sql := getattr(self._services.databases, name)):
                probe(sql, name)
        except StorageError as error:
            return str(error)
        return ""

    async def _problem_of(self, name: str) -> str:
        """However many ask, one probe of each database runs at a time."""
        if name not in self._probes or self._probes[name].done():
            self._probes[name] = self._threads.submit(self._probe, name)
        done, _ = await asyncio.wait([asyncio.wrap_future(self._probes[name])], timeout=_PATIENCE_S)
        return done.pop().result() if done else "it is locked or slow to answer"

    async def report(self, detailed: bool) -> dict[str, Any]:
        """Causes name paths and hosts, so they are for the home's own caller only."""
        services = self._services
        ledger, archive = await asyncio.gather(self._problem_of("ledger"), self._problem_of("archive"))
        problems = {
            "ledger": services.engine.ledger.problem or ledger,
            "archive": services.engine.snapshots.problem or archive,
            "keys": services.keys.problem or services.limiter.spending.problem,
            "settings": services.housekeeping.settings_problem,
            "retention": services.housekeeping.sweeper.problem,
        }
        summary = {
            "service": SERVICE,
            "status": "degraded" if any(problems.values()) else "ok",
            **{part: "failing" if problem else "ok" for part, problem in problems.items()},
            "dropped": {"ledger": services.engine.ledger.dropped, "archive": services.engine.snapshots.dropped},
        }
        details = {
            "problems": [f"{part}: {problem}" for part, problem in problems.items() if problem],
            "mode": services.settings.mode,
            "upstreams": {name: str(upstream.url) for name, upstream in services.upstreams.items()},
        }
        return summary | details if detailed else summary
