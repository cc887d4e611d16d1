"""Who may send requests through the proxy."""

from gateway.access.callers import KEY_HEADER, Callers, credential_in
from gateway.access.origins import check_host, check_origin
from gateway.proxy.client import Client
from gateway.settings import Settings
from gateway.storage.databases import HOME_CALLER
from gateway.storage.keys import KeyRing
from gateway.upstream.response import CREDENTIAL_HEADERS


def _remove_key(client: Client, key: str) -> None:
    client.headers = [
        (name, value) for name, value in client.headers if credential_in(value.decode(errors="replace")) != key
    ]


class Guard:
    def __init__(self, settings: Settings, keys: KeyRing) -> None:
        self.callers = Callers(settings, keys)

    def admit(self, client: Client, settings: Settings, holds_upstream_key: bool) -> str:
        """Gives the caller's name and takes the access key out of the request, or refuses it.

        The usual API key may be the access key only where it would not be passed on.
        """
        check_origin(client.header, settings.allowed_origins)
        if not self.callers.need_keys:
            check_host(client.header, settings.allowed_hosts)
            return HOME_CALLER
        key_headers = (KEY_HEADER, *CREDENTIAL_HEADERS) if holds_upstream_key else (KEY_HEADER,)
        offered = [credential_in(client.header(name)) for name in key_headers]
        for key in offered:
            if caller := self.callers.with_key(key):
                _remove_key(client, key)
                return caller
        if holds_upstream_key:
            raise self.callers.refusal("the X-Gateway-Key header or as the API key", offered)
        raise self.callers.refusal("the X-Gateway-Key header", offered)
