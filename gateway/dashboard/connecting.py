"""What an empty dashboard tells its viewer to do: addresses and commands for this home, this gateway and this key."""

import shlex
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request

from gateway.dashboard.site import Site
from gateway.dashboard.viewers import Viewer
from gateway.home import default_home
from gateway.storage.databases import HOME_CALLER


@dataclass(frozen=True)
class Step:
    purpose: str
    command: str


def home_option(site: Site) -> str:
    """With its leading space. The reader's shell may lack the variable that chose this home."""
    home = site.home.absolute()
    return "" if home == default_home() else f" --home {shlex.quote(str(home))}"


def _origin_as_visited(request: Request) -> str:
    """A team reaches the gateway by a name, and through a balancer, that only the browser knows."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    return f"{scheme}://{request.headers.get('host', '')}"


def _client_steps(origin: str, upstreams: dict[str, str], needs_key: bool) -> list[Step]:
    bases = {name: f"{origin}/u/{name}" if name else origin for name in upstreams}
    steps = [
        Step(f"Base URL for {name}" if name else "Base URL for an OpenAI-style client", f"{base}/v1")
        for name, base in bases.items()
    ]
    anthropic = [name for name, url in upstreams.items() if urlsplit(url).hostname == "api.anthropic.com"]
    base = bases[(anthropic or list(bases))[0]]
    claude, curl = f"ANTHROPIC_BASE_URL={shlex.quote(base)}", "curl"
    if anthropic:  # Behind a custom URL, Claude Code would turn these off.
        claude += " ENABLE_TOOL_SEARCH=true CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING=1"
    if needs_key:
        claude += ' ANTHROPIC_CUSTOM_HEADERS="X-Gateway-Key: $KEY"'
        curl += ' -H "X-Gateway-Key: $KEY"'
    return [
        *steps,
        Step("Claude Code", f"{claude} claude"),
        Step("See whether the upstream answers", f"{curl} {shlex.quote(f'{base}/v1/models')}"),
    ]


def first_steps(site: Site, viewer: Viewer, request: Request) -> list[Step]:
    """Only the home's owner is given `gateway` commands: on another person's machine they would use another home."""
    gateway = next((it for it in site.gateways() if it.upstreams and (it.origin or not site.is_standalone)), None)
    steps = []
    if gateway:
        origin = gateway.origin if site.is_standalone else _origin_as_visited(request)
        steps += _client_steps(str(origin), gateway.upstreams, site.callers.need_keys)
    if not viewer.is_owner:
        return steps
    home = home_option(site)
    if viewer.caller == HOME_CALLER:
        steps.append(Step("Run one client through a gateway of its own", f"gateway run{home} -- claude"))
    if gateway and gateway.origin:
        port = urlsplit(gateway.origin).port
        steps.append(Step("Find out why nothing arrives", f"gateway doctor{home} --port {port}"))
    elif not gateway:
        steps.append(
            Step("Start a gateway for any client, with your model's URL", f"gateway serve{home} --upstream URL")
        )
    return steps
