"""What a running gateway does by itself: it follows its settings file, and it applies retention."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from archive.sql import StorageError
from gateway.errors import InputError
from gateway.ledger.pruning import prune
from gateway.logs import describe, log
from gateway.retention import apply_cleanup, plan_cleanup
from gateway.settings import CONFIG_FILE, LIVE, Settings, load_settings
from gateway.storage.space import exists

if TYPE_CHECKING:
    from gateway.runtime.services import Services

_WATCH_S = 0.25
_FIRST_SWEEP_S, _LONGEST_RETRY_S, _SWEEP_S = 2, 300, 3_600


class Housekeeping:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._stopping, self._reloading = threading.Event(), threading.Lock()
        self._loaded = self._stamp()
        self._inherited_until = 0.0
        self.settings_problem = self.retention_problem = ""

    def start(self) -> None:
        for work in (self._watch, self._sweep_now_and_then):
            threading.Thread(target=work, name="housekeeping", daemon=True).start()

    def stop(self) -> None:
        """A sweep is not waited for: each of its transactions leaves the databases whole."""
        self._stopping.set()

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = (self._services.home / CONFIG_FILE).stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _watch(self) -> None:
        seen = self._loaded
        while not self._stopping.wait(_WATCH_S):
            # An editor may empty the file before it writes, so a change counts once it has stood for one look.
            earlier, seen = seen, self._stamp()
            if seen == earlier != self._loaded:
                self._loaded = seen
                self.reload()

    def reload(self) -> None:
        """A request keeps the settings that it began with."""
        with self._reloading:
            old = self._services.settings
            try:
                new = load_settings(self._services.home, self._services.flags)
            except (InputError, OSError) as error:
                self.settings_problem = str(error)
                log.error("settings_refused", cause=str(error))
                return
            self.settings_problem = ""
            changed = {name for name in Settings.model_fields if getattr(new, name) != getattr(old, name)}
            if live := changed & LIVE:
                self._services.settings = old.model_copy(update={name: getattr(new, name) for name in live})
                log.info("settings_reloaded", changed=",".join(sorted(live)))
            if changed - LIVE:
                log.warning("settings_need_restart", changed=",".join(sorted(changed - LIVE)))

    def _sweep_now_and_then(self) -> None:
        pause = _FIRST_SWEEP_S
        while not self._stopping.wait(pause):
            try:
                self._sweep()
                self.retention_problem, pause = "", _SWEEP_S
            except Exception as error:
                pause = min(2 * pause, _LONGEST_RETRY_S) if self.retention_problem else _FIRST_SWEEP_S
                self.retention_problem = str(error) if isinstance(error, StorageError) else describe(error)
                log.error("retention_failed", cause=self.retention_problem)

    def _sweep(self) -> None:
        databases, settings, now = self._services.databases, self._services.settings, time.time()
        if exists(databases.archive):
            plan = plan_cleanup(databases.archive, settings, self._inherited_until)
            apply_cleanup(databases.archive, plan)
            self._inherited_until = now if plan.texts else self._inherited_until
            if plan.holders or plan.texts:
                log.info("archive_cleaned", conversations=len(plan.holders), texts=plan.texts, bytes=plan.bytes)
        if exists(databases.ledger) and (rows := prune(databases.ledger, now - settings.ledger_retention)):
            log.info("ledger_pruned", requests=rows)
