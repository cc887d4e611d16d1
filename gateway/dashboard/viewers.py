"""Who is looking at the dashboard: a browser with a session, or a program that sends a key with each request."""

import hmac
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from archive.pointer import sha256
from gateway.access.callers import offered_keys
from gateway.access.origins import HeaderOf
from gateway.access.secret import read_secret
from gateway.access.sessions import COOKIE_PREFIX, Session, find_session
from gateway.dashboard.site import Site
from gateway.errors import HttpError
from gateway.storage.databases import HOME_CALLER
from gateway.storage.keys import list_keys

_REVOKED = "This key was revoked or has expired. Ask the gateway's owner for a new one."


@dataclass(frozen=True)
class Viewer:
    caller: str
    """Whose requests and texts the pages show."""
    is_owner: bool

    @property
    def sees_everyone(self) -> bool:
        """Everyone's figures, but nobody else's requests or texts."""
        return self.is_owner and self.caller == HOME_CALLER


def header_of(request: Request) -> HeaderOf:
    headers = dict(request.headers.raw)
    return lambda name: headers.get(name, b"").decode("utf-8", "replace")


def cookie_name(request: Request) -> str:
    """Browsers keep one cookie of a name for all ports of a host, and two gateways may run on one."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"{COOKIE_PREFIX}_{port}" if port.isascii() and port.isdigit() else COOKIE_PREFIX


def is_secret(site: Site, given: str) -> bool:
    secret = read_secret(site.home)
    return secret is not None and hmac.compare_digest(sha256(given), sha256(secret))


def caller_with(site: Site, key: str) -> str | None:
    return HOME_CALLER if is_secret(site, key) else site.callers.with_key(key)


def wrong_key(site: Site, key: str) -> HttpError:
    """Says why this key signs nobody in."""
    if not site.callers.need_keys:
        return HttpError(401, "wrong_secret", "That is not this home's dashboard secret.")
    refusal = site.callers.refusal("the X-Gateway-Key header")
    if refusal.status != 401:
        return refusal
    if any(known.has_ended and known.sha256 == sha256(key) for known in list_keys(site.databases.keys)):
        return HttpError(401, "revoked_key", _REVOKED)
    return HttpError(401, "wrong_key", "That is not an access key of this gateway.")


def _check_session(site: Site, session: Session) -> None:
    """A session ends with the key or the secret that opened it."""
    if session.caller == HOME_CALLER:
        secret = read_secret(site.home)
        digests = [site.callers.owner_key_digest, sha256(secret) if secret else None]
        ended = HttpError(401, "replaced_key", "The key or secret that you signed in with was replaced.")
    else:
        digests = [key.sha256 for key in list_keys(site.databases.keys) if not key.has_ended]
        ended = HttpError(401, "revoked_key", _REVOKED)
    if not any(session.was_opened_with(digest) for digest in digests if digest):
        raise ended


def _identify(site: Site, request: Request) -> str:
    token = request.cookies.get(cookie_name(request))
    if token and (session := find_session(site.databases.keys, token)):
        _check_session(site, session)
        return session.caller
    keys = offered_keys(header_of(request))
    for key in keys:
        if caller := caller_with(site, key):
            return caller
    if keys:
        raise wrong_key(site, keys[0])
    raise HttpError(401, "signed_out", "Sign in to see the dashboard.")


def _signed_in(request: Request) -> Viewer:
    site: Site = request.app.state.site
    caller = _identify(site, request)
    viewer = Viewer(site.owner_sees, is_owner=True) if caller == HOME_CALLER else Viewer(caller, is_owner=False)
    request.state.viewer = viewer
    return viewer


SignedIn = Annotated[Viewer, Depends(_signed_in)]
"""A route with this parameter refuses everyone else with a 401."""
