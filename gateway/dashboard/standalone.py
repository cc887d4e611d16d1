"""The dashboard without a proxy, on loopback only."""

from functools import partial
from pathlib import Path

from gateway.access.callers import Callers
from gateway.dashboard.app import Dashboard
from gateway.dashboard.site import Site
from gateway.settings import file_values, validated, variable_values
from gateway.settings.in_force import running_gateways
from gateway.storage.databases import HOME_CALLER, open_databases
from gateway.storage.keys import KeyRing

LOOPBACK = "127.0.0.1"
# A fault in any other setting must not keep a person from the page on which to mend it.
_NEEDED = ("database", "access_key_env", "allowed_hosts")


def standalone_dashboard(home: Path, caller: str | None) -> Dashboard:
    values = file_values(home) | variable_values()
    settings = validated({name: values[name] for name in _NEEDED if name in values})
    databases = open_databases(home, settings)
    keys = KeyRing(databases.keys)
    keys.start()
    site = Site(
        home=home,
        databases=databases,
        callers=Callers(settings, keys),
        allowed_hosts=settings.allowed_hosts,
        gateways=partial(running_gateways, home),
        is_standalone=True,
        owner_sees=caller or HOME_CALLER,
    )
    return Dashboard(site)
