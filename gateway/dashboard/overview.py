"""The overview: what was saved, where the money went, and the latest work.

Every query names the viewer's caller, with one exception: the owner's overview adds up the figures of all callers.
"""

import time
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from archive.sql import Sql
from cortex.spending.advice import advice_for
from cortex.spending.sums import By
from gateway.dashboard.charts import bill_chart
from gateway.dashboard.connecting import first_steps
from gateway.dashboard.periods import PERIODS, ChosenPeriod, shortest_period_over
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.titles import Titles
from gateway.dashboard.viewers import SignedIn, Viewer
from gateway.ledger.breakdown import causes_json, groups_json
from gateway.ledger.listing import Selection, conversation_page, request_page
from gateway.ledger.report import Report, build_report
from gateway.ledger.rollups import DAY, WEEK, conditions, totals_by_caller
from gateway.ledger.spending import spend_by, spend_by_cause

_LISTED = 8
_MOST_DAILY_BARS = 60


def _first_request_time(ledger: Sql, caller: str | None) -> float | None:
    """Of a request to a model. One that was only relayed does not show that a client is set up."""
    where, values = conditions(caller)
    rows = ledger.query(f"SELECT time FROM requests WHERE {where} AND format <> '' ORDER BY time LIMIT 1", values)
    return float(rows[0][0]) if rows else None


def _causes_and_advice(site: Site, viewer: Viewer, report: Report, counted: str | None) -> dict[str, Any]:
    causes = list(spend_by_cause(site.databases.ledger, report.since, counted))
    spend = report.spend
    if {gateway.values["mode"] for gateway in site.gateways()} == {"intervene"}:
        spend = replace(spend, usd_would_save=0)  # That advice has been taken.
    how = "Set the mode to intervene under Settings." if viewer.is_owner else "Ask its owner to switch to that mode."
    return {"causes": causes_json(causes), "advice": advice_for(spend, causes, how)}


def _own_work(ledger: Sql, titles: Titles, caller: str, since: float | None) -> dict[str, Any]:
    """Titles and the names of projects are for their own caller alone."""
    latest = Selection(caller, since, page_size=_LISTED)
    conversations = conversation_page(ledger, latest).items
    rows = request_page(ledger, latest).items
    return {
        "projects": groups_json(spend_by(ledger, By.PROJECT, since, caller)),
        "conversations": conversations,
        "rows": rows,
        "titles": titles.of(caller, [*(it.id for it in conversations), *(row.conversation for row in rows)]),
    }


def _overview(site: Site, titles: Titles, viewer: Viewer, period: str, person: str) -> dict[str, Any]:
    """`person` narrows the figures of a viewer who sees everyone's. The lists are always the viewer's own."""
    ledger, now = site.databases.ledger, time.time()
    if viewer.sees_everyone:
        counted = person or None
    else:
        counted, person = viewer.caller, ""
    first_time = _first_request_time(ledger, counted)
    age = now - (first_time or now)
    period = period or shortest_period_over(age)
    since, bar_length = PERIODS[period].start(now), PERIODS[period].bar_length
    if since is None and age > _MOST_DAILY_BARS * DAY:
        bar_length = WEEK
    report = build_report(ledger, since, counted, bar_length)
    people = totals_by_caller(ledger, since) if counted is None else []
    is_own = person in ("", viewer.caller)
    return {
        "period": period,
        "since": since,
        "person": person,
        "is_own": is_own,
        "people": people if any(it.caller != viewer.caller for it in people) else [],
        "has_requests": first_time is not None,
        "report": report,
        "charts": {section.mode: bill_chart(section, since, now, bar_length) for section in report.sections},
        **_causes_and_advice(site, viewer, report, counted),
        **(_own_work(ledger, titles, viewer.caller, since) if is_own else {}),
    }


def routes(site: Site, titles: Titles) -> APIRouter:
    router = APIRouter(prefix="/dashboard")

    @router.get("/")
    def overview(request: Request, viewer: SignedIn, period: ChosenPeriod, person: str = "") -> Response:
        values = _overview(site, titles, viewer, period, person)
        is_new = not values["has_requests"] and not values["person"]
        values["steps"] = first_steps(site, viewer, request) if is_new else []
        return render(site, viewer, "overview", values | {"needs_key": site.callers.need_keys})

    return router
