"""The figures of a replay. A bill is counted in uncached input tokens, so that unpriced models have one too."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

_SUMMED = ("requests", "bill_without", "bill_with", "tokens_without", "tokens_with", "folds", "misses")


def _saved(with_gateway: float, without: float) -> float:
    return round(1 - with_gateway / without, 4) if without else 0.0


@dataclass
class Outcome:
    name: str
    model: str
    usd_per_token: float | None
    requests: int = 0
    bill_without: float = 0
    bill_with: float = 0
    tokens_without: int = 0
    tokens_with: int = 0
    peak_without: int = 0
    peak_with: int = 0
    folds: int = 0
    misses: int = 0

    @property
    def bill_saved(self) -> float:
        return _saved(self.bill_with, self.bill_without)

    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"bill_saved": self.bill_saved} | _dollars([self])


def _dollars(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    priced = [(outcome, outcome.usd_per_token) for outcome in outcomes if outcome.usd_per_token is not None]
    return {
        f"usd_{side}": round(sum(getattr(o, f"bill_{side}") * price for o, price in priced), 4) if priced else None
        for side in ("without", "with")
    }


def totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Of one conversation or more. Dollars cover those whose model has a price."""
    sums = {name: sum(getattr(outcome, name) for outcome in outcomes) for name in _SUMMED}
    savings = [outcome.bill_saved for outcome in outcomes]
    return (
        sums
        | _dollars(outcomes)
        | {
            "bill_saved": _saved(sums["bill_with"], sums["bill_without"]),
            "median_saved": round(median(savings), 4),
            "worst_saved": min(savings),
            "tokens_saved": _saved(sums["tokens_with"], sums["tokens_without"]),
            "miss_rate": round(sums["misses"] / sums["requests"], 4),
            "peak_without": max(outcome.peak_without for outcome in outcomes),
            "peak_with": max(outcome.peak_with for outcome in outcomes),
            "unpriced_conversations": sum(outcome.usd_per_token is None for outcome in outcomes),
        }
    )
