"""For each provider that a client uses, an upstream of the standing gateway and the base URL that leads to it."""

from itertools import count
from urllib.parse import urlsplit

from gateway.errors import InputError
from gateway.launch.routes import is_run_url, upstream_at, upstream_name
from gateway.launch.standing import LocalUrl, as_local
from gateway.settings import Settings, UpstreamSettings
from gateway.settings.in_force import local_url


class Addresses:
    def __init__(self, settings: Settings, earlier_origin: str) -> None:
        self._settings, self._earlier_origin = settings, earlier_origin
        self.origin = local_url(settings)
        self.upstreams = dict(settings.all_upstreams())
        """Those of the settings, and the new ones."""

    def _as_ours(self, url: str) -> LocalUrl | None:
        local = as_local(url, self._settings)
        is_ours = local and (local.port == self._settings.port or local.origin == self._earlier_origin)
        return local if is_ours else None

    def behind(self, url: str) -> str:
        """Where a request to this base URL ends up."""
        ours = self._as_ours(url)
        upstream = self.upstreams.get(ours.upstream_name) if ours else None
        return upstream.url if upstream else url

    def openai_url(self, own: str, source: str) -> str:
        """The base URL to use in place of `own`. One that already leads to the gateway only follows its port."""
        if is_run_url(own):
            raise InputError(f"{source} belongs to a `gateway run`; run setup outside of it")
        if ours := self._as_ours(own):
            self._check_served(ours, source)
            return self.origin + ours.path
        url = upstream_at(own, source).url
        path = urlsplit(url).path
        # In the settings, a URL without a path stands for /v1. To a client it stands for the root.
        name = self._name_of(url if path else f"{url}/.")
        # Codex and pi keep the features of ChatGPT's backend only behind a URL that ends as its own does.
        return f"{self.origin}/u/{name}{path if path.endswith('/codex') else '/v1'}"

    def anthropic_url(self, own: str, source: str) -> str:
        """Anthropic's SDKs take a URL without /v1 and add that themselves."""
        with_version = own if self._as_ours(own) else own.strip().rstrip("/") + "/v1"
        return self.openai_url(with_version, source).removesuffix("/v1")

    def _check_served(self, ours: LocalUrl, source: str) -> None:
        name = ours.upstream_name
        if name not in self.upstreams:
            setting = f"upstreams.{name}.url" if name else "upstream"
            raise InputError(
                f"{source} leads to the gateway's port, but the settings name no upstream for it; "
                f"first run: gateway config set {setting} URL"
            )

    def _name_of(self, url: str) -> str:
        """An upstream with a key or a pinned model is never shared: the client's own login and choice must count."""
        wanted, host = UpstreamSettings(url=url), upstream_name(url)
        names = (f"{host}-{number}" if number > 1 else host for number in count(1))
        name = next(name for name in names if self.upstreams.get(name, wanted) == wanted)
        self.upstreams[name] = wanted
        return name
