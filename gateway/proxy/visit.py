"""One admitted request, and the calls that it makes upstream."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

import httpx

from cortex.check.contract import Contract, parse_contract
from cortex.text.secrets import mask_secrets
from gateway.contracts import load_contract
from gateway.errors import HttpError, InputError
from gateway.ledger.rows import LedgerRow, Purpose, Status, UpstreamRound
from gateway.logs import describe, log
from gateway.proxy.client import Client
from gateway.proxy.headers import for_client, without
from gateway.runtime.services import Services
from gateway.settings import Settings
from gateway.upstream.client import CREDENTIAL_HEADERS, Headers, Upstream, chunks
from gateway.wire.base import Wire
from gateway.wire.codings import Undecodable, decode, is_plain
from gateway.wire.jsonio import loads
from gateway.wire.request import Request
from gateway.wire.shapes import Malformed, TooDeep, TooManyValues

Value = TypeVar("Value")

# Reading a body of this size takes a few milliseconds at worst; a thread would cost most requests more.
_INLINE_BYTES = 1 << 20
_LONGEST_LABEL = 120
_CONTRACT_NAME = re.compile(r"[\w-][\w.-]{0,99}")


@lru_cache(maxsize=256)
def label(text: str) -> str:
    """A client's or provider's name for something, fit for the ledger."""
    return "".join(filter(str.isprintable, mask_secrets(text[: 4 * _LONGEST_LABEL])))[:_LONGEST_LABEL]


@lru_cache(maxsize=64)
def _inline_contract(text: str) -> Contract:
    return parse_contract(loads(text))


@dataclass(slots=True)
class Leg:
    """One call upstream, from the arrival of its response's head."""

    response: httpx.Response
    record: UpstreamRound
    began: float
    body: bytes | None = None
    """Of an error that has been read."""

    async def close(self) -> None:
        self.record.ms = self.record.ms or round((time.perf_counter() - self.began) * 1e3, 2)
        await self.response.aclose()


