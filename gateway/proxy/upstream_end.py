"""The proxy's end towards the upstream."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial

from gateway.engine.steps import Lane
from gateway.relay.ends import UpstreamEnd, Value
from gateway.relay.headers import for_discovery
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.client import Upstream
from gateway.upstream.response import Headers, Response


class ProxiedUpstream(UpstreamEnd):
    def __init__(self, upstream: Upstream, method: str, target: bytes, lanes: Mapping[Lane, Executor]) -> None:
        """`target` is the path and query, without the upstream's name. Other lanes use the event loop's threads."""
        self.url = upstream.base_url
        self.pinned_model = upstream.model
        self._upstream = upstream
        self._method = method
        self._target = target
        self._lanes = lanes

    async def send(self, headers: Headers, body: bytes) -> Response:
        return await self._upstream.send(self._method, self._target, headers, body)

    async def discover(self, facts: ModelFacts, headers: Headers, may_load: bool) -> None:
        await facts.refresh(partial(self._upstream.ask, for_discovery(headers)), self._upstream.nearby, may_load)

    async def run_slow(self, work: Callable[[], Value], lane: Lane = Lane.SHARED) -> Value:
        return await asyncio.get_running_loop().run_in_executor(self._lanes.get(lane), work)
