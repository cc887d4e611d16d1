"""Sums over requests. Each field carries the SQL for what one row adds to it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from cortex.spending.sums import Spend

# A client asked a model for a reply. The gateway's own renewals count only in tokens and bills.
ASKED = "format <> '' AND decision <> 'renew'"
ERRORS = f"{ASKED} AND status NOT IN ('ok', 'cancelled')"
_RENEWED = "decision = 'renew'"


def _sum(expression: str) -> Any:
    return field(default=0, metadata={"sql": expression})


def _where(condition: str, amount: str = "1") -> Any:
    return _sum(f"CASE WHEN {condition} THEN {amount} ELSE 0 END")


def _dollars(bill: str) -> Any:
    return _sum(f"{bill} * COALESCE(usd_per_token, 0)")


@dataclass(frozen=True, slots=True)
class Totals:
    """Of one mode. The sides with and without the gateway mean what they do in a row."""

    requests: int = _where(ASKED)
    relayed: int = _where("format = ''")
    """To other routes, or refused before they were read. They count in nothing else."""
    errors: int = _where(ERRORS)
    estimated: int = _sum("estimated")
    unpriced: int = _where("usd_per_token IS NULL AND input_tokens > 0")
    folds: int = _where("decision = 'fold'")
    fallbacks: int = _where("decision = 'fallback'")
    recalls: int = _sum("recalls")
    refetches: int = _sum("refetches")
    defects: int = _sum("defects")
    repairs: int = _sum("repairs")
    verified: int = _where("verdict IN ('DETERMINISTICALLY VERIFIED', 'CONTRACT VERIFIED')")
    failed: int = _where("verdict = 'FAILED'")
    input_tokens: int = _sum("input_tokens")
    cache_read_tokens: int = _sum("cache_read_tokens")
    cache_write_tokens: int = _sum("cache_write_tokens")
    output_tokens: int = _sum("output_tokens")
    cache_known_tokens: int = _where("estimated = 0", "input_tokens")
    """Input whose cache counts the provider reported."""
    cache_hit_tokens: int = _where("estimated = 0", "cache_read_tokens")
    tokens_with: int = _sum("tokens_with")
    tokens_without: int = _sum("tokens_without")
    bill_with: float = _sum("bill_with")
    bill_without: float = _sum("bill_without")
    output_bill: float = _sum("output_bill")
    repair_bill: float = _sum("repair_bill")
    usd_with: float = _dollars("bill_with")
    usd_without: float = _dollars("bill_without")
    usd_output: float = _dollars("output_bill")
    usd_repairs: float = _dollars("repair_bill")
    usd_spent: float = _sum("COALESCE(cost, 0)")
    added_ms: float = _where(ASKED, "added_ms")
    latency_ms: float = _where(ASKED, "latency_ms")
    made_to_fit: int = _sum("made_to_fit")
    renewals: int = _where(_RENEWED)
    renewal_bill: float = _where(_RENEWED, "bill_with")
    usd_renewals: float = _where(_RENEWED, "bill_with * COALESCE(usd_per_token, 0)")

    @classmethod
    def of(cls, parts: Iterable[Totals]) -> Totals:
        return cls(*map(sum, zip(*map(_values, parts), strict=True)))

    def spend(self, mode: str) -> Spend:
        is_observed, usd_saved = mode == "observe", self.usd_without - self.usd_with
        return Spend(
            requests=self.requests,
            unpriced=self.unpriced,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            bill=(self.bill_without if is_observed else self.bill_with) + self.output_bill,
            usd_spent=self.usd_spent,
            usd_saved=0 if is_observed else usd_saved,
            usd_would_save=usd_saved if is_observed else 0,
        )

    @property
    def has_traffic(self) -> bool:
        return bool(self.requests or self.renewals)

    @property
    def priced(self) -> bool:
        return self.usd_without > 0 or self.usd_spent > 0

    @property
    def weighed_in_dollars(self) -> bool:
        """Where prices allow it, so that a saving on a cheap model does not pass for one on a dear model."""
        return self.priced and not self.unpriced

    @property
    def bills(self) -> tuple[float, float, float]:
        """Input with the gateway, input without it, and output."""
        if self.weighed_in_dollars:
            return self.usd_with, self.usd_without, self.usd_output
        return self.bill_with, self.bill_without, self.output_bill

    @property
    def bill_saved(self) -> float:
        """Share of the input bill, net of every hidden round."""
        with_, without, _ = self.bills
        return (without - with_) / without if without else 0.0

    @property
    def whole_bill_saved(self) -> float:
        with_, without, output = self.bills
        return (without - with_) / (without + output) if without else 0.0

    @property
    def tokens_saved(self) -> int:
        return self.tokens_without - self.tokens_with

    @property
    def usd_saved(self) -> float | None:
        """On the requests that have a price."""
        return self.usd_without - self.usd_with if self.priced else None

    @property
    def cache_hit_rate(self) -> float | None:
        return self.cache_hit_tokens / self.cache_known_tokens if self.cache_known_tokens else None

    @property
    def mean_added_ms(self) -> float | None:
        return self.added_ms / self.requests if self.requests else None


MEASURES: dict[str, str] = {measure.name: measure.metadata["sql"] for measure in fields(Totals)}
_values = attrgetter(*MEASURES)
