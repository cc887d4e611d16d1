"""What happened to one request. Every stage adds to the trace, and `ledger_row.py` turns it into the ledger's row."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from cortex.check.verdict import Verdict
from cortex.model.prompt import Prompt, Reply
from cortex.recall.misses import Recalls
from cortex.routing.route import ModelContext, Route
from gateway.engine.senders import Sender
from gateway.ledger.rows import Purpose, Status, UpstreamRound
from gateway.logs import describe, log
from gateway.upstream.prices import Tariff


def _new_id() -> str:
    """Ids that rise with time keep the ledger's index compact."""
    return f"rq_{int(time.time() * 1e3):011x}{random.getrandbits(40):010x}"


def milliseconds_since(moment: float) -> float:
    return round((perf_counter() - moment) * 1e3, 3)


@dataclass(frozen=True, slots=True)
class Renewal:
    """A request of the gateway's own, which keeps a cache alive."""

    tariff: Tariff
    cached_tokens: int
    sender: Sender


@dataclass(slots=True)
class Trace:
    time: float
    id: str = field(default_factory=_new_id)
    began: float = field(default_factory=perf_counter)
    caller: str = ""
    upstream: str = ""
    mode: str = ""
    format: str = ""
    """Empty for a request that asks no model for a reply, or that another gateway books."""
    streamed: bool = False
    header: Callable[[bytes], str] = lambda name: ""
    """Gives a header of the client's request."""
    renewal: Renewal | None = None

    prompt: Prompt | None = None
    model: ModelContext | None = None
    route: Route | None = None
    """Of the first call that was answered. In observe mode, the route that would have been taken."""
    fell_back: bool = False
    """In the end the client's own history was sent."""
    reply: Reply = field(default_factory=lambda: Reply(()))
    """As the client got it."""
    conversation: str = ""

    calls: list[UpstreamRound] = field(default_factory=list)
    recalls: int = 0
    recalled: list[str] = field(default_factory=list)
    would_recall: Recalls = field(default_factory=Recalls)
    """In observe mode, what the reply shows that the model would have needed back."""
    verdict: Verdict = Verdict.UNMEASURED
    defects: list[str] = field(default_factory=list)
    repair: str = ""
    head_was_warm: bool = False
    """Another request had the same system text and tools lately, so they were cached with or without the gateway."""
    prompt_was_cut: bool = False
    """The upstream counted far less than it was sent, so no saving can be worked out."""

    status: Status = Status.OK
    has_own_fault: bool = False
    http_status: int = 0
    added_ms: float = 0
    latency_ms: float = 0
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_call(self, purpose: Purpose, estimated_tokens: int = 0) -> UpstreamRound:
        """Whoever makes the call fills in its status, time and usage."""
        if not self.calls:
            self.added_ms = milliseconds_since(self.began)
        self.calls.append(UpstreamRound(purpose, estimated_tokens))
        return self.calls[-1]

    def warn(self, problem: str) -> None:
        self.warnings.append(problem)
        log.warning("request_warning", request=self.id, problem=problem)

    def own_fault(self, problem: str, error: BaseException) -> None:
        """A fault of the gateway's that the request outlives. Its row says `failed`, whatever the upstream answers."""
        self.has_own_fault = True
        self.warnings.append(f"{problem} ({describe(error)})")
        log.error("gateway_failed", request=self.id, problem=problem, cause=describe(error))

    def end(self, http_status: int) -> None:
        self.http_status = http_status
        self.latency_ms = milliseconds_since(self.began)
