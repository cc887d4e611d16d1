"""One conversation, one request, and the texts behind them. All of it is the viewer's own."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response

from archive.pointer import POINTER, encode
from archive.sql import Sql
from archive.store import Archive
from cortex.routing.route import Decision
from cortex.spending.sums import CauseSums
from gateway.dashboard.charts import context_chart
from gateway.dashboard.narration import is_event, why_nothing_saved
from gateway.dashboard.periods import ChosenPeriod
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.titles import Titles
from gateway.dashboard.viewers import SignedIn
from gateway.errors import HttpError
from gateway.ledger.breakdown import causes_json
from gateway.ledger.listing import Selection, request_page
from gateway.ledger.rollups import conversations
from gateway.ledger.rows import LedgerRow, causes_in, select_rows
from gateway.ledger.totals import Totals
from gateway.storage.viewing import carried_by, folded_by

_PLOTTED = 1_000
_EVENTS_SHOWN = 50
_FOLDS_SEARCHED = 200


def _causes(rows: Sequence[LedgerRow]) -> list[dict[str, Any]]:
    sums = CauseSums()
    for row in rows:
        sums.add_request(causes_in(row), row.usd_per_token)
    return causes_json(sums)


def _conversation(ledger: Sql, caller: str, name: str) -> dict[str, Any]:
    if name and (of_session := conversations(ledger, caller, _PLOTTED, session=name)):
        name = max(of_session, key=lambda it: it.totals.requests).id  # A client's own id names its main conversation.
    if not (modes := conversations(ledger, caller, 2, conversation=name)):
        raise HttpError(404, "not_found", "The ledger holds no such conversation.")
    rows = select_rows(ledger, _PLOTTED, caller, conversation=name)
    asked = [row for row in rows if row.is_asked]
    whole = Totals.of(it.totals for it in modes)
    earlier = max(whole.requests - len(asked), 0)
    events = list(filter(is_event, asked))
    return {
        "about": modes[0],
        "modes": modes,
        "whole": whole,
        "reasons": {
            it.mode: why_nothing_saved(it.totals, [row for row in rows if row.mode == it.mode]) for it in modes
        },
        "earlier": earlier,
        "chart": context_chart(asked, earlier + 1),
        "events": events[-_EVENTS_SHOWN:],
        "has_more_events": bool(earlier) or len(events) > _EVENTS_SHOWN,
        "causes": _causes(rows),
    }


def _row(ledger: Sql, caller: str, name: str) -> LedgerRow:
    if not (rows := select_rows(ledger, 1, caller, id=name)):
        raise HttpError(404, "not_found", "The ledger holds no such request.")
    return rows[0]


def _earlier_folds(ledger: Sql, row: LedgerRow) -> list[LedgerRow]:
    """Those that made the packets which this request carried, oldest first."""
    if not (row.detail.carried or row.decision == Decision.CARRY):
        return []
    before = Selection(
        row.caller, until=row.time, mode=row.mode, conversation=row.conversation, page_size=_FOLDS_SEARCHED
    )
    folds = request_page(ledger, before, "folds").items
    if row.detail.carried is None:
        # Planned folds, and those of 0.1.0, do not name their packets. The latest one still stands.
        return [fold for fold in folds[:1] if fold.detail.carried is None]
    wanted, found = set(row.detail.carried.packets), []
    for fold in reversed(folds):
        if fold.detail.carried and wanted.intersection(fold.detail.carried.packets):
            wanted.difference_update(fold.detail.carried.packets)
            found.append(fold)
    return found


def routes(site: Site, titles: Titles) -> APIRouter:
    router, ledger, archive = APIRouter(prefix="/dashboard"), site.databases.ledger, site.databases.archive

    @router.get("/conversations/{name}")
    def conversation(viewer: SignedIn, period: ChosenPeriod, name: str) -> Response:
        values = _conversation(ledger, viewer.caller, name)
        values |= {"period": period, "titles": titles.of(viewer.caller, [values["about"].id])}
        return render(site, viewer, "conversation", values)

    @router.get("/requests/{name}")
    def request(viewer: SignedIn, period: ChosenPeriod, name: str) -> Response:
        row = _row(ledger, viewer.caller, name)
        values = {
            "period": period,
            "row": row,
            "titles": titles.of(viewer.caller, [row.conversation]),
            "packets": folded_by(archive, row) if row.detail.packets and row.mode != "observe" else [],
            "earlier_folds": _earlier_folds(ledger, row),
            "recalled": [pointer for pointer in dict.fromkeys(row.detail.recalled) if POINTER.fullmatch(pointer)],
        }
        return render(site, viewer, "request", values)

    @router.get("/requests/{name}/packets")
    def packets(viewer: SignedIn, period: ChosenPeriod, name: str) -> Response:
        row = _row(ledger, viewer.caller, name)
        return render(site, viewer, "packets", {"period": period, "row": row, "shown": carried_by(archive, row)})

    @router.get("/texts/{pointer}")
    def text(viewer: SignedIn, pointer: str) -> Response:
        found = Archive(archive, viewer.caller).get(pointer) if POINTER.fullmatch(pointer) else None
        if found is None:
            return PlainTextResponse("The archive no longer holds this text.", 404)
        return PlainTextResponse(encode(found))

    return router
