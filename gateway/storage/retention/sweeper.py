"""Retention that runs by itself: just after the start, and then every hour."""

import threading
import time
from collections.abc import Callable

from archive.sql import StorageError
from gateway.logs import describe, log
from gateway.settings import Settings
from gateway.storage.databases import Databases, exists
from gateway.storage.retention.archive import apply_cleanup, plan_cleanup
from gateway.storage.retention.ledger import prune

_FIRST_SWEEP_S = 2
_LONGEST_RETRY_S = 300
_SWEEP_S = 3_600


class Sweeper:
    def __init__(self, databases: Databases, current_settings: Callable[[], Settings]) -> None:
        self._databases = databases
        self._current_settings = current_settings
        self._stopping = threading.Event()
        self._inherited_until = 0.0
        self.problem = ""

    def start(self) -> None:
        threading.Thread(target=self._run, name="retention", daemon=True).start()

    def stop(self) -> None:
        """A sweep is not waited for: each of its transactions leaves the databases whole."""
        self._stopping.set()

    def _run(self) -> None:
        pause = _FIRST_SWEEP_S
        while not self._stopping.wait(pause):
            try:
                self._sweep()
            except Exception as error:
                pause = min(2 * pause, _LONGEST_RETRY_S) if self.problem else _FIRST_SWEEP_S
                self.problem = str(error) if isinstance(error, StorageError) else describe(error)
                log.error("retention_failed", cause=self.problem)
            else:
                pause = _SWEEP_S
                self.problem = ""

    def _sweep(self) -> None:
        archive, ledger = self._databases.archive, self._databases.ledger
        settings = self._current_settings()
        now = time.time()
        if exists(archive):
            plan = plan_cleanup(archive, settings, self._inherited_until)
            apply_cleanup(archive, plan)
            if plan.texts:
                self._inherited_until = now
            if plan.holders or plan.texts:
                log.info("archive_cleaned", conversations=len(plan.holders), texts=plan.texts, bytes=plan.bytes)
        if exists(ledger) and (rows := prune(ledger, now - settings.ledger_retention)):
            log.info("ledger_pruned", requests=rows)
