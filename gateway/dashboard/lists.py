"""All of a caller's conversations and requests: searched, filtered, sorted and paged by the address alone."""

import time
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from gateway.dashboard.periods import PERIODS, ChosenPeriod
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.titles import Titles
from gateway.dashboard.viewers import SignedIn, Viewer
from gateway.errors import HttpError
from gateway.ledger.listing import Selection, conversation_page, request_page, search_words

_CONVERSATION_ORDERS = {
    "time": "Latest",
    "spent": "Most spent",
    "saved": "Most saved",
    "requests": "Most requests",
    "tokens": "Most tokens",
}
_REQUEST_ORDERS = {"time": "Latest", "spent": "Most spent"}
_MODES = {"": "Both modes", "intervene": "Intervene mode", "observe": "Observe mode"}
_KINDS = {
    "": "All requests",
    "errors": "Errors",
    "folds": "Folds",
    "recalls": "Recalls",
    "defects": "Defects and repairs",
    "fallbacks": "Fallbacks",
    "renewals": "Cache renewals",
    "relayed": "Relayed or unread",
}
_NARROWED_BY = ("project", "client", "conversation")
_LAST_PAGE = 999_999


def _page_number(given: str) -> int:
    if given.isdecimal() and len(given) <= len(str(_LAST_PAGE)) and int(given):
        return int(given)
    raise HttpError(400, "bad_page", f"The page must be a number from 1 to {_LAST_PAGE:,}.")


def _filters(request: Request, menus: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """What the address asks for, apart from the period and the page. An empty name asks for the unknown ones."""
    given = {name: value.replace("\0", "") for name, value in request.query_params.items()}
    filters = {name: given[name] for name in _NARROWED_BY if name in given}
    filters |= {name: given[name] for name in ("search", *menus) if given.get(name)}
    for name, options in menus.items():
        if name in filters and filters[name] not in options:
            raise HttpError(400, "bad_filter", f"The {name} must be one of: {', '.join(filter(None, options))}.")
    return filters


def routes(site: Site, titles: Titles) -> APIRouter:
    router, ledger = APIRouter(prefix="/dashboard"), site.databases.ledger

    def read_address(
        request: Request, viewer: Viewer, period: str, menus: Mapping[str, Mapping[str, str]]
    ) -> tuple[Selection, dict[str, Any]]:
        """Which items to list, and what the page needs to show that choice."""
        period, filters = period or "all", _filters(request, menus)
        search = filters.get("search", "")
        selection = Selection(
            caller=viewer.caller,
            since=None if "conversation" in filters else PERIODS[period].start(time.time()),
            mode=filters.get("mode"),
            project=filters.get("project"),
            client=filters.get("client"),
            conversation=filters.get("conversation"),
            search=search,
            titled=titles.holding(viewer.caller, search_words(search)),
            order=filters.get("order", "time"),
            page=_page_number(request.query_params.get("page", "1")),
        )
        return selection, {
            "period": period,
            "since": selection.since,
            "filters": filters,
            "narrowed": {name: filters[name] for name in _NARROWED_BY if name in filters},
            "menus": menus,
            "number": selection.page,
            "has_others": viewer.sees_everyone and site.callers.need_keys,
        }

    @router.get("/conversations")
    def conversations(request: Request, viewer: SignedIn, period: ChosenPeriod) -> Response:
        selection, values = read_address(request, viewer, period, {"mode": _MODES, "order": _CONVERSATION_ORDERS})
        found = conversation_page(ledger, selection)
        values |= {"found": found, "titles": titles.of(viewer.caller, [it.id for it in found.items])}
        return render(site, viewer, "conversations", values)

    @router.get("/requests")
    def requests(request: Request, viewer: SignedIn, period: ChosenPeriod) -> Response:
        menus = {"kind": _KINDS, "mode": _MODES, "order": _REQUEST_ORDERS}
        selection, values = read_address(request, viewer, period, menus)
        found = request_page(ledger, selection, values["filters"].get("kind"))
        values |= {"found": found, "titles": titles.of(viewer.caller, [row.conversation for row in found.items])}
        return render(site, viewer, "requests", values)

    return router
