"""The geometry of the charts. Positions are percentages of the plot, so it fits any width and text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.ledger.report import Section
from gateway.ledger.rollups import DAY, HOUR
from gateway.ledger.rows import LedgerRow
from gateway.ledger.wording import count, dollars, percent

# A window far above the conversation would flatten its lines.
_WINDOW_IN_VIEW = 3


def compact(number: float) -> str:
    rounded = float(f"{number:.3g}")
    size, suffix = next(
        (it for it in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(rounded) >= it[0]), (1, "")
    )
    return f"{rounded / size:zg}{suffix}"


@dataclass(frozen=True)
class Axis:
    top: float
    ticks: list[tuple[float, str]]

    @classmethod
    def reaching(cls, peak: float, label: Callable[[float], str]) -> "Axis":
        peak = peak or 4
        power = 10 ** math.floor(math.log10(peak / 4))
        step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if 4 * power * factor >= peak)
        steps = math.ceil(peak / step)
        return cls(steps * step, [(100 - 100 * n / steps, label(n * step)) for n in range(steps + 1)])

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.top, 2)


def _spread(total: int, label: Callable[[int], str]) -> list[tuple[float, str]]:
    """Up to four labels, each in the middle of its slot."""
    return [(100 * (slot + 0.5) / total, label(slot)) for slot in sorted({total * n // 8 for n in (1, 3, 5, 7)})]


@dataclass(frozen=True)
class Bar:
    x: float
    with_y: float
    without_y: float
    title: str


@dataclass(frozen=True)
class BillChart:
    axis: Axis
    labels: list[tuple[float, str]]
    bars: list[Bar]
    width: float
    unit: str


def bill_chart(section: Section, since: float | None, now: float, step: int) -> BillChart:
    in_dollars = section.totals.weighed_in_dollars
    amount: Callable[[float], str] = dollars if in_dollars else compact
    bills = {
        start: (it.usd_with, it.usd_without) if in_dollars else (it.bill_with, it.bill_without)
        for start, it in section.periods.items()
    }
    first = int(min(since or now - 6 * step, *bills)) // step * step
    slots = int(max(now, *bills) - first) // step + 1

    def when(start: int) -> str:
        if step >= DAY:
            return datetime.fromtimestamp(start, UTC).strftime("%d %b")
        return datetime.fromtimestamp(start).strftime("%a %H:%M" if step > HOUR else "%H:%M")

    axis = Axis.reaching(max(map(max, bills.values())), (lambda it: f"${compact(it)}") if in_dollars else compact)
    bars = [
        Bar(
            round(100 * ((start - first) // step + 0.1) / slots, 3),
            axis.y(with_),
            axis.y(without),
            f"{when(start)}: {amount(with_)} with the gateway, {amount(without)} without "
            f"({percent(1 - with_ / without)} less), {count(section.periods[start].requests, 'request')}",
        )
        for start, (with_, without) in bills.items()
        if without
    ]
    labels = _spread(slots, lambda slot: when(first + slot * step))
    return BillChart(axis, labels, bars, round(40 / slots, 3), "dollars" if in_dollars else "uncached input tokens")


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    row: LedgerRow


@dataclass(frozen=True)
class ContextChart:
    axis: Axis
    labels: list[tuple[float, str]]
    with_points: list[Mark]
    without_points: list[Mark]
    window: int | None
    window_y: float | None


def context_size(row: LedgerRow, side: str) -> int:
    """Of the first round alone; `side` is view (with the gateway) or own (without)."""
    return round(float(row.detail.features.get(f"{side}_tokens", 0) * row.detail.features.get("token_ratio", 1)))


def context_chart(rows: Sequence[LedgerRow], first_number: int) -> ContextChart | None:
    if not (peak := max((context_size(row, side) for row in rows for side in ("view", "own")), default=0)):
        return None
    window = next((row.window_tokens for row in reversed(rows) if row.window_tokens), None)
    shown = window if window and window <= _WINDOW_IN_VIEW * peak else 0
    axis = Axis.reaching(max(peak, shown), compact)

    def points(side: str) -> list[Mark]:
        sized = ((slot, row, context_size(row, side)) for slot, row in enumerate(rows))
        return [Mark(round(100 * (slot + 0.5) / len(rows), 2), axis.y(size), row) for slot, row, size in sized if size]

    labels = _spread(len(rows), lambda slot: f"#{first_number + slot:,}")
    return ContextChart(axis, labels, points("view"), points("own"), window, axis.y(shown) if shown else None)
