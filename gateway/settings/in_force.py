"""The settings that running gateways really use. A flag, a variable or a faulty file makes them differ from the file.

Each gateway keeps a notice in the home and holds a lock beside it. The lock ends with the process, however that ends.
"""

import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from cortex.settings.units import shown
from gateway.files import write_text
from gateway.logs import log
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


def _origin(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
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
    origin = _origin(settings) if settings.port else None
    return InForce(
        name=f"The gateway at {origin}" if origin else "The gateway",
        origin=origin,
        upstreams={name: upstream.url for name, upstream in settings.all_upstreams().items()},
        values=values,
        overruled=overruled,
    )


def _is_held(lock: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{lock.absolute().as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def running_gateways(home: Path) -> list[InForce]:
    """Workers of one gateway count once."""
    gateways = []
    for notice in sorted((home / _FOLDER).glob("*.json")):
        with suppress(OSError, msgspec.DecodeError):  # It has just stopped, or is of another version.
            gateway = msgspec.json.decode(notice.read_bytes(), type=InForce)
            if gateway not in gateways and _is_held(notice.with_suffix(".lock")):
                gateways.append(gateway)
    return gateways


def _remove(notice: Path) -> None:
    notice.unlink(missing_ok=True)
    notice.with_suffix(".lock").unlink(missing_ok=True)


class Notice:
    """Tells other processes of the home about this gateway. A gateway that cannot do that still serves."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._path = home / _FOLDER / f"{secrets.token_hex(8)}.json"
        self._lock: sqlite3.Connection | None = None

    def _take_lock(self) -> sqlite3.Connection:
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        for notice in self._path.parent.glob("*.json"):
            if not _is_held(notice.with_suffix(".lock")):
                _remove(notice)
        lock = sqlite3.connect(self._path.with_suffix(".lock"), check_same_thread=False)
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
        return lock

    def post(self, gateway: InForce) -> None:
        try:
            self._lock = self._lock or self._take_lock()
            write_text(self._path, msgspec.json.encode(gateway).decode())
        except (OSError, sqlite3.Error) as error:
            log.warning("notice_not_written", cause=str(error))

    def withdraw(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
            with suppress(OSError):
                _remove(self._path)
