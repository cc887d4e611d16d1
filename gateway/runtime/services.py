"""What lives as long as the process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway.engine.engine import Engine
from gateway.errors import InputError
from gateway.proxy.chain import Chain
from gateway.proxy.guard import Guard
from gateway.proxy.handler import Proxy
from gateway.proxy.limits import Limiter
from gateway.runtime.housekeeping import Housekeeping
from gateway.settings import Settings, load_settings
from gateway.storage.databases import open_databases
from gateway.storage.keys import KeyRing
from gateway.upstream.client import Upstream


class Services:
    def __init__(self, home: Path, flags: Mapping[str, Any], *, is_private: bool = False) -> None:
        """A private gateway serves one command. It starts with no upstream, and its owner adds them to `upstreams`."""
        self.home, self.flags = home, flags
        settings = load_settings(home, flags)
        configured = {} if is_private else settings.all_upstreams()
        self.upstreams = {name: Upstream(name, it, settings.ca_bundle) for name, it in configured.items()}
        if not (self.upstreams or is_private):
            raise InputError("no upstream: give --upstream URL, such as http://127.0.0.1:11434/v1")
        self.databases = open_databases(home, settings)
        self.keys = KeyRing(self.databases.keys)
        self.guard = Guard(settings, self.keys)
        self.limiter = Limiter(self.keys, self.databases.keys)
        self.engine = Engine(self.databases)
        self.housekeeping = Housekeeping(home, flags, settings, self.databases, is_private=is_private)
        chain = Chain(home, settings, is_private)
        self.proxy = Proxy(home, lambda: self.settings, self.engine, self.guard, self.limiter, self.upstreams, chain)

    @property
    def settings(self) -> Settings:
        return self.housekeeping.settings

    async def start(self) -> None:
        self.keys.start()
        self.limiter.start()
        self.engine.start()
        self.housekeeping.start()

    async def stop(self) -> None:
        self.keys.stop()
        self.housekeeping.stop()
        await self.proxy.stop()
        for upstream in self.upstreams.values():
            await upstream.aclose()
        self.limiter.stop()
        self.engine.stop()
