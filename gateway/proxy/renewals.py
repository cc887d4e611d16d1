"""Keep a conversation's cache alive through a pause, by sending its last request again for no output.

The request and its credential stay in this process's memory, and are never stored. Deadlines go by the wall clock,
since a sleeping laptop stops every other one.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from archive.sql import StorageError
from gateway.engine.engine import Engine
from gateway.engine.renewing import Pause, begin_renewal, has_hit, is_over, note_renewed, pause_after, renewals_for
from gateway.engine.trace import Trace, milliseconds_since
from gateway.errors import HttpError
from gateway.ledger.rows import Status
from gateway.logs import describe, log
from gateway.relay.context import RequestContext
from gateway.relay.ends import ClientEnd, UpstreamEnd
from gateway.relay.headers import without
from gateway.settings import Settings
from gateway.upstream.response import Headers
from gateway.wire import WIRES
from gateway.wire.codings import decode
from gateway.wire.renewal import renewal_body

MOST_HELD_BYTES = 64 << 20
_OVERHEAD_BYTES = 16 << 10
# A renewal that arrives after the expiry would pay for a whole rewrite.
_LEAST_LEAD_S = 5
# The ledger is read well before the first renewal is due, so that a slow database cannot make that late.
_DECISION_LEAD_S = 40
_ANSWER_S = 60
_SUB_AGENT_HEADERS = (b"x-claude-code-agent-id", b"x-parent-session-id")


@dataclass(frozen=True, slots=True)
class _LastRequest:
    upstream: UpstreamEnd
    headers: Headers
    body: bytes


def _is_subscription(headers: Headers) -> bool:
    """Its quota is not known to follow list prices, so nothing is spent on its behalf."""
    is_login = any(name == b"authorization" and b"sk-ant-oat" in value for name, value in headers)
    return is_login or any(name == b"anthropic-beta" and b"oauth-" in value for name, value in headers)


def _is_finished_sub_agent(client: ClientEnd, trace: Trace) -> bool:
    return not trace.reply.calls and any(map(client.header, _SUB_AGENT_HEADERS))


class Renewer:
    def __init__(
        self,
        engine: Engine,
        current_settings: Callable[[], Settings],
        admit: Callable[[str], Awaitable[None]],
        record: Callable[[Trace], None],
    ) -> None:
        """`admit` raises `HttpError` for a caller who may not spend now."""
        self._engine = engine
        self._current_settings = current_settings
        self._admit = admit
        self._record = record
        self._waiting: dict[tuple[str, str], tuple[asyncio.Task[None], int]] = {}
        """By caller and conversation, oldest first, each with the bytes that it holds."""
        self._held_bytes = 0

    def after(self, context: RequestContext) -> None:
        """Call this once a request is over. It takes the place of its conversation's earlier one."""
        trace = context.trace
        key = trace.caller, trace.conversation
        self._drop(key)
        pause = pause_after(trace, context.settings, time.time())
        if pause is None or _is_subscription(context.headers) or _is_finished_sub_agent(context.client, trace):
            return
        answered = next(call for call in context.calls if call.record.http_status == 200)
        last = None
        if trace.mode == "intervene":
            body = answered.body
            if body is context.body:
                body = decode(body, context.client.header(b"content-encoding"), context.settings.max_body)
            headers = without(context.headers, b"content-encoding", b"content-digest", b"idempotency-key")
            last = _LastRequest(context.upstream, headers, body)
        held_bytes = _OVERHEAD_BYTES + (len(last.body) if last else 0)
        self._waiting[key] = asyncio.create_task(self._keep_alive(pause, last, trace.time)), held_bytes
        self._held_bytes += held_bytes
        while self._held_bytes > MOST_HELD_BYTES:
            self._drop(next(iter(self._waiting)))

    async def stop(self) -> None:
        tasks = [task for task, _ in self._waiting.values()]
        for key in list(self._waiting):
            self._drop(key)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _drop(self, key: tuple[str, str]) -> None:
        if waiting := self._waiting.pop(key, None):
            task, held_bytes = waiting
            self._held_bytes -= held_bytes
            task.cancel()

    async def _keep_alive(self, pause: Pause, last: _LastRequest | None, cached_at: float) -> None:
        """Without a request, each renewal is only booked for when it was due: that is observe mode's estimate."""
        interval_s, latest_s = pause.renewable.interval_s, pause.renewable.lifetime_s - _LEAST_LEAD_S
        try:
            await asyncio.sleep(cached_at + interval_s - _DECISION_LEAD_S - time.time())
            count = await asyncio.to_thread(renewals_for, self._engine, pause, self._current_settings())
            for _ in range(count):
                due = cached_at + interval_s
                await asyncio.sleep(due - time.time())
                if not await self._may_renew(pause) or (last and time.time() > cached_at + latest_s):
                    break
                cached_at = time.time() if last else due
                if not await self._renew(pause, last, cached_at):
                    break
                await asyncio.to_thread(note_renewed, self._engine, pause, cached_at)
        except (StorageError, HttpError) as error:
            log.warning("renewal_skipped", conversation=pause.conversation, cause=str(error))
        except Exception as error:
            log.error("gateway_failed", problem="the cache could not be renewed", cause=describe(error))
        self._drop((pause.caller, pause.conversation))

    async def _may_renew(self, pause: Pause) -> bool:
        settings = self._current_settings()
        if not settings.renew_cache or await asyncio.to_thread(is_over, self._engine, pause):
            return False
        if pause.mode == "intervene":
            await self._admit(pause.caller)
        return True

    async def _renew(self, pause: Pause, last: _LastRequest | None, now: float) -> bool:
        """Whether the cache is alive again. Every renewal is booked, however it ends."""
        trace = begin_renewal(pause, now)
        try:
            return last is None or await self._send(pause, last, trace)
        except asyncio.CancelledError:
            trace.status = Status.CANCELLED
            raise
        except (HttpError, TimeoutError):
            trace.status = Status.BROKEN
            return False
        finally:
            trace.end(trace.calls[0].http_status if trace.calls else 0)
            self._record(trace)

    async def _send(self, pause: Pause, last: _LastRequest, trace: Trace) -> bool:
        call = trace.calls[0]
        async with asyncio.timeout(_ANSWER_S):
            response = await last.upstream.send(last.headers, renewal_body(last.body, pause.renewable.only_head))
            call.http_status = response.status
            await response.read()
        call.ms = milliseconds_since(trace.began)
        call.usage = WIRES[pause.format].usage_in(response.json())
        if response.status != 200:
            trace.status = Status.UPSTREAM_ERROR
        if response.status in (400, 422) or (call.usage and call.usage.output):
            trace.warn("this upstream does not take a request for no output, so its cache is not renewed")
            facts = self._engine.catalog.facts(last.upstream.url, pause.tariff.asked_for, pause.caller, last.headers)
            facts.learn_quirks({"renews_cache": False})
            return False
        return has_hit(pause, call.usage)
