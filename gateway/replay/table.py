"""A replay as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gateway.replay.outcome import Outcome, totals

_NAME_CHARS = 28
_HEADER = ("conversation", "requests", "bill", "saved", "tokens", "peak context", "folds", "misses")
_NOTE = (
    "Estimates, each without -> with the gateway. The bill is for input, at cache prices: in dollars where the\n"
    "model's price is known, else in uncached tokens. A miss, a reply that used folded text, is charged as a recall."
)


def _short(count: float) -> str:
    return f"{count / 1e6:.1f}M" if count >= 999_500 else f"{count / 1e3:.0f}k" if count >= 1_000 else f"{count:.0f}"


def _row(name: str, figures: dict[str, Any]) -> tuple[str, ...]:
    def pair(key: str) -> str:
        return f"{_short(figures[f'{key}_without'])} -> {_short(figures[f'{key}_with'])}"

    in_dollars = figures["usd_with"] is not None and not figures.get("unpriced_conversations")
    bill = f"${figures['usd_without']:,.2f} -> ${figures['usd_with']:,.2f}" if in_dollars else pair("bill")
    name = "".join(char if char.isprintable() else "?" for char in name)
    name = name if len(name) <= _NAME_CHARS else "..." + name[3 - _NAME_CHARS :]
    requests, folds, misses = (f"{figures[key]:,}" for key in ("requests", "folds", "misses"))
    return name, requests, bill, f"{figures['bill_saved']:.1%}", pair("tokens"), pair("peak"), folds, misses


def table(outcomes: Sequence[Outcome]) -> str:
    total = totals(outcomes)
    rows = [_HEADER, *(_row(Path(each.name).name, each.summary()) for each in outcomes), _row("total", total)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    spread = (
        f"Saved: {total['bill_saved']:.1%} in all, {total['median_saved']:.1%} in the median conversation, "
        f"{total['worst_saved']:.1%} in the worst. Misses: {total['miss_rate']:.1%} of requests."
    )
    return "\n".join([*lines, "", spread, _NOTE])
