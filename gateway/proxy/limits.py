"""Holds a named key to its monthly cap and its rate. A key with neither never waits for the database."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from functools import cached_property, partial

from archive.sql import Sql, StorageError
from cortex.routing.route import RequestKind
from gateway.errors import HttpError
from gateway.ledger.rows import LedgerRow
from gateway.logs import log
from gateway.relay.routes import HistoryRoute
from gateway.storage.databases import HOME_CALLER, in_memory
from gateway.storage.key_usage import Spending, Spent, take_turn
from gateway.storage.keys import KeyLimits, KeyRing

# What a capped key is charged for a model without a known price: that of a dear one.
ASSUMED_INPUT_USD = 5 / 1e6
ASSUMED_CACHE_READ_USD = 0.5 / 1e6
ASSUMED_OUTPUT_USD = 25 / 1e6
_BYTES_PER_TOKEN = 4
_FREE_METHODS = ("GET", "HEAD", "OPTIONS", "DELETE")


class Billing(Enum):
    """What the provider charges for a request."""

    FREE = auto()
    BY_TOKEN = auto()
    UNKNOWN = auto()
    """Embeddings, images, batches and all else that the gateway only relays."""


def billing_of(method: str, route: HistoryRoute | None) -> Billing:
    if route:
        return Billing.FREE if route.kind is RequestKind.COUNT else Billing.BY_TOKEN
    return Billing.FREE if method in _FREE_METHODS else Billing.UNKNOWN


def _assumed_cost(row: LedgerRow, body_bytes: int) -> float:
    if row.input_tokens or row.output_tokens:
        uncached = row.input_tokens - row.cache_read_tokens
        input_usd = uncached * ASSUMED_INPUT_USD + row.cache_read_tokens * ASSUMED_CACHE_READ_USD
        return input_usd + row.output_tokens * ASSUMED_OUTPUT_USD
    was_answered = 200 <= row.http_status < 300
    return body_bytes / _BYTES_PER_TOKEN * ASSUMED_INPUT_USD if was_answered else 0


def _over_cap(caller: str, spent: Spent, cap: float, user_agent: str) -> HttpError:
    """With a status that the client does not retry: the SDKs would retry a 429, and Codex a 402 too."""
    status = 400 if user_agent.lower().startswith("codex") else 402
    message = f"The access key {caller} has spent ${spent.usd:,.2f} of its monthly cap of ${cap:,.2f}"
    if spent.assumed_usd:
        message += f" (${spent.assumed_usd:,.2f} at an assumed price, on models whose own is not known)"
    message += f". It works again next month (UTC), or after: gateway key set {caller} --monthly-usd N"
    return HttpError(status, "monthly_cap_reached", message, headers={"x-should-retry": "false"})


def _over_rate(caller: str, rpm: int, room_at: float) -> HttpError:
    wait_s = max(math.ceil(room_at - time.time()), 1)
    message = f"The access key {caller} is at its limit of {rpm:,} requests a minute. Try again in {wait_s} s."
    return HttpError(429, "rate_limit_exceeded", message, headers={"retry-after": str(wait_s)})


class Limiter:
    """While the database fails, each process holds keys to their limits by what it knows itself."""

    def __init__(self, keys: KeyRing, sql: Sql) -> None:
        self._keys = keys
        self._sql = sql
        self._threads = ThreadPoolExecutor(4, "limits")  # A refusal must not queue behind searches and folds.
        self._room_at: dict[tuple[str, int], float] = {}
        """By caller and rate. Until then a refusal needs no database."""
        self._warned: set[str] = set()
        self.spending = Spending(sql)

    def start(self) -> None:
        self.spending.start()

    def stop(self) -> None:
        """Stores whatever spending is waiting."""
        self._threads.shutdown()
        self.spending.close()

    async def admit(self, caller: str, billing: Billing, user_agent: str = "") -> None:
        """Raises a HttpError for a key that is at a limit. A refused request counts towards neither."""
        limits = self._keys.limits_of(caller)
        if limits is None or (limits.monthly_usd is None and limits.rpm is None):
            return
        if limits.monthly_usd is not None and billing is Billing.UNKNOWN:
            message = f"The gateway cannot tell what this route costs, so the capped access key {caller} cannot use it."
            raise HttpError(403, "route_not_metered", message)
        if limits.rpm and (room_at := self._room_at.get((caller, limits.rpm), 0)) > time.time():
            raise _over_rate(caller, limits.rpm, room_at)
        check = partial(self._check, caller, limits, billing, user_agent)
        await asyncio.get_running_loop().run_in_executor(self._threads, check)

    async def admit_renewal(self, caller: str) -> None:
        """Nothing is spent for a key that has been revoked, has expired or is at a limit."""
        if caller != HOME_CALLER and not self._keys.is_valid(caller):
            raise HttpError(401, "invalid_access_key", "The access key is no longer valid.")
        await self.admit(caller, Billing.BY_TOKEN)

    def _check(self, caller: str, limits: KeyLimits, billing: Billing, user_agent: str) -> None:
        if limits.monthly_usd is not None and billing is Billing.BY_TOKEN:
            spent = self.spending.read(caller)
            if spent.usd >= limits.monthly_usd:
                raise _over_cap(caller, spent, limits.monthly_usd, user_agent)
        if limits.rpm:
            try:
                room_at = take_turn(self._sql, caller, limits.rpm)
            except StorageError:
                room_at = take_turn(self._own_database, caller, limits.rpm)
            if room_at is not None:
                self._room_at[caller, limits.rpm] = room_at
                raise _over_rate(caller, limits.rpm, room_at)

    @cached_property
    def _own_database(self) -> Sql:
        return in_memory().keys

    def charge(self, row: LedgerRow, billing: Billing, body_bytes: int) -> None:
        """Adds a finished request to its key's spending. A key without a cap may get one later in the month."""
        limits = self._keys.limits_of(row.caller)
        if limits is None or billing is not Billing.BY_TOKEN:
            return
        is_capped = limits.monthly_usd is not None
        if row.cost is not None:
            self.spending.add(row.caller, Spent(row.cost), store_at_once=is_capped)
        elif is_capped and (usd := _assumed_cost(row, body_bytes)):
            self.spending.add(row.caller, Spent(usd, assumed_usd=usd), store_at_once=True)
            if row.caller not in self._warned:
                self._warned.add(row.caller)
                log.warning("price_assumed", request=row.id, caller=row.caller, model=row.requested_model)
