"""An SDK as the client of a relayed request. The relay writes its response, and the SDK reads that as a stream."""

import asyncio
import types
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Generator, Iterator
from typing import Any

from gateway.relay.ends import ClientEnd, ClientLeft
from gateway.upstream.response import Headers

Serving = Coroutine[Any, Any, None]


@types.coroutine
def _hand_over() -> Generator[None, None, None]:
    """Suspend the relay until the SDK wants more."""
    yield


class BlockingClient(ClientEnd):
    """Runs the relay a piece at a time, whenever the SDK reads."""

    response_headers: Headers

    def begin(self, serving: Serving) -> None:
        """Returns once the response has its head."""
        self._serving: Serving | None = serving
        self._unread: deque[bytes] = deque()
        while self._serving and not self.status:
            self._run_on(self._serving)

    def _run_on(self, serving: Serving) -> None:
        self._serving = None
        try:
            serving.send(None)
        except StopIteration:
            return
        self._serving = serving

    async def _send_head(self, status: int, headers: Headers) -> None:
        self.response_headers = headers

    async def _send_body(self, data: bytes, is_last: bool) -> None:
        self._unread.append(data)
        if not is_last:  # After the last piece the relay runs to its end, since the SDK may never read again.
            await _hand_over()

    def __iter__(self) -> Iterator[bytes]:
        while self._unread or self._serving:
            if self._unread:
                yield self._unread.popleft()
            elif self._serving:
                self._run_on(self._serving)

    def close(self) -> None:
        serving, self._serving = self._serving, None
        if serving:
            try:
                serving.throw(ClientLeft)
            except StopIteration:
                return


class AsyncClient(ClientEnd):
    """Runs the relay as a task of its own."""

    response_headers: Headers

    async def begin(self, serving: Serving) -> None:
        """Returns once the response has its head."""
        self._unread: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._task = asyncio.create_task(serving)
        self._task.add_done_callback(lambda _: self._unread.put_nowait(None))
        try:
            if await self._unread.get() is None:
                await self._task
        except asyncio.CancelledError:
            await self.aclose()
            raise

    async def _send_head(self, status: int, headers: Headers) -> None:
        self.response_headers = headers
        self._unread.put_nowait(b"")

    async def _send_body(self, data: bytes, is_last: bool) -> None:
        self._unread.put_nowait(data)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (data := await self._unread.get()) is not None:
            yield data
        await self._task

    async def aclose(self) -> None:
        if not self.finished:
            self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)
