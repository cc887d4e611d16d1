"""What a running gateway does by itself: it follows its settings file, and it applies retention."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway.errors import InputError
from gateway.logs import log
from gateway.settings import CONFIG_FILE, LIVE, Settings, load_settings
from gateway.settings.in_force import InForce, gateway_notice, in_force
from gateway.storage.databases import Databases
from gateway.storage.retention.sweeper import Sweeper

_WATCH_S = 0.25


class Housekeeping:
    def __init__(
        self, home: Path, flags: Mapping[str, Any], settings: Settings, databases: Databases, *, is_private: bool
    ) -> None:
        self._home = home
        self._flags = flags
        self._is_private = is_private
        self._notice = gateway_notice(home)
        self._stopping = threading.Event()
        self._reloading = threading.Lock()
        self._loaded = self._stamp()
        self.settings = settings
        """The last good ones. A reload replaces the object, so a request keeps those that it began with."""
        self.settings_problem = ""
        self.sweeper = Sweeper(databases, lambda: self.settings)

    def in_force(self) -> InForce:
        return in_force(self.settings, self._flags, is_private=self._is_private)

    def start(self) -> None:
        self._notice.post(self.in_force())
        threading.Thread(target=self._watch, name="settings", daemon=True).start()
        self.sweeper.start()

    def stop(self) -> None:
        self._stopping.set()
        self.sweeper.stop()
        with self._reloading:
            self._notice.withdraw()

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = (self._home / CONFIG_FILE).stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _watch(self) -> None:
        previous = self._loaded
        while not self._stopping.wait(_WATCH_S):
            stamp = self._stamp()
            # An editor may empty the file before it writes, so a change counts once it has stood for one look.
            if stamp == previous and stamp != self._loaded:
                self._loaded = stamp
                self.reload()
            previous = stamp

    def reload(self) -> None:
        """Takes what can change while the gateway runs, and logs what needs a restart."""
        with self._reloading:
            try:
                new = load_settings(self._home, self._flags)
            except (InputError, OSError) as error:
                self.settings_problem = str(error)
                log.error("settings_refused", cause=str(error))
                return
            self.settings_problem = ""
            changed = {name for name in Settings.model_fields if getattr(new, name) != getattr(self.settings, name)}
            if live := changed & LIVE:
                self.settings = self.settings.model_copy(update={name: getattr(new, name) for name in live})
                log.info("settings_reloaded", changed=",".join(sorted(live)))
                if not self._stopping.is_set():
                    self._notice.post(self.in_force())
            if changed - LIVE:
                log.warning("settings_need_restart", changed=",".join(sorted(changed - LIVE)))
