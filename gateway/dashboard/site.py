"""What the dashboard is given by whoever serves it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.access.callers import Callers
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER, Databases


@dataclass(frozen=True)
class Site:
    home: Path
    flags: Mapping[str, Any]
    databases: Databases
    callers: Callers
    settings: Callable[[], Settings]
    settings_changed: Callable[[], None]
    owner_sees: str = HOME_CALLER
    """Whoever owns the home may look at another caller's pages."""
