"""Who may use the gateway. Every check here fails closed."""

import hmac
import os
from urllib.parse import urlsplit

from archive.pointer import encode
from gateway.errors import InputError, Refusal
from gateway.proxy.client import Client
from gateway.settings import Settings, key_from
from gateway.storage.databases import HOME_CALLER
from gateway.storage.keys import KeyRing
from gateway.upstream.addresses import is_loopback
from gateway.upstream.client import CREDENTIAL_HEADERS

KEY_HEADER = b"x-gateway-key"
_DEFAULT_KEY_VARIABLE = "GATEWAY_ACCESS_KEY"


def _host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


def credential_in(value: str) -> str:
    return value[7:].strip() if value[:7].lower() == "bearer " else value.strip()


def check_origin(client: Client, settings: Settings) -> None:
    """A page on another site can make a browser send requests here, though not choose these headers."""
    origin = client.header(b"origin")
    if origin in settings.allowed_origins or origin.partition("://")[2] == client.header(b"host") != "":
        return
    if origin or client.header(b"sec-fetch-site") in ("cross-site", "same-site"):
        raise Refusal(403, "foreign_origin", "Requests from other web origins are refused; see allowed_origins.")


def check_host(client: Client, settings: Settings) -> None:
    """A foreign name that resolves to this machine is how a page would get around the origin check."""
    name = _host_name(client.header(b"host"))
    if not is_loopback(name) and name not in [_host_name(allowed) for allowed in settings.allowed_hosts]:
        raise Refusal(403, "foreign_host", "This Host is refused; send the access key, or add it to allowed_hosts.")


class Guard:
    def __init__(self, settings: Settings, keys: KeyRing) -> None:
        variable = settings.access_key_env or (_DEFAULT_KEY_VARIABLE if _DEFAULT_KEY_VARIABLE in os.environ else None)
        self._key, self._keys, self._is_exposed = encode(key_from(variable) or ""), keys, not is_loopback(settings.host)
        if self._is_exposed and not self._key and not keys.may_have_keys:
            cure = f"set {_DEFAULT_KEY_VARIABLE}, or run gateway key create NAME"
            raise InputError(f"listening on {settings.host} needs an access key: {cure}")

    @property
    def needs_key(self) -> bool:
        return bool(self._key) or self._is_exposed or self._keys.may_have_keys

    def caller_with(self, key: str) -> str | None:
        return HOME_CALLER if self._key and hmac.compare_digest(encode(key), self._key) else self._keys.name_of(key)

    def admit(self, client: Client, settings: Settings, holds_upstream_key: bool) -> str:
        """The caller's name. The usual API key may be the access key only where it would not be passed on."""
        check_origin(client, settings)
        if not self.needs_key:
            check_host(client, settings)
            return HOME_CALLER
        for name in (KEY_HEADER, *(CREDENTIAL_HEADERS if holds_upstream_key else ())):
            if caller := self.caller_with(key := credential_in(client.header(name))):
                client.headers = [(n, v) for n, v in client.headers if credential_in(v.decode(errors="replace")) != key]
                return caller
        if not self._keys.is_trusted:
            raise Refusal(503, "keys_unavailable", "The gateway cannot read its access keys just now; see its log.")
        where = "the X-Gateway-Key header" + " or as the API key" * holds_upstream_key
        raise Refusal(401, "invalid_access_key", f"This gateway needs its access key in {where}.")
