"""The pages that show the ledger and the archive.

Every query names the viewer's caller, with one exception: the owner's overview adds up the figures of all callers.
"""

import time
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse, Response

from archive.pointer import POINTER, encode
from archive.sql import Sql
from archive.store import Archive
from gateway.dashboard.charts import bill_chart, context_chart
from gateway.dashboard.connecting import first_steps
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.viewers import SignedIn, Viewer
from gateway.errors import HttpError
from gateway.ledger.report import build_report
from gateway.ledger.rollups import DAY, HOUR, MINUTE, conditions, conversations, totals_by_caller
from gateway.ledger.rows import select_rows


class Period(NamedTuple):
    label: str
    length: int | None
    bar_length: int


PERIODS = {
    "1h": Period("Hour", HOUR, 2 * MINUTE),
    "24h": Period("Day", DAY, HOUR),
    "7d": Period("Week", 7 * DAY, 6 * HOUR),
    "30d": Period("Month", 30 * DAY, DAY),
    "all": Period("All", None, DAY),
}
_LISTED, _PLOTTED = 15, 1_000


def _first_request_time(ledger: Sql, caller: str | None) -> float | None:
    """Of a request to a model. One that was only relayed does not show that a client is set up."""
    where, values = conditions(caller)
    rows = ledger.query(f"SELECT time FROM requests WHERE {where} AND format <> '' ORDER BY time LIMIT 1", values)
    return float(rows[0][0]) if rows else None


def _shortest_period_over(age: float) -> str:
    return next((name for name, period in PERIODS.items() if period.length and age < period.length), "30d")


def _overview(ledger: Sql, viewer: Viewer, chosen: str, person: str) -> dict[str, Any]:
    """`person` narrows the figures of a viewer who sees everyone's. The lists are always the viewer's own."""
    if not viewer.sees_everyone:
        person = ""
    counted = (person or None) if viewer.sees_everyone else viewer.caller
    now, first_time = time.time(), _first_request_time(ledger, counted)
    if chosen not in PERIODS:
        chosen = _shortest_period_over(now - (first_time or now))
    period = PERIODS[chosen]
    since = now - period.length if period.length else None
    report = build_report(ledger, since, counted, period.bar_length)
    people = totals_by_caller(ledger, since) if counted is None else []
    shows_own = person in ("", viewer.caller)
    return {
        "periods": PERIODS,
        "chosen": chosen,
        "person": person,
        "people": people if any(it.caller != viewer.caller for it in people) else [],
        "has_requests": first_time is not None,
        "report": report,
        "charts": {section.mode: bill_chart(section, since, now, period.bar_length) for section in report.sections},
        "conversations": conversations(ledger, viewer.caller, _LISTED, since) if shows_own else [],
        "rows": select_rows(ledger, _LISTED, viewer.caller) if shows_own else [],
    }


def _conversation(ledger: Sql, caller: str, name: str) -> dict[str, Any]:
    if name and (of_session := conversations(ledger, caller, _PLOTTED, session=name)):
        name = max(of_session, key=lambda it: it.totals.requests).id  # A client's own id names its main conversation.
    if not (modes := conversations(ledger, caller, 2, conversation=name)):
        raise HttpError(404, "not_found", "The ledger holds no such conversation.")
    rows = select_rows(ledger, _PLOTTED, caller, conversation=name)
    earlier = max(sum(it.totals.requests for it in modes) - len(rows), 0)
    return {"modes": modes, "rows": rows, "earlier": earlier, "chart": context_chart(rows, earlier + 1)}


def _request(ledger: Sql, caller: str, name: str) -> dict[str, Any]:
    if not (rows := select_rows(ledger, 1, caller, id=name)):
        raise HttpError(404, "not_found", "The ledger holds no such request.")
    recalled = [pointer for pointer in dict.fromkeys(rows[0].detail.recalled) if POINTER.fullmatch(pointer)]
    return {"row": rows[0], "recalled": recalled}


def routes(site: Site) -> APIRouter:
    router, ledger = APIRouter(prefix="/dashboard"), site.databases.ledger

    @router.get("/")
    def overview(
        request: Request, viewer: SignedIn, chosen: Annotated[str, Query(alias="range")] = "", person: str = ""
    ) -> Response:
        values = _overview(ledger, viewer, chosen, person)
        is_new = not values["has_requests"] and not values["person"]
        values["steps"] = first_steps(site, viewer, request) if is_new else []
        return render(site, viewer, "overview", values | {"needs_key": site.callers.need_keys})

    @router.get("/conversations/{name}")
    def conversation(viewer: SignedIn, name: str) -> Response:
        return render(site, viewer, "conversation", _conversation(ledger, viewer.caller, name))

    @router.get("/requests/{name}")
    def request(viewer: SignedIn, name: str) -> Response:
        return render(site, viewer, "request", _request(ledger, viewer.caller, name))

    @router.get("/texts/{pointer}")
    def text(viewer: SignedIn, pointer: str) -> Response:
        found = Archive(site.databases.archive, viewer.caller).get(pointer) if POINTER.fullmatch(pointer) else None
        if found is None:
            return PlainTextResponse("The archive no longer holds this text.", 404)
        return PlainTextResponse(encode(found))

    return router
