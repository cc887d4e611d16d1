"""A wall clock that a test can move on, with the long sleeps that wait for it."""

import asyncio
import time


class Clock:
    def __init__(self, monkeypatch):
        self._offset, self.sleepers = 0.0, 0
        now, sleep = time.time, asyncio.sleep

        async def sleep_by_this_clock(seconds):
            if seconds < 1:
                return await sleep(seconds)
            until = time.time() + seconds
            self.sleepers += 1
            try:
                while time.time() < until:
                    await sleep(0.005)
            finally:
                self.sleepers -= 1
            return None

        monkeypatch.setattr(time, "time", lambda: now() + self._offset)
        monkeypatch.setattr(asyncio, "sleep", sleep_by_this_clock)

    def advance(self, seconds):
        self._offset += seconds