@dataclass(slots=True)
class Visit:
    services: Services
    settings: Settings
    client: Client
    row: LedgerRow
    began: float
    upstream: Upstream
    target: bytes
    """Path and query, without the upstream's name."""
    headers: Headers
    body: bytes
    legs: list[Leg] = field(default_factory=list)
    afterwards: Callable[[], Awaitable[None]] | None = None
    """The accounting, which runs however the request ends, once the client no longer waits."""
    _requests: dict[Wire, Request | None] = field(default_factory=dict)
    _has_fault: bool = False

    async def close(self) -> None:
        for leg in self.legs:
            await leg.close()
        afterwards, self.afterwards = self.afterwards, None
        try:
            if afterwards:
                await afterwards()
        except Exception as error:
            self.warn("the request could not be accounted for", error)
        if self._has_fault:
            self.row.status = Status.FAILED

    def warn(self, problem: str, error: BaseException | None = None) -> None:
        problem += f" ({describe(error)})" if error else ""
        self.row.detail.warnings.append(problem)
        log.warning("request_warning", request=self.row.id, problem=problem)

    def fault(self, problem: str, error: BaseException) -> None:
        """A fault of the gateway's that the request outlives. Its row says `failed`, whatever the upstream answers."""
        self._has_fault = True
        self.row.detail.warnings.append(f"{problem} ({describe(error)})")
        log.error("gateway_failed", request=self.row.id, problem=problem, cause=describe(error))

    async def work(self, task: Callable[[], Value], heavy: bool) -> Value:
        """Whatever may take long or wait for a database leaves the event loop."""
        return await asyncio.to_thread(task) if heavy else task()

    def _read(self, wire: Wire) -> Request | None:
        try:
            request = Request(wire, decode(self.body, self.client.header(b"content-encoding"), self.settings.max_body))
        except TooDeep:
            raise HttpError(400, "too_deeply_nested", "The body's JSON is nested too deeply.") from None
        except TooManyValues as error:
            if self.row.mode == "intervene":  # Unread, a folded conversation would go upstream whole.
                raise HttpError(413, "too_many_values", f"The gateway cannot read this body: {error}.") from None
            self.row.detail.reasons.append(f"the body cannot be read: {error}")
        except Undecodable as error:
            self.row.detail.reasons.append(f"the body cannot be read: {error}")
        except Malformed:
            self.row.detail.reasons.append(f"the body is not a {wire.name} request that the gateway can read")
        except HttpError:
            raise
        except Exception as error:
            self.fault("the request could not be read, and went as it came", error)
        else:
            self.row.requested_model, self.row.streamed = label(request.prompt.model[:500]), int(request.stream)
            return request
        return None

    @property
    def is_large(self) -> bool:
        return len(self.body) > _INLINE_BYTES or not is_plain(self.client.header(b"content-encoding"))

    async def read_request(self, wire: Wire) -> Request | None:
        """None for a body that the gateway does not understand, which is the upstream's to judge."""
        if wire not in self._requests:
            self._requests[wire] = await self.work(lambda: self._read(wire), self.is_large)
        request, pinned = self._requests[wire], self.upstream.model
        if pinned and (request is None or request.prompt.model != pinned):
            asked = f"asks for {request.prompt.model[:_LONGEST_LABEL]!r}" if request else "cannot be read"
            raise HttpError(
                400, "model_not_allowed", f"This gateway is pinned to the model {pinned!r}; the request {asked}."
            )
        return request

    def budget(self) -> int | None:
        if not (value := self.client.header(b"x-gateway-budget").strip()):
            return None
        if not re.fullmatch(r"[0-9]{1,12}", value) or not int(value):
            raise HttpError(400, "invalid_budget", "X-Gateway-Budget must be a whole number of tokens above 0.")
        return int(value)

    def contract(self) -> Contract | None:
        if not (value := self.client.header(b"x-gateway-contract").strip()):
            return None
        path = self.services.home / "contracts" / f"{value}.json"
        try:
            if value.startswith("{"):
                return _inline_contract(value)
            if _CONTRACT_NAME.fullmatch(value) and path.is_file():
                return load_contract(path)
            cause = "it is neither JSON nor the name of a file in the home's contracts folder"
        except (ValueError, RecursionError, InputError) as error:
            cause = str(error).replace(str(path.parent), "contracts")
        raise HttpError(400, "invalid_contract", f"X-Gateway-Contract: {cause}")

    def probe_headers(self) -> Headers:
        wanted = (*CREDENTIAL_HEADERS, b"anthropic-version", b"anthropic-beta", b"x-gateway-via")
        return [(b"content-type", b"application/json"), *(header for header in self.headers if header[0] in wanted)]

    async def send(self, body: bytes | None = None, purpose: Purpose = Purpose.ANSWER, tokens: int = 0) -> Leg:
        """Without a body, the client's own bytes go."""
        headers = self.headers if body is None else without(self.headers, b"content-encoding", b"content-digest")
        if purpose is not Purpose.ANSWER:  # Under the same key, a provider would repeat its first answer.
            headers = without(headers, b"idempotency-key")
        record, began = UpstreamRound(purpose, tokens), time.perf_counter()
        if not self.row.detail.rounds:
            self.row.added_ms = round((began - self.began) * 1e3, 3)
        self.row.detail.rounds.append(record)
        response = await self.upstream.send(self.client.scope["method"], self.target, headers, body or self.body)
        record.http_status = response.status_code
        self.legs.append(Leg(response, record, began))
        return self.legs[-1]

    async def relay(self, leg: Leg, body: bytes | None = None) -> None:
        """Pass a response on as it is. `body` is given where it has been read already."""
        status, body = leg.response.status_code, leg.body if body is None else body
        self.row.status = Status.OK if status < 400 else Status.UPSTREAM_ERROR
        # A page of the upstream's would share the dashboard's origin, and could read the archive through it.
        opens_page = self.client.header(b"sec-fetch-mode") == "navigate" or "html" in self.client.header(b"accept")
        sandbox = [(b"content-security-policy", b"sandbox")] * opens_page
        await self.client.start(status, for_client(leg.response) + sandbox)
        if body is None:
            async for chunk in chunks(leg.response):
                await self.client.write(chunk)
        await self.client.end(body or b"")
