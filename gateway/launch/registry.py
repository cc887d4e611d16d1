"""Which `gateway run` processes are alive.

Each holds a lock beside its entry. SQLite's lock works on every system and ends with its process, even after a kill.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import uuid4

from gateway.files import write_text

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
    lock = home / _FOLDER / f"{uuid4().hex}.lock"
    with ExitStack() as cleanup:
        with suppress(OSError, sqlite3.Error):
            lock.parent.mkdir(mode=0o700, exist_ok=True)
            cleanup.callback(_remove, lock)
            connection = cleanup.enter_context(closing(sqlite3.connect(lock)))
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN EXCLUSIVE")
            write_text(lock.with_suffix(".json"), json.dumps(asdict(run)))
        yield


def _remove(lock: Path) -> None:
    with suppress(OSError):
        lock.with_suffix(".json").unlink(missing_ok=True)
        lock.unlink()


def _is_held(lock: Path) -> bool:
    try:
        with closing(sqlite3.connect(lock, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def live_runs(home: Path) -> list[Run]:
    """Oldest first. What a killed run has left behind is cleared away."""
    runs = []
    for entry in (home / _FOLDER).glob("*.json"):
        lock = entry.with_suffix(".lock")
        if _is_held(lock):
            with suppress(FileNotFoundError):  # It has just ended.
                runs.append(Run(**json.loads(entry.read_bytes())))
        else:
            _remove(lock)
    return sorted(runs, key=lambda run: run.started)
