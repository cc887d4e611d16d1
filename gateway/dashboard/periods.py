"""The period that a page shows, and links that keep it."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import Depends, Query

from gateway.ledger.rollups import DAY, HOUR, MINUTE


class Period(NamedTuple):
    label: str
    length: int | None
    bar_length: int

    def start(self, now: float) -> float | None:
        """On a full minute or hour, so that it is easy to say, and the figures of a live page hold still."""
        if self.length is None:
            return None
        grain = min(self.bar_length, HOUR)
        return (now - self.length) // grain * grain


PERIODS = {
    "1h": Period("Hour", HOUR, 2 * MINUTE),
    "24h": Period("Day", DAY, HOUR),
    "7d": Period("Week", 7 * DAY, 6 * HOUR),
    "30d": Period("Month", 30 * DAY, DAY),
    "all": Period("All", None, DAY),
}


def _chosen(period: Annotated[str, Query(alias="range")] = "") -> str:
    return period if period in PERIODS else ""


ChosenPeriod = Annotated[str, Depends(_chosen)]
"""A key of `PERIODS`, or empty where the address names none."""


def shortest_period_over(age: float) -> str:
    return next((name for name, period in PERIODS.items() if period.length and age < period.length), "30d")


def short_time(moment: float) -> str:
    then = datetime.fromtimestamp(moment)
    year = "" if then.year == datetime.now().year else f" {then.year}"
    return f"{then.day} {then:%b}{year}, {then:%H:%M}"


def time_zone() -> str:
    now = time.localtime()
    offset = time.strftime("%z", now)
    return f"{now.tm_zone} (UTC{offset[:3]}:{offset[3:]})" if now.tm_gmtoff else "UTC"


def period_words(since: float | None) -> str:
    span = "All that the ledger holds" if since is None else f"From {short_time(since)} until now"
    return f"{span}. Times are in {time_zone()}."


@dataclass(frozen=True)
class Link:
    """Makes the address of a page, in the period that is being looked at."""

    period: str

    def __call__(self, path: str = "", **parameters: object) -> str:
        """A parameter that is None is left out."""
        given = {"range": self.period or None} | parameters
        query = urlencode({name: value for name, value in given.items() if value is not None})
        return f"/dashboard/{path}?{query}" if query else f"/dashboard/{path}"
