"""The dashboard without a proxy, on loopback only."""

from contextlib import suppress
from pathlib import Path

from gateway.access.callers import Callers
from gateway.dashboard.app import Dashboard
from gateway.dashboard.site import Site
from gateway.errors import InputError
from gateway.settings import Settings, load_settings
from gateway.storage.databases import HOME_CALLER, open_databases
from gateway.storage.keys import KeyRing

LOOPBACK = "127.0.0.1"


def standalone_dashboard(home: Path, caller: str | None) -> Dashboard:
    first = load_settings(home, {"host": LOOPBACK})
    databases = open_databases(home, first)
    (keys := KeyRing(databases.keys)).start()

    def settings() -> Settings:
        with suppress(InputError):  # The settings page will name the fault.
            return load_settings(home)
        return first

    return Dashboard(Site(home, {}, databases, Callers(first, keys), settings, lambda: None, caller or HOME_CALLER))
