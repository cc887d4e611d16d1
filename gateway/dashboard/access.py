"""Who is asking for one of the gateway's own pages."""

import base64
from contextlib import suppress

from gateway.errors import Refusal
from gateway.proxy.client import Client
from gateway.proxy.guard import Guard, check_origin
from gateway.settings import Settings


def identify(client: Client, guard: Guard, settings: Settings) -> str:
    """A browser gives the key as a Basic password, which unlike a cookie goes to no other port of the host."""
    own_origin_only = settings.model_copy(update={"allowed_origins": ()})
    check_origin(client, own_origin_only)
    scheme, _, credentials = client.header(b"authorization").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            if caller := guard.caller_with((password or user).strip()):
                return caller
    return guard.admit(client, own_origin_only, holds_upstream_key=True)


async def refuse(client: Client, refusal: Refusal) -> None:
    headers, message = [(b"content-type", b"text/plain; charset=utf-8")], str(refusal)
    if refusal.status == 401:
        headers.append((b"www-authenticate", b'Basic realm="Cortexgate access key", charset="UTF-8"'))
        message += " In a browser, give it as the password, with any user name."
    if refusal.code == "foreign_origin":
        message = "Other sites cannot open this page; type its address into the browser."
    await client.reply(refusal.status, headers, f"{message}\n".encode())
