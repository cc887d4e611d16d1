"""Signing in and out."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request
from fastapi.responses import RedirectResponse, Response

from gateway.access.secret import SECRET_FILE, ensure_secret
from gateway.access.sessions import LIFETIME_S, end_session, open_session
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.viewers import caller_with, cookie_name, is_secret, wrong_key
from gateway.storage.databases import HOME_CALLER

_FIRST_PAGE = "/dashboard/"
_SIGN_IN = "/dashboard/sign-in"
# The browser sends the cookie to no path that the proxy relays.
_COOKIE_PATH = "/dashboard/"


def sign_in_page(site: Site, destination: str, problem: str = "", status: int = 200) -> Response:
    secret_file = None
    if not site.callers.need_keys:  # Only then is the visitor known to be on this machine.
        secret_file = (site.home / SECRET_FILE).absolute()
        with suppress(OSError):
            ensure_secret(site.home)
    values = {"destination": destination, "problem": problem, "secret_file": secret_file}
    values["command"] = "dashboard" if site.is_standalone else "serve"
    return render(site, None, "signin", values, status)


def _own_page(destination: str) -> str:
    """Signing in leads to no other site, and to nothing that the proxy relays."""
    path = destination.partition("?")[0]
    is_own = path.startswith(_FIRST_PAGE) and not any(mark in path for mark in (".", "%", "\\"))
    return destination if is_own and path != _SIGN_IN else _FIRST_PAGE


def _let_in(site: Site, request: Request, caller: str, key: str, destination: str) -> Response:
    name = cookie_name(request)
    if earlier := request.cookies.get(name):
        end_session(site.databases.keys, earlier)
    response = RedirectResponse(destination, 303)
    response.set_cookie(
        name,
        open_session(site.databases.keys, caller, key),
        max_age=LIFETIME_S,
        path=_COOKIE_PATH,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get(_SIGN_IN)
    def arrive(request: Request, secret: str = "") -> Response:
        """Only the home's secret is taken from an address: a link with a key would sign others in as its author."""
        if not secret:
            return sign_in_page(site, _FIRST_PAGE)
        if not is_secret(site, secret):
            return sign_in_page(site, _FIRST_PAGE, "This address is out of date, or belongs to another home.", 401)
        return _let_in(site, request, HOME_CALLER, secret, _FIRST_PAGE)

    @router.post(_SIGN_IN)
    def sign_in(request: Request, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
        key, destination = form.get("key", "").strip(), _own_page(form.get("destination", ""))
        if caller := caller_with(site, key):
            return _let_in(site, request, caller, key, destination)
        refusal = wrong_key(site, key)
        return sign_in_page(site, destination, str(refusal), refusal.status)

    @router.post("/dashboard/sign-out")
    def sign_out(request: Request) -> Response:
        name = cookie_name(request)
        if token := request.cookies.get(name):
            end_session(site.databases.keys, token)
        response = RedirectResponse(_SIGN_IN, 303)
        response.delete_cookie(name, path=_COOKIE_PATH)
        return response

    return router
