"""What the dashboard is given by whoever serves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.access.callers import Callers
from gateway.settings.in_force import InForce
from gateway.storage.databases import HOME_CALLER, Databases


@dataclass(frozen=True)
class Site:
    home: Path
    databases: Databases
    callers: Callers
    allowed_hosts: Sequence[str]
    gateways: Callable[[], list[InForce]]
    """The gateway that serves the pages. For the standalone dashboard, all that run on the home."""
    settings_changed: Callable[[], None] = lambda: None
    is_standalone: bool = False
    owner_sees: str = HOME_CALLER
    """Whoever owns the home may look at another caller's pages."""
