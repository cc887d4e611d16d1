"""What lives as long as the process."""

import secrets
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from gateway.errors import InputError
from gateway.ledger.rows import LedgerRow, write_rows
from gateway.proxy.guard import Guard
from gateway.runtime.housekeeping import Housekeeping
from gateway.settings import Settings, load_settings
from gateway.storage.background import BackgroundWriter
from gateway.storage.databases import open_databases
from gateway.storage.keys import KeyRing
from gateway.storage.snapshots import Snapshot, save_snapshot
from gateway.storage.states import States
from gateway.upstream.catalog import Catalog
from gateway.upstream.client import Upstream

_LEDGER_BACKLOG = 20_000
_SNAPSHOT_BACKLOG = 200


class Services:
    def __init__(self, home: Path, flags: Mapping[str, Any], *, is_private: bool = False) -> None:
        """A private gateway serves one command. It starts with no upstream, and its owner adds them to `upstreams`."""
        self.home, self.flags = home, flags
        settings = load_settings(home, flags)
        configured = {} if is_private else settings.all_upstreams()
        self.upstreams = {name: Upstream(name, it, settings.ca_bundle) for name, it in configured.items()}
        if not (self.upstreams or is_private):
            raise InputError("no upstream: give --upstream URL, such as http://127.0.0.1:11434/v1")
        # Workers of one gateway share a marker; another gateway in a chain has its own, even on the same home.
        place = secrets.token_hex() if is_private else ascii((socket.gethostname(), home, settings.port))
        self.marker = xxh3_64_hexdigest(place.encode()).encode()
        ledger = settings.database or ascii((socket.gethostname(), home.resolve()))
        self.ledger_mark = xxh3_64_hexdigest(ledger.encode()).encode()
        self.catalog = Catalog()
        self.databases = open_databases(home, settings)
        self.keys = KeyRing(self.databases.keys)
        self.guard = Guard(settings, self.keys)
        self.states = States(self.databases.archive)
        self.shadow_states = States(None)
        self.shadow_thread = ThreadPoolExecutor(1, "observe")
        """One thread, so that a conversation's requests are weighed in the order in which they were answered."""
        self.ledger = BackgroundWriter[LedgerRow]("ledger", partial(write_rows, self.databases.ledger), _LEDGER_BACKLOG)
        self.snapshots = BackgroundWriter[Snapshot]("transcripts", self._save_snapshots, _SNAPSHOT_BACKLOG)
        self.housekeeping = Housekeeping(home, flags, settings, self.databases)

    @property
    def settings(self) -> Settings:
        return self.housekeeping.settings

    def _save_snapshots(self, snapshots: Sequence[Snapshot]) -> None:
        for at, snapshot in enumerate(snapshots, 1):
            if not any(later.replaces(snapshot) for later in snapshots[at:]):
                save_snapshot(self.databases.archive, snapshot)

    async def start(self) -> None:
        self.keys.start()
        self.ledger.start()
        self.snapshots.start()
        self.housekeeping.start()

    async def stop(self) -> None:
        self.keys.stop()
        self.housekeeping.stop()
        for upstream in self.upstreams.values():
            await upstream.aclose()
        self.shadow_thread.shutdown()
        self.snapshots.close()
        self.ledger.close()
