"""What each named key has spent and asked for, as all workers and replicas see it.

It lies beside the keys and apart from the ledger, so that deleting ledger rows lifts no cap.
"""

import secrets
import threading
import time
from dataclasses import dataclass

from archive.sql import Sql, StorageError
from gateway.logs import log

RATE_WINDOW_S = 60
_STORE_EVERY_S = 1.0

_SUM = "SELECT COALESCE(SUM(usd), 0), COALESCE(SUM(assumed_usd), 0) FROM key_spending"
_STORE = """
    INSERT INTO key_spending (name, month, process, usd, assumed_usd) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (name, month, process) DO UPDATE SET usd = excluded.usd, assumed_usd = excluded.assumed_usd
"""
_FORGET_OLD_REQUESTS = "DELETE FROM key_requests WHERE name = ? AND time <= ?"
_ADD_REQUEST_IF_ROOM = """
    INSERT INTO key_requests (name, time, id) SELECT ?, ?, ?
    WHERE (SELECT COUNT(*) FROM key_requests WHERE name = ?) < ? ON CONFLICT DO NOTHING
"""
_WAS_ADDED = "SELECT 1 FROM key_requests WHERE name = ? AND time = ? AND id = ?"
_NTH_NEWEST = "SELECT time FROM key_requests WHERE name = ? ORDER BY time DESC LIMIT 1 OFFSET ?"


@dataclass(frozen=True, slots=True)
class Spent:
    usd: float = 0
    assumed_usd: float = 0
    """The part of `usd` that was charged at an assumed price, because the real one is not known."""

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.usd + other.usd, self.assumed_usd + other.assumed_usd)


def this_month() -> str:
    """In UTC, such as 2027-01."""
    return time.strftime("%Y-%m", time.gmtime())


def spent_this_month(sql: Sql, name: str) -> Spent:
    return Spent(*sql.query(f"{_SUM} WHERE name = ? AND month = ?", (name, this_month()))[0])


def take_turn(sql: Sql, name: str, rpm: int) -> float | None:
    """Counts a request if the last minute has room for it. Otherwise gives the time at which there will be room.

    The count and the check are one write, so processes cannot admit more than `rpm` between them.
    """
    now = time.time()
    request = name, now, secrets.randbits(62)
    sql.write([(_FORGET_OLD_REQUESTS, [(name, now - RATE_WINDOW_S)]), (_ADD_REQUEST_IF_ROOM, [(*request, name, rpm)])])
    if sql.query(_WAS_ADDED, request):
        return None
    in_the_way = sql.query(_NTH_NEWEST, (name, rpm - 1))
    return in_the_way[0][0] + RATE_WINDOW_S if in_the_way else now


class Spending:
    """A process stores its own running totals, which makes each write safe to repeat. A key's spending is their sum."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._process = secrets.randbits(62)
        # These three are by name and month.
        self._here: dict[tuple[str, str], Spent] = {}
        self._unstored: dict[tuple[str, str], Spent] = {}
        self._elsewhere: dict[tuple[str, str], Spent] = {}
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="spending", daemon=True)
        self.problem = ""

    def add(self, name: str, charge: Spent, *, store_at_once: bool) -> None:
        """Never waits for the database."""
        account = name, this_month()
        with self._lock:
            self._here[account] = self._unstored[account] = self._here.get(account, Spent()) + charge
        if store_at_once:
            self._wake.set()

    def read(self, name: str) -> Spent:
        """This month's, in all processes. While the database fails, what was last read of the others stands."""
        account = name, this_month()
        try:
            [sums] = self._sql.query(f"{_SUM} WHERE name = ? AND month = ? AND process <> ?", (*account, self._process))
            self._elsewhere[account] = Spent(*sums)
        except StorageError:
            pass  # The key ring reads the same database, and reports it.
        return self._elsewhere.get(account, Spent()) + self._here.get(account, Spent())

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closing:
            self._wake.wait(_STORE_EVERY_S)
            self._wake.clear()
            self._store()
        self._store()

    def _store(self) -> None:
        with self._lock:
            totals, self._unstored = self._unstored, {}
        if not totals:
            return
        rows = [(*account, self._process, spent.usd, spent.assumed_usd) for account, spent in totals.items()]
        try:
            self._sql.write([(_STORE, rows)])
            self.problem = ""
        except StorageError as error:
            with self._lock:
                self._unstored = totals | self._unstored
            if self.problem != str(error):
                log.error("write_failed", what="spending", cause=str(error))
            self.problem = str(error)
