"""The settings that running gateways really use, which a flag, a variable or a fault sets apart from the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from cortex.settings.units import shown
from gateway.notices import Notice, read_notices
from gateway.settings import LIVE, TABLES, Settings, variable_for, variable_values

_FOLDER = "running"


class InForce(msgspec.Struct, frozen=True):
    name: str
    origin: str | None
    """Where clients on this machine reach it. None for the gateway of one command, or a port chosen by the system."""
    upstreams: dict[str, str]
    """URLs by name."""
    values: dict[str, str]
    """Of the settings that can change while it runs, as a person would type them."""
    overruled: dict[str, str]
    """By setting, the flag or variable that wins over the file."""

    def keeps(self, setting: str) -> str:
        value = self.values.get(setting) or "its own value"
        return f"{self.name} keeps {value}, which is set by {self.overruled[setting]}."


def local_host(settings: Settings) -> str:
    """Where this machine reaches a gateway with these settings."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)


def local_url(settings: Settings) -> str:
    host = local_host(settings)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def in_force(settings: Settings, flags: Mapping[str, Any], *, is_private: bool = False) -> InForce:
    """Of a gateway in this process."""
    values = {name: shown(Settings.model_fields[name], getattr(settings, name)) for name in LIVE - TABLES.keys()}
    overruled = {name: f"the variable {variable_for(name)}" for name in variable_values()}
    overruled |= {name: f"the flag --{name.replace('_', '-')}" for name, value in flags.items() if value is not None}
    if is_private:
        # Where it listens is its own affair, and no flag of the user's.
        overruled = {name: by for name, by in overruled.items() if name in LIVE}
        return InForce(
            "The gateway of a running command", origin=None, upstreams={}, values=values, overruled=overruled
        )
    origin = local_url(settings) if settings.port else None
    return InForce(
        name=f"The gateway at {origin}" if origin else "The gateway",
        origin=origin,
        upstreams={name: upstream.url for name, upstream in settings.all_upstreams().items()},
        values=values,
        overruled=overruled,
    )


def gateway_notice(home: Path) -> Notice:
    """On which a gateway posts its `InForce`."""
    return Notice(home / _FOLDER)


def running_gateways(home: Path) -> list[InForce]:
    """Workers of one gateway count once."""
    gateways = []
    for gateway in read_notices(home / _FOLDER, InForce):
        if gateway not in gateways:
            gateways.append(gateway)
    return gateways
