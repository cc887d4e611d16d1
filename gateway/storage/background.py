"""Writes that no request waits for. They are made in batches, and a failed batch is tried again."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from archive.sql import BadValue, StorageError
from gateway.logs import describe, log

Item = TypeVar("Item")

_INTERVAL_S = 0.5
_BATCH = 2_000


class BackgroundWriter(Generic[Item]):
    def __init__(self, name: str, write: Callable[[Sequence[Item]], None], backlog: int) -> None:
        self._name = name
        self._write = write
        self._waiting: deque[Item] = deque(maxlen=backlog)
        self._batch: list[Item] = []
        self._closing = threading.Event()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.problem = ""
        self.dropped = 0

    def start(self) -> None:
        self._thread.start()

    def add(self, item: Item) -> None:
        """Never blocks: beyond the backlog, the oldest item is dropped and counted."""
        if len(self._waiting) == self._waiting.maxlen:
            self.dropped += 1
        self._waiting.append(item)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if unwritten := len(self._batch) + len(self._waiting):
            log.error("write_abandoned", what=self._name, items=unwritten)

    def _run(self) -> None:
        while not self._closing.wait(_INTERVAL_S):
            self.flush()
        self.flush()

    def flush(self) -> None:
        """Write what is waiting now, as far as the database takes it."""
        with self._writing:
            self._write_batches()

    def _write_batches(self) -> None:
        while self._batch or self._waiting:
            if not self._batch:
                self._batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            try:
                self._write_or_drop(self._batch)
            except StorageError as error:
                if self.problem != str(error):
                    log.error("write_failed", what=self._name, cause=str(error))
                self.problem = str(error)
                return
            if self.problem:
                log.info("write_recovered", what=self._name)
            self._batch = []
            self.problem = ""

    def _write_or_drop(self, items: Sequence[Item]) -> None:
        """An item that can never be written is dropped alone, so that it costs and holds up no other."""
        try:
            self._write(items)
        except Exception as error:
            if isinstance(error, StorageError) and not isinstance(error, BadValue):
                raise
            if half := len(items) // 2:
                self._write_or_drop(items[:half])
                self._write_or_drop(items[half:])
            else:
                self.dropped += 1
                log.error("write_dropped", what=self._name, cause=describe(error))
