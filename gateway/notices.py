"""Notices by which a process tells others of its home that it runs. A notice counts only while its process lives.

Beside each is a lock. SQLite's lock works on every system and ends with its process, even after a kill.
"""

import json
import secrets
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from gateway.files import write_text
from gateway.logs import log

Content = TypeVar("Content")


def _is_alive(notice: Path) -> bool:
    lock = notice.with_suffix(".lock").absolute()
    try:
        with closing(sqlite3.connect(f"{lock.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _remove(notice: Path) -> None:
    with suppress(OSError):
        notice.unlink(missing_ok=True)
        notice.with_suffix(".lock").unlink()


def read_notices(folder: Path, kind: type[Content]) -> list[Content]:
    """Those of living processes. What a killed one has left behind is cleared away."""
    contents = []
    for notice in sorted(folder.glob("*.json")):
        if not _is_alive(notice):
            _remove(notice)
            continue
        with suppress(OSError, ValueError, msgspec.ValidationError):  # It has just ended, or is of another version.
            contents.append(msgspec.convert(json.loads(notice.read_bytes()), kind))
    return contents


class Notice:
    """A process that cannot write its notice logs that, and goes on."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{secrets.token_hex(8)}.json"
        self._lock: sqlite3.Connection | None = None

    def _take_lock(self) -> sqlite3.Connection:
        folder = self._path.parent
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        read_notices(folder, object)  # Or a gateway that is killed again and again would fill the folder.
        lock = sqlite3.connect(self._path.with_suffix(".lock"), check_same_thread=False)
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
        return lock

    def post(self, content: object) -> None:
        """Replaces what was posted before."""
        try:
            self._lock = self._lock or self._take_lock()
            # The json module takes a path that is not UTF-8, and msgspec's does not.
            write_text(self._path, json.dumps(msgspec.to_builtins(content)))
        except (OSError, sqlite3.Error) as error:
            log.warning("notice_not_written", cause=str(error))

    def withdraw(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
            _remove(self._path)
