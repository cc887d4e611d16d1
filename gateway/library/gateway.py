"""The library's front door."""

import atexit
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

from archive.store import Archive
from gateway.engine.engine import Engine
from gateway.ledger.report import build_report
from gateway.library.manual import ManualTurn, complete
from gateway.library.sdk import wrapped
from gateway.settings import find_home, load_settings, validated
from gateway.storage import databases
from gateway.storage.retention.sweeper import Sweeper
from gateway.wire.jsonio import Json

SdkClient = TypeVar("SdkClient")


class Gateway:
    """Storage and settings for any number of clients and threads. It opens no port.

    `home` is the folder that the `gateway` command uses too. With `in_memory`, no file is read or written.
    Any other argument is a setting, such as `keep_rounds=4`.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None, *, in_memory: bool = False, **settings: Any) -> None:
        if in_memory and home is not None:
            raise ValueError("give a home or in_memory=True, not both")
        chosen = {"mode": "intervene"} | settings
        given_home = None if home is None else Path(home)
        self.home = None if in_memory else find_home(given_home)
        if self.home:
            self.settings = load_settings(self.home, chosen)
            storage = databases.open_databases(self.home, self.settings)
        else:
            self.settings = validated(chosen)
            storage = databases.in_memory()
        self._engine = Engine(storage)
        self._sweeper = Sweeper(storage, lambda: self.settings)
        self._engine.start()
        self._sweeper.start()
        atexit.register(self.close)

    def wrap(self, client: SdkClient) -> SdkClient:
        """A copy of an `openai` or `anthropic` client, sync or async, whose requests go through this gateway."""
        return wrapped(client, self._engine, self.settings, self.home)

    def begin(self, request: Json, format: str = "chat") -> ManualTurn:
        """Start a turn that you send yourself. `format` is chat, messages or responses."""
        return ManualTurn(self._engine, self.settings, request, format)

    def complete(self, request: Json, send: Callable[[Json], Json], format: str = "chat") -> Json:
        """The reply to a request. `send` is called for the request and for each hidden round."""
        return complete(self.begin(request, format), send)

    def recall(self, pointer: str) -> str | None:
        """The exact text behind an id such as rc_k3x7q2mwa5."""
        return Archive(self._engine.databases.archive, databases.HOME_CALLER).get(pointer)

    def report(self) -> Json:
        """The ledger's totals, as `gateway report --json` gives them."""
        self._engine.ledger.flush()
        return build_report(self._engine.databases.ledger).as_json()

    def close(self) -> None:
        """Write out the ledger and stop. This also happens when the process ends."""
        atexit.unregister(self.close)
        self._sweeper.stop()
        self._engine.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()


@cache
def _gateway_at(home: Path) -> Gateway:
    return Gateway(home)


def wrap(client: SdkClient) -> SdkClient:
    """`Gateway.wrap` with the default home and its settings."""
    return _gateway_at(find_home()).wrap(client)
