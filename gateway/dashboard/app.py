"""The dashboard as one application: the checks and headers of every request, and how a fault is shown."""

from importlib.resources import files
from pathlib import PurePath
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from archive.sql import StorageError
from gateway.access.callers import BASIC_CHALLENGE
from gateway.access.origins import check_host, check_origin
from gateway.dashboard import details, lists, overview, settings_page, signin
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.titles import Titles
from gateway.dashboard.viewers import Viewer, header_of
from gateway.errors import GatewayError, HttpError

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
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {file.name: file for file in (files("gateway.dashboard") / "static").iterdir()}


def _static_file(name: str) -> Response:
    """Open to all, since the sign-in page needs them."""
    if name not in _STATIC:
        raise HTTPException(404)
    return Response(_STATIC[name].read_bytes(), media_type=_MEDIA_TYPES.get(PurePath(name).suffix))


def _is_followed_link(request: Request) -> bool:
    """Another site may link here: it learns nothing from the page that opens, and opening one changes nothing."""
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"


def _check_request(site: Site, request: Request) -> None:
    header = header_of(request)
    if not _is_followed_link(request):
        check_origin(header)
    if not site.callers.need_keys:
        check_host(header, site.allowed_hosts)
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
        for part in (signin, settings_page):
            self._app.include_router(part.routes(site))
        titles = Titles(site.databases.archive)
        for pages in (overview, lists, details):
            self._app.include_router(pages.routes(site, titles))
        self._app.get("/dashboard/static/{name}")(_static_file)

    def _failed(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HttpError) and error.status == 401:
            return _ask_to_sign_in(self._site, request, error)
        viewer = getattr(request.state, "viewer", None)
        status, message = _status_and_message(error, viewer)
        if _wants_page(request):
            return render(self._site, viewer, "error", {"message": message, "status": status}, status)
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
