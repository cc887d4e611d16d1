"""What all the turns of one process share: storage, and what is known of each model."""

from collections.abc import Sequence
from functools import partial

from cortex.model.prompt import Reply
from gateway.engine.ledger_row import ledger_row
from gateway.engine.observing import ObservedMisses
from gateway.engine.trace import Trace
from gateway.engine.turn import Turn
from gateway.ledger.misses import UnwrittenRow, write_with_causes
from gateway.ledger.rows import LedgerRow
from gateway.settings import Settings
from gateway.storage.background import BackgroundWriter
from gateway.storage.databases import Databases
from gateway.storage.snapshots import Snapshot, save_snapshot
from gateway.storage.states import States
from gateway.upstream.catalog import Catalog

_LEDGER_BACKLOG = 20_000
_SNAPSHOT_BACKLOG = 200


class Engine:
    def __init__(self, databases: Databases) -> None:
        self.databases = databases
        self.catalog = Catalog()
        self.states = States(databases.archive)
        self.observed_states = States(None)
        """Observe mode stores no content, so its folds stay in memory."""
        self.observed_misses = ObservedMisses()
        self.ledger = BackgroundWriter[UnwrittenRow](
            "ledger", partial(write_with_causes, databases.ledger), _LEDGER_BACKLOG
        )
        self.snapshots = BackgroundWriter[Snapshot]("transcripts", self._save_snapshots, _SNAPSHOT_BACKLOG)

    def start(self) -> None:
        self.ledger.start()
        self.snapshots.start()

    def stop(self) -> None:
        """Writes out whatever is waiting."""
        self.snapshots.close()
        self.ledger.close()

    def close_turn(self, turn: Turn, relayed: Reply | None = None) -> None:
        if snapshot := turn.close(relayed):
            self.snapshots.add(snapshot)

    def record(self, trace: Trace, settings: Settings) -> LedgerRow:
        """Queue the request's ledger row, and give it. No one waits for it to be written."""
        try:
            unwritten = ledger_row(trace, settings)
        except Exception as error:
            trace.own_fault("the request's figures could not be worked out", error)
            trace.route = None
            unwritten = ledger_row(trace, settings)
        self.ledger.add(unwritten)
        return unwritten.row

    def _save_snapshots(self, snapshots: Sequence[Snapshot]) -> None:
        for at, snapshot in enumerate(snapshots, 1):
            if not any(later.replaces(snapshot) for later in snapshots[at:]):
                save_snapshot(self.databases.archive, snapshot)
