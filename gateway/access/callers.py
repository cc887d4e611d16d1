"""Which caller an access key stands for."""

import base64
import hmac
import os
from collections.abc import Iterable

from archive.pointer import sha256
from gateway.access.origins import HeaderOf
from gateway.addresses import is_loopback
from gateway.errors import HttpError, InputError
from gateway.settings import Settings, key_from
from gateway.storage.databases import HOME_CALLER
from gateway.storage.keys import KeyRing
from gateway.upstream.response import CREDENTIAL_HEADERS

KEY_HEADER = b"x-gateway-key"
BASIC_CHALLENGE = 'Basic realm="Cortexgate access key", charset="UTF-8"'
_DEFAULT_KEY_VARIABLE = "GATEWAY_ACCESS_KEY"


def credential_in(value: str) -> str:
    return value[7:].strip() if value[:7].lower() == "bearer " else value.strip()


def _basic_password(authorization: str) -> str:
    """A key that was given as the user name counts too."""
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() != "basic":
        return ""
    try:
        user, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return ""
    return (password or user).strip()


def offered_keys(header: HeaderOf) -> list[str]:
    """What a program may have sent as its key to one of the gateway's own routes."""
    keys = [_basic_password(header(b"authorization"))]
    keys += [credential_in(header(name)) for name in (KEY_HEADER, *CREDENTIAL_HEADERS)]
    return [key for key in keys if key]


def _owner_key(settings: Settings) -> str | None:
    if settings.access_key_env:
        return key_from(settings.access_key_env)
    return key_from(_DEFAULT_KEY_VARIABLE) if _DEFAULT_KEY_VARIABLE in os.environ else None


class Callers:
    def __init__(self, settings: Settings, keys: KeyRing) -> None:
        owner_key = _owner_key(settings)
        self.owner_key_digest = sha256(owner_key) if owner_key else None
        self._keys = keys
        self._is_exposed = not is_loopback(settings.host)
        if self._is_exposed and not owner_key and not keys.may_have_keys:
            cure = f"set {_DEFAULT_KEY_VARIABLE}, or run gateway key create NAME"
            raise InputError(f"listening on {settings.host} needs an access key: {cure}")

    @property
    def need_keys(self) -> bool:
        return bool(self.owner_key_digest) or self._is_exposed or self._keys.may_have_keys

    def with_key(self, key: str) -> str | None:
        if self.owner_key_digest and hmac.compare_digest(sha256(key), self.owner_key_digest):
            return HOME_CALLER
        return self._keys.name_of(key)

    def refusal(self, where_to_send_it: str, offered: Iterable[str] = ()) -> HttpError:
        """For a request without a valid key. A key that cannot be checked is not called wrong."""
        if not self._keys.is_trusted:
            return HttpError(503, "keys_unavailable", "The gateway cannot read its access keys just now; see its log.")
        if any(known and known.has_expired for known in map(self._keys.find, offered)):
            message = "This access key has expired. The gateway's owner can extend it with gateway key set."
            return HttpError(401, "expired_access_key", message, headers={"x-should-retry": "false"})
        return HttpError(401, "invalid_access_key", f"This gateway needs its access key in {where_to_send_it}.")
