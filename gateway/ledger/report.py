"""Savings by day and model. What observe mode would have saved is kept apart from what was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from archive.sql import Sql
from cortex.spending.sums import Spend
from gateway.ledger.rollups import DAY, Cell, cells_of_requests, cells_of_this_process, cells_since, totals_by
from gateway.ledger.totals import MEASURES, Totals
from gateway.ledger.wording import iso_time


@dataclass(frozen=True)
class Section:
    """The requests of one mode."""

    mode: str
    totals: Totals
    periods: dict[int, Totals]
    """By the time at which each starts."""
    models: dict[str, Totals]


@dataclass(frozen=True)
class Report:
    since: float | None
    intervene: Section
    observe: Section
    relayed: int

    @property
    def sections(self) -> list[Section]:
        return [section for section in (self.intervene, self.observe) if section.totals.has_traffic]

    @property
    def real(self) -> Totals:
        """All requests as they really went: an observed one saved nothing."""
        seen = self.observe.totals
        unsaved = replace(seen, tokens_with=seen.tokens_without, bill_with=seen.bill_without, usd_with=seen.usd_without)
        unchanged = replace(unsaved, folds=0, renewals=0, renewal_bill=0, usd_renewals=0)
        return Totals.of([self.intervene.totals, unchanged])

    @property
    def spend(self) -> Spend:
        return sum((section.totals.spend(section.mode) for section in self.sections), Spend())

    def as_json(self) -> dict[str, Any]:
        return {
            "since": iso_time(self.since) if self.since is not None else None,
            **_summary(self.real, "saved"),
            "relayed": self.relayed,
            "intervene": _section_json(self.intervene, "saved"),
            "observe": _section_json(self.observe, "would_save"),
        }


def _summary(totals: Totals, saved: str) -> dict[str, Any]:
    return {
        "requests": totals.requests,
        f"bill_{saved}": totals.bill_saved,
        f"whole_bill_{saved}": totals.whole_bill_saved,
        f"tokens_{saved}": totals.tokens_saved,
        f"usd_{saved}": totals.usd_saved,
        "usd_spent": totals.usd_spent if totals.priced else None,
        "weighed_in": "dollars" if totals.weighed_in_dollars else "tokens",
        "unpriced": totals.unpriced,
        "estimated": totals.estimated,
        "errors": totals.errors,
        "made_to_fit": totals.made_to_fit,
        "cache_hit_rate": totals.cache_hit_rate,
        "mean_added_ms": totals.mean_added_ms,
    }


def _section_json(section: Section, saved: str) -> dict[str, Any]:
    def figures(totals: Totals) -> dict[str, Any]:
        sums = {name: getattr(totals, name) for name in MEASURES if name != "relayed"}
        dollars = {name: None for name in sums if name.startswith("usd_") and not totals.priced}
        return _summary(totals, saved) | sums | dollars

    return figures(section.totals) | {
        "days": [{"day": iso_time(start)[:10]} | figures(totals) for start, totals in section.periods.items()],
        "models": [{"model": model} | figures(totals) for model, totals in section.models.items()],
    }


def _report(cells: Sequence[Cell], since: float | None = None) -> Report:
    def section(mode: str) -> Section:
        own = [cell for cell in cells if cell.mode == mode and cell.totals.has_traffic]
        models = dict(sorted(totals_by(own, "model").items(), key=lambda item: -item[1].input_tokens))
        return Section(mode, Totals.of(models.values()), totals_by(own, "start"), models)

    return Report(since, section("intervene"), section("observe"), sum(cell.totals.relayed for cell in cells))


def build_report(sql: Sql, since: float | None = None, caller: str | None = None, step: int = DAY) -> Report:
    """`since` is a Unix time, and `step` the length of a period in seconds, a multiple of a minute."""
    return _report(cells_since(sql, since, caller, step), since)


def report_of_requests(sql: Sql, ids: Sequence[str]) -> Report:
    return _report(cells_of_requests(sql, ids))


def report_of_this_process(sql: Sql) -> Report:
    return _report(cells_of_this_process(sql))
