"""Which `gateway run` processes are alive."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.notices import Notice, read_notices

_FOLDER = "runs"


@dataclass(frozen=True)
class Run:
    pid: int
    command: str
    """The program's name alone: its arguments may hold a prompt or a key."""
    folder: str
    mode: str
    started: float


@contextmanager
def registered(home: Path, run: Run) -> Iterator[None]:
    """A home that cannot take the entry does not stop the run."""
    notice = Notice(home / _FOLDER)
    notice.post(run)
    try:
        yield
    finally:
        notice.withdraw()


def live_runs(home: Path) -> list[Run]:
    """Oldest first."""
    return sorted(read_notices(home / _FOLDER, Run), key=lambda run: run.started)
