"""Plain records that add up, the same for a ledger and for a replay of logs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum

from cortex.spending.causes import Cause, Share


class By(StrEnum):
    DAY = "day"
    MODEL = "model"
    PROJECT = "project"
    CONVERSATION = "conversation"
    CLIENT = "client"
    CALLER = "caller"
    CAUSE = "cause"


@dataclass(frozen=True, slots=True)
class Spend:
    """What some requests really cost. Dollars cover those that have a price."""

    requests: int = 0
    unpriced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    bill: float = 0
    """Input and output, in uncached input tokens."""
    usd_spent: float = 0
    usd_saved: float = 0
    usd_would_save: float = 0
    """By the gateway, on requests that it only observed or read in a log."""

    def __add__(self, other: Spend) -> Spend:
        return Spend(*[getattr(self, it.name) + getattr(other, it.name) for it in fields(Spend)])

    @property
    def is_priced(self) -> bool:
        """At least in part."""
        return self.usd_spent > 0


@dataclass(frozen=True, slots=True)
class ConversationFacts:
    start: float | None = None
    client: str = ""
    project: str = ""
    title: str = ""
    session: str = ""
    caller: str = ""


@dataclass(frozen=True, slots=True)
class Group:
    """One line of a breakdown. The name is empty where it is not known."""

    name: str
    spend: Spend
    conversation: ConversationFacts | None = None


def dearest_first(groups: Iterable[Group]) -> list[Group]:
    """Groups of the same name become one, unless they are conversations."""
    merged: dict[tuple[str, ConversationFacts | None], Spend] = {}
    for group in groups:
        key = group.name, group.conversation
        merged[key] = merged[key] + group.spend if key in merged else group.spend
    found = [Group(name, spend, conversation) for (name, conversation), spend in merged.items()]
    return sorted(found, key=lambda it: (-it.spend.usd_spent, -it.spend.bill, it.name))


@dataclass(slots=True)
class CauseSum:
    cause: Cause
    name: str
    requests: int = 0
    """Those that have a share of this cause."""
    uses: int = 0
    bill: float = 0
    usd: float = 0


@dataclass(slots=True)
class CauseSums:
    """Iterates dearest first."""

    _sums: dict[tuple[Cause, str], CauseSum] = field(default_factory=dict)

    def add(self, more: CauseSum) -> None:
        key = more.cause, more.name
        if (total := self._sums.get(key)) is None:
            total = self._sums[key] = CauseSum(*key)
        total.requests += more.requests
        total.uses += more.uses
        total.bill += more.bill
        total.usd += more.usd

    def add_request(self, shares: Iterable[Share], usd_per_token: float | None) -> None:
        for cause, name, bill, uses in shares:
            self.add(CauseSum(cause, name, 1, uses, bill, bill * (usd_per_token or 0)))

    def add_all(self, others: Iterable[CauseSum]) -> None:
        for other in others:
            self.add(other)

    def __iter__(self) -> Iterator[CauseSum]:
        return iter(sorted(self._sums.values(), key=lambda it: (-it.usd, -it.bill, it.cause, it.name)))
