"""The dashboard's routes, behind one check of who is asking."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from archive.pointer import POINTER, encode
from archive.sql import StorageError
from archive.store import Archive
from gateway.config import as_typed, describe_settings, overruled, set_setting, unset_setting
from gateway.dashboard import pages
from gateway.dashboard.access import identify, refuse
from gateway.errors import GatewayError, Refusal
from gateway.proxy.client import Client
from gateway.proxy.guard import Guard
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER, Databases

_LARGEST_BODY = 16 << 10
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_STATIC = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}


@dataclass(frozen=True)
class Site:
    home: Path
    flags: Mapping[str, Any]
    databases: Databases
    guard: Guard
    settings: Callable[[], Settings]
    settings_changed: Callable[[], None]
    home_caller_sees: str = HOME_CALLER
    """Whoever owns the home may look at another caller's pages."""


class Change(BaseModel):
    value: str


def _caller(request: Request) -> str:
    return str(request.scope["caller"])


Caller = Annotated[str, Depends(_caller)]


def _html(site: Site, caller: str, page: pages.Page, status: int = 200) -> Response:
    name, values = page
    frame = {"page": name, "mode": site.settings().mode, "caller": caller if caller != HOME_CALLER else ""}
    return HTMLResponse(pages.TEMPLATES.get_template(f"{name}.html").render(frame | values), status)


def _routes(site: Site) -> APIRouter:
    routes, ledger = APIRouter(prefix="/dashboard"), site.databases.ledger

    @routes.get("/")
    def overview(caller: Caller, chosen: Annotated[str, Query(alias="range")] = "") -> Response:
        return _html(site, caller, pages.overview(ledger, caller, chosen))

    @routes.get("/conversations/{name}")
    def conversation(caller: Caller, name: str) -> Response:
        return _html(site, caller, pages.conversation(ledger, caller, name))

    @routes.get("/requests/{name}")
    def request(caller: Caller, name: str) -> Response:
        return _html(site, caller, pages.request(ledger, caller, name))

    @routes.get("/texts/{pointer}")
    def text(caller: Caller, pointer: str) -> Response:
        found = Archive(site.databases.archive, caller).get(pointer) if POINTER.fullmatch(pointer) else None
        if found is None:
            return PlainTextResponse("The archive no longer holds this text.", 404)
        return PlainTextResponse(encode(found))

    @routes.get("/settings")
    def settings(caller: Caller) -> Response:
        return _html(site, caller, pages.settings_panel(site.home, site.flags, caller == HOME_CALLER))

    @routes.put("/settings/{name}")
    def change(caller: Caller, name: str, change: Change) -> Response:
        if caller != HOME_CALLER or name not in pages.PANEL:
            raise Refusal(403, "not_allowed", "A page changes tuning values only, and only for the gateway's owner.")
        if winner := overruled(name, site.flags):
            raise Refusal(409, "overruled", f"This is set by {winner}.")
        if change.value.strip() in ("", as_typed(describe_settings(site.home)[name].default)):
            unset_setting(site.home, name)
        else:
            set_setting(site.home, name, change.value)
        site.settings_changed()
        return JSONResponse({"value": as_typed(describe_settings(site.home)[name].value), "mode": site.settings().mode})

    @routes.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in _STATIC:
            raise HTTPException(404)
        return Response((files("gateway.dashboard") / "static" / name).read_bytes(), media_type=_STATIC[name])

    return routes


class Dashboard:
    def __init__(self, site: Site) -> None:
        self._site = site
        handlers: Any = dict.fromkeys((GatewayError, StorageError, OSError, HTTPException), self._failed)
        self._app = FastAPI(openapi_url=None, exception_handlers=handlers)
        self._app.include_router(_routes(site))

    def _failed(self, request: Request, error: Exception) -> Response:
        caller, status, message = _caller(request), 422, str(error)
        if isinstance(error, HTTPException):
            status, message = error.status_code, "There is no such page."
        elif isinstance(error, Refusal):
            status = error.status
        elif caller != HOME_CALLER:  # The cause names paths or hosts.
            status, message = 503, "The gateway cannot read its data just now."
        elif not isinstance(error, GatewayError):
            status = 503
        if "text/html" in request.headers.get("accept", ""):
            return _html(self._site, caller, ("error", {"message": message, "status": status}), status)
        return PlainTextResponse(message, status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        client = Client(scope, receive, send_guarded, "")
        client.own_headers = []
        if not scope["path"].startswith("/dashboard/"):
            # A browser offers a password to the whole folder in which it was asked for, so ask only inside this one.
            return await client.reply(307, [(b"location", b"/dashboard/")], b"")
        try:
            caller = identify(client, self._site.guard, self._site.settings())
            if client.header(b"transfer-encoding") or int(client.header(b"content-length") or 0) > _LARGEST_BODY:
                raise Refusal(413, "too_large", "A change needs a Content-Length of at most 16 KB.")
        except Refusal as refusal:
            return await refuse(client, refusal)
        scope["caller"] = self._site.home_caller_sees if caller == HOME_CALLER else caller
        return await self._app(scope, receive, send_guarded)
