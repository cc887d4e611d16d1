"""The geometry of the charts. Positions are percentages of the plot, so it fits any width and text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from cortex.routing.route import Decision
from gateway.ledger.explaining import prompt_sizes
from gateway.ledger.report import Section
from gateway.ledger.rollups import DAY, HOUR, WEEK
from gateway.ledger.rows import LedgerRow
from gateway.ledger.wording import count, dollars, percent

# A window far above the conversation would flatten its lines.
_WINDOW_IN_VIEW = 3
_MOST_STEPS = 4
_FEWEST_PERIODS = 6
_BAR_SHARE = 0.4
"""Of its period's width, for each of the two bars."""
_TARGET_REACH = 6
"""How far to each side of a fold's dot a finger may land, in percent of the plot."""
_BAR_WORDS = {DAY: ", by UTC day", WEEK: ", by seven days"}


def compact(number: float) -> str:
    """Three digits at most, as in 1.83k."""
    rounded = float(f"{number:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:zg}{suffix}"
    return f"{rounded:zg}"


class Label(NamedTuple):
    position: float
    text: str


@dataclass(frozen=True)
class Axis:
    top: float
    ticks: list[Label]

    @classmethod
    def reaching(cls, peak: float, label: Callable[[float], str]) -> "Axis":
        """From zero to at least the peak, in up to four round steps."""
        peak = peak or _MOST_STEPS
        power = 10 ** math.floor(math.log10(peak / _MOST_STEPS))
        step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if _MOST_STEPS * power * factor >= peak)
        steps = math.ceil(peak / step)
        ticks = [Label(100 - 100 * number / steps, label(number * step)) for number in range(steps + 1)]
        return cls(steps * step, ticks)

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.top, 2)


def _middle(slot: int, slots: int) -> float:
    return round(100 * (slot + 0.5) / slots, 2)


def _spread(slots: int, label: Callable[[int], str]) -> list[Label]:
    """Up to four labels, evenly apart."""
    labelled = sorted({slots * eighth // 8 for eighth in (1, 3, 5, 7)})
    return [Label(_middle(slot, slots), label(slot)) for slot in labelled]


@dataclass(frozen=True)
class Bar:
    x: float
    with_y: float
    without_y: float
    title: str


@dataclass(frozen=True)
class BillChart:
    axis: Axis
    labels: list[Label]
    bars: list[Bar]
    width: float
    unit: str
    bar_words: str


def _period_name(start: int, step: int) -> str:
    if step >= DAY:
        return datetime.fromtimestamp(start, UTC).strftime("%d %b")
    return datetime.fromtimestamp(start).strftime("%a %H:%M" if step > HOUR else "%H:%M")


def bill_chart(section: Section, since: float | None, now: float, step: int) -> BillChart:
    """A pair of bars for each period of `step` seconds: the input bill without the gateway, and with it."""
    amount: Callable[[float], str]
    if section.totals.weighed_in_dollars:
        unit, sign, amount = "dollars", "$", dollars
        bills = {start: (totals.usd_with, totals.usd_without) for start, totals in section.periods.items()}
    else:
        unit, sign, amount = "uncached input tokens", "", compact
        bills = {start: (totals.bill_with, totals.bill_without) for start, totals in section.periods.items()}
    first = int(min(since or now - _FEWEST_PERIODS * step, *bills)) // step * step
    slots = int(max(now, *bills) - first) // step + 1
    peak = max(max(pair) for pair in bills.values())
    axis = Axis.reaching(peak, lambda tick: sign + compact(tick))
    bars = []
    for start, (with_gateway, without) in bills.items():
        if not without:
            continue
        title = (
            f"{_period_name(start, step)}: {amount(with_gateway)} with the gateway, {amount(without)} without "
            f"({percent(1 - with_gateway / without)} less), {count(section.periods[start].requests, 'request')}"
        )
        slot = (start - first) // step
        x = round(100 * (slot + 0.5 - _BAR_SHARE) / slots, 3)
        bars.append(Bar(x=x, with_y=axis.y(with_gateway), without_y=axis.y(without), title=title))
    labels = _spread(slots, lambda slot: _period_name(first + slot * step, step))
    return BillChart(
        axis, labels, bars, width=round(100 * _BAR_SHARE / slots, 3), unit=unit, bar_words=_BAR_WORDS.get(step, "")
    )


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    row: LedgerRow


@dataclass(frozen=True)
class FoldMark(Mark):
    """With the strip of the plot that opens it. Strips never overlap, however close the dots are."""

    left: float
    width: float


@dataclass(frozen=True)
class ContextChart:
    axis: Axis
    labels: list[Label]
    lines: dict[str, list[list[Mark]]]
    """The stretches of the line "without" the gateway, and of the line with it in each mode."""
    folds: list[FoldMark]
    recalls: list[Mark]
    window: int | None
    window_y: float | None


def _with_strips(folds: Sequence[Mark]) -> list[FoldMark]:
    places = [-math.inf, *[fold.x for fold in folds], math.inf]
    marks = []
    for before, fold, after in zip(places, folds, places[2:], strict=False):
        left = max(fold.x - _TARGET_REACH, (before + fold.x) / 2)
        right = min(fold.x + _TARGET_REACH, (fold.x + after) / 2)
        marks.append(FoldMark(fold.x, fold.y, fold.row, left=round(left, 3), width=round(right - left, 3)))
    return marks


def context_chart(rows: Sequence[LedgerRow], first_number: int) -> ContextChart | None:
    """None where no request has a size."""
    sized = [(_middle(slot, len(rows)), row, sizes) for slot, row in enumerate(rows) if (sizes := prompt_sizes(row))]
    peak = max((max(sizes) for _, _, sizes in sized), default=0)
    if not peak:
        return None
    window = next((row.window_tokens for row in reversed(rows) if row.window_tokens), None)
    plotted_window = window if window and window <= _WINDOW_IN_VIEW * peak else 0
    axis = Axis.reaching(max(peak, plotted_window), compact)
    with_gateway = [Mark(x, axis.y(sizes.with_gateway), row) for x, row, sizes in sized]
    without = [Mark(x, axis.y(sizes.without), row) for x, row, sizes in sized]
    lines: dict[str, list[list[Mark]]] = {"without": [without], "intervene": [], "observe": []}
    for mode, stretch in groupby(with_gateway, key=lambda mark: mark.row.mode):
        lines[mode].append(list(stretch))
    return ContextChart(
        axis=axis,
        labels=_spread(len(rows), lambda slot: f"#{first_number + slot:,}"),
        lines=lines,
        folds=_with_strips([mark for mark in with_gateway if mark.row.decision == Decision.FOLD]),
        recalls=[mark for mark in with_gateway if mark.row.recalls],
        window=window,
        window_y=axis.y(plotted_window) if plotted_window else None,
    )
