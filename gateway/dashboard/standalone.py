"""The dashboard without a proxy, on loopback only."""

from contextlib import suppress
from pathlib import Path

from gateway.dashboard.app import Dashboard, Site
from gateway.errors import InputError
from gateway.proxy.guard import Guard
from gateway.settings import Settings, load_settings
from gateway.storage.databases import HOME_CALLER, open_databases
from gateway.storage.keys import KeyRing

LOOPBACK = "127.0.0.1"


def standalone_dashboard(home: Path, caller: str | None) -> Dashboard:
    """Other users of the machine can reach loopback, so it asks for a key wherever the gateway would."""
    first = load_settings(home, {"host": LOOPBACK})
    databases = open_databases(home, first)
    (keys := KeyRing(databases.keys)).start()

    def settings() -> Settings:
        with suppress(InputError):  # The settings page will name the fault.
            return load_settings(home)
        return first

    return Dashboard(Site(home, {}, databases, Guard(first, keys), settings, lambda: None, caller or HOME_CALLER))
