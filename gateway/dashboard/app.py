"""The dashboard's routes, behind one check of who is asking."""

from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from archive.pointer import POINTER, encode
from archive.sql import StorageError
from archive.store import Archive
from gateway.access.callers import BASIC_CHALLENGE
from gateway.access.origins import check_host, check_origin
from gateway.dashboard import pages, signin
from gateway.dashboard.site import Site
from gateway.dashboard.viewers import SignedIn, Viewer, header_of
from gateway.errors import GatewayError, HttpError
from gateway.settings.editing import as_typed, describe_settings, overruled, set_setting, unset_setting

_LARGEST_BODY = 16 << 10
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"strict-origin"),
    (b"cache-control", b"no-store"),
]
_STATIC = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Change(BaseModel):
    value: str


def _html(site: Site, viewer: Viewer | None, page: pages.Page, status: int = 200) -> Response:
    name, values = page
    frame = {"page": name, "mode": site.settings().mode, "viewer": viewer}
    return HTMLResponse(pages.TEMPLATES.get_template(f"{name}.html").render(frame | values), status)


def _routes(site: Site) -> APIRouter:
    routes, ledger = APIRouter(prefix="/dashboard"), site.databases.ledger

    @routes.get("/")
    def overview(viewer: SignedIn, chosen: Annotated[str, Query(alias="range")] = "") -> Response:
        return _html(site, viewer, pages.overview(ledger, viewer.caller, chosen))

    @routes.get("/conversations/{name}")
    def conversation(viewer: SignedIn, name: str) -> Response:
        return _html(site, viewer, pages.conversation(ledger, viewer.caller, name))

    @routes.get("/requests/{name}")
    def request(viewer: SignedIn, name: str) -> Response:
        return _html(site, viewer, pages.request(ledger, viewer.caller, name))

    @routes.get("/texts/{pointer}")
    def text(viewer: SignedIn, pointer: str) -> Response:
        found = Archive(site.databases.archive, viewer.caller).get(pointer) if POINTER.fullmatch(pointer) else None
        if found is None:
            return PlainTextResponse("The archive no longer holds this text.", 404)
        return PlainTextResponse(encode(found))

    @routes.get("/settings")
    def settings(viewer: SignedIn) -> Response:
        return _html(site, viewer, pages.settings_panel(site.home, site.flags, viewer.is_owner))

    @routes.put("/settings/{name}")
    def change(viewer: SignedIn, name: str, change: Change) -> Response:
        if not viewer.is_owner or name not in pages.PANEL:
            raise HttpError(403, "not_allowed", "A page changes tuning values only, and only for the gateway's owner.")
        if winner := overruled(name, site.flags):
            raise HttpError(409, "overruled", f"This is set by {winner}.")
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


def _is_followed_link(request: Request) -> bool:
    """Another site may link here: it learns nothing from the page that opens, and opening one changes nothing."""
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"


def _check_request(site: Site, request: Request) -> None:
    header = header_of(request)
    if not _is_followed_link(request):
        check_origin(header)
    if not site.callers.need_keys:
        check_host(header, site.settings().allowed_hosts)
    if header(b"transfer-encoding") or int(header(b"content-length") or 0) > _LARGEST_BODY:
        raise HttpError(413, "too_large", "A change needs a Content-Length of at most 16 KB.")


def _wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _ask_to_sign_in(site: Site, request: Request, refusal: HttpError) -> Response:
    if _wants_page(request):
        destination = f"{request.scope['path']}?{request.url.query}".rstrip("?")
        problem = "" if refusal.code == "signed_out" else str(refusal)
        response = signin.sign_in_page(site, destination, problem, 401)
    else:
        response = PlainTextResponse(str(refusal), 401)
    # Some programs send a password only when they are asked for Basic. A browser would open a prompt of its own.
    is_browser = _wants_page(request) or "x-requested-with" in request.headers
    response.headers["www-authenticate"] = 'Bearer realm="Cortexgate"' if is_browser else BASIC_CHALLENGE
    return response


def _status_and_message(error: Exception, viewer: Viewer | None) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, "There is no such page."
    if isinstance(error, HttpError):
        return error.status, str(error)
    if not (viewer and viewer.is_owner):  # The cause names paths or hosts.
        return 503, "The gateway cannot use its data just now. Its owner can find the cause with: gateway doctor"
    return 422 if isinstance(error, GatewayError) else 503, str(error)


class Dashboard:
    """An ASGI application for everything below /dashboard."""

    def __init__(self, site: Site) -> None:
        self._site = site
        handlers: Any = dict.fromkeys((GatewayError, StorageError, OSError, HTTPException), self._failed)
        self._app = FastAPI(openapi_url=None, exception_handlers=handlers)
        self._app.state.site = site
        self._app.include_router(signin.routes(site))
        self._app.include_router(_routes(site))

    def _failed(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HttpError) and error.status == 401:
            return _ask_to_sign_in(self._site, request, error)
        viewer = getattr(request.state, "viewer", None)
        status, message = _status_and_message(error, viewer)
        if _wants_page(request):
            return _html(self._site, viewer, ("error", {"message": message, "status": status}), status)
        return PlainTextResponse(message, status)

    def _answerer(self, request: Request) -> ASGIApp:
        if not request.scope["path"].startswith("/dashboard/"):
            return RedirectResponse("/dashboard/")
        try:
            _check_request(self._site, request)
        except HttpError as refusal:
            is_foreign = refusal.code == "foreign_origin"
            return PlainTextResponse(
                "Other sites cannot use this page." if is_foreign else str(refusal), refusal.status
            )
        return self._app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        answerer = self._answerer(Request(scope)) if scope["type"] == "http" else self._app
        await answerer(scope, receive, send_guarded)
